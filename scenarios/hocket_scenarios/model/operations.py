"""What can be done to the model and to the actors alike, and what can be seen of both.

`/root` is the caller, except that a child is spawned by its parent. A target is an absolute path.
A turn obeys the last task that it read: `block` runs until it is interrupted, `fail` errors, and
any other text completes with itself as the answer.
"""

from collections.abc import Iterable

import attrs

from hocket_actors import MailKind, Status

BLOCK = "block"
FAIL = "fail"


@attrs.frozen
class Spawn:
    parent: str
    name: str
    task: str


@attrs.frozen
class Send:
    target: str
    text: str
    request_id: str | None = None


@attrs.frozen
class FollowUp:
    target: str
    text: str
    request_id: str | None = None


@attrs.frozen
class GetStatus:
    target: str


@attrs.frozen
class Interrupt:
    target: str


@attrs.frozen
class Load:
    target: str


@attrs.frozen
class Unload:
    target: str


@attrs.frozen
class Close:
    target: str


@attrs.frozen
class Resume:
    number: int
    """Threads are numbered as they are created. Root is 0."""


@attrs.frozen
class ReadMail:
    pass


@attrs.frozen
class Restart:
    crash: bool


Operation = (
    Spawn
    | Send
    | FollowUp
    | GetStatus
    | Interrupt
    | Load
    | Unload
    | Close
    | Resume
    | ReadMail
    | Restart
)


@attrs.frozen
class Letter:
    sender: str
    kind: MailKind
    text: str

    @property
    def is_result(self) -> bool:
        return self.kind in (MailKind.RESULT, MailKind.ERROR)


@attrs.frozen
class ThreadView:
    path: str
    open: bool
    status: Status
    read: tuple[Letter, ...]
    unread: tuple[Letter, ...]
    results: tuple[Letter, ...]
    """Read or not, by sender: agents that a resume starts together finish in any order."""


@attrs.frozen
class View:
    """The whole tree at rest."""

    threads: tuple[ThreadView, ...]
    residents: tuple[str, ...]
    """Least recently used first."""


def view_thread(
    path: str, is_open: bool, status: Status, read: list[Letter], unread: list[Letter]
) -> ThreadView:
    return ThreadView(
        path,
        is_open,
        status,
        tuple(letter for letter in read if not letter.is_result),
        tuple(letter for letter in unread if not letter.is_result),
        by_sender(letter for letter in read + unread if letter.is_result),
    )


def by_sender(letters: Iterable[Letter]) -> tuple[Letter, ...]:
    return tuple(sorted(letters, key=lambda letter: letter.sender))
