"""What can be done to the model and to the actors alike, and what can be seen of both.

A target is an absolute path, or a thread's number: threads are numbered as they are created, and
root is 0. A caller is a path, and one that is in a turn acts through that turn.

A turn obeys the last task that it began with: `block` runs until `Finish` or an interrupt, `fail`
raises (a group, in every other turn), `number` returns what is no text, `setup` answers with its
role and policy, and any other text is its own answer.
"""

import attrs

from hocket_actors import Config, InvalidRequest, MailKind, Settings, StaleStep, Status

BLOCK = "block"
FAIL = "fail"
SETUP = "setup"
NUMBER = "number"

Target = str | int


@attrs.frozen
class Spawn:
    parent: str
    name: str
    task: str
    role: str = "default"
    request_id: str | None = None


@attrs.frozen
class Send:
    target: Target
    text: str
    request_id: str | None = None
    caller: str = "/root"


@attrs.frozen
class FollowUp:
    target: Target
    text: str
    request_id: str | None = None
    caller: str = "/root"


@attrs.frozen
class Prompt:
    text: str
    request_id: str | None = None


@attrs.frozen
class GetStatus:
    target: Target


@attrs.frozen
class Wait:
    targets: tuple[Target, ...]
    caller: str = "/root"
    timeout: float | None = None


@attrs.frozen
class WaitForMail:
    caller: str = "/root"
    timeout: float | None = None


@attrs.frozen
class Interrupt:
    target: Target
    caller: str = "/root"


@attrs.frozen
class Finish:
    """Let a blocked turn complete."""

    caller: str


@attrs.frozen
class NextStep:
    """A blocked turn begins a step, records a reply to it, and tries two that must be refused."""

    caller: str


@attrs.frozen
class Load:
    target: Target


@attrs.frozen
class Unload:
    target: Target


@attrs.frozen
class Close:
    target: Target


@attrs.frozen
class Resume:
    number: int
    caller: str = "/root"


@attrs.frozen
class ReadMail:
    caller: str = "/root"
    outside: bool = False
    """Not through the caller's turn, even if it is in one."""


@attrs.frozen
class Inspect:
    """Look at an agent's history and, if it is registered, its unread mail."""

    target: Target


@attrs.frozen
class ListAgents:
    prefix: str
    cold: bool


@attrs.frozen
class Configure:
    settings: Settings


@attrs.frozen
class Refresh:
    target: Target


@attrs.frozen
class Misuse:
    """One of the driver's `MISUSES`, or with `at_limit` one of its calls `AT_THE_LIMIT`."""

    name: str
    at_limit: bool = False


@attrs.frozen
class Restart:
    crash: bool
    config: Config | None = None
    """To open with from now on."""
    lose: int | None = None
    """The thread whose rollout goes missing meanwhile."""


Operation = (
    Spawn
    | Send
    | FollowUp
    | Prompt
    | GetStatus
    | Wait
    | WaitForMail
    | Interrupt
    | Finish
    | NextStep
    | Load
    | Unload
    | Close
    | Resume
    | ReadMail
    | Inspect
    | ListAgents
    | Configure
    | Refresh
    | Misuse
    | Restart
)


@attrs.frozen
class Letter:
    sender: str
    kind: MailKind
    text: str
    reply_to: int | None = attrs.field(default=None, eq=False, repr=False)
    answers: tuple[int, int] | None = attrs.field(default=None, eq=False, repr=False)
    """Of a result: its thread and turn. Only the model keeps these two."""


@attrs.frozen
class Back:
    """What a resume or a restart reports, with threads by number."""

    status: object
    """In the model it equals any status, if the agent had a task whose turn races the report."""
    agents: tuple[int, ...] = ()
    skipped: tuple[int, ...] = ()
    waiting: tuple[int, ...] = ()


@attrs.frozen
class Stepped:
    """What `NextStep` gives. The defaults are what it must."""

    turn: int
    setup: object
    mail: tuple[Letter, ...]
    steps_on: int = 1
    reply_is_last: bool = True
    refusals: tuple[type[Exception], ...] = (StaleStep, InvalidRequest)


@attrs.frozen
class ThreadView:
    path: str
    open: bool
    status: Status
    turns: int
    read: tuple[Letter, ...]
    unread: tuple[Letter, ...]


@attrs.frozen
class View:
    """The whole tree at rest, less the threads whose rollouts are lost."""

    threads: tuple[ThreadView, ...]
    residents: tuple[str, ...]
    """Least recently used first."""
