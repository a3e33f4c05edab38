"""What the actors publish. An observer is called in the step in which the event happens."""

import enum
from collections.abc import Callable

import attrs

from hocket_actors.config import Settings, Setup
from hocket_actors.identity import Agent, ThreadId
from hocket_actors.mail import Mail
from hocket_actors.status import Status


class Event:
    __slots__ = ()


Observer = Callable[[Event], None]


class Cause(enum.StrEnum):
    """Why a Session stops."""

    EVICTION = "eviction"
    CLOSE = "close"
    EXIT = "exit"

    def __repr__(self) -> str:
        return self.value


def _with_id(mail: Mail) -> str:
    """Several mails may have the same text."""
    return f"{mail!r} {mail.id}".rstrip()


@attrs.frozen
class AgentEvent(Event):
    agent: Agent


# Registry


@attrs.frozen
class Registered(AgentEvent):
    pass


@attrs.frozen
class Unregistered(AgentEvent):
    pass


@attrs.frozen
class Configured(Event):
    settings: Settings = attrs.field(repr=False)


# Residency. A ticket tells one load from another.


@attrs.frozen
class LoadBegan(AgentEvent):
    """Someone took a cold agent's gate. A resume that only looks abandons it again."""

    ticket: int


@attrs.frozen
class CallerWaited(AgentEvent):
    behind: str
    """`load`, `eviction` or `close`."""


@attrs.frozen
class SlotReserved(AgentEvent):
    ticket: int


@attrs.frozen
class SlotRefused(AgentEvent):
    reason: str


@attrs.frozen
class LoadCommitted(AgentEvent):
    ticket: int


@attrs.frozen
class LoadAbandoned(AgentEvent):
    ticket: int


@attrs.frozen
class Touched(AgentEvent):
    pass


@attrs.frozen
class Pinned(AgentEvent):
    pass


@attrs.frozen
class Unpinned(AgentEvent):
    pass


@attrs.frozen
class VictimClaimed(AgentEvent):
    heir: Agent | None
    """Who gets the slot; nobody, for an explicit `unload`."""


@attrs.frozen
class VictimSpared(AgentEvent):
    reason: str


@attrs.frozen
class ResidentRemoved(AgentEvent):
    pass


# ThreadManager and Sessions


@attrs.frozen
class SessionStarted(AgentEvent):
    status: Status
    setup: Setup = attrs.field(repr=False)


@attrs.frozen
class SessionStopped(AgentEvent):
    cause: Cause
    status: Status


@attrs.frozen
class TurnAborted(AgentEvent):
    """The Session was told to stop while it had a turn."""

    cause: Cause


@attrs.frozen
class TurnStarted(AgentEvent):
    turn: int


@attrs.frozen
class StepBegan(AgentEvent):
    turn: int
    step: int
    setup: Setup = attrs.field(repr=False)


@attrs.frozen
class ReplyRecorded(AgentEvent):
    """A reply that belongs to this turn and step was added to the history."""

    turn: int
    step: int


@attrs.frozen
class TurnEnded(AgentEvent):
    turn: int
    status: Status


@attrs.frozen
class MailRead(AgentEvent):
    """The mail is in the agent's history, and synced."""

    mail: Mail = attrs.field(repr=_with_id)


@attrs.frozen
class RolloutSaved(AgentEvent):
    pass


# Mailbox


@attrs.frozen
class MailInTransit(Event):
    """The Mailbox has begun to store the mail, or has finished, whether or not that succeeded."""

    mail: Mail = attrs.field(repr=_with_id)
    finished: bool


@attrs.frozen
class MailStored(Event):
    mail: Mail = attrs.field(repr=_with_id)


@attrs.frozen
class MailRemoved(Event):
    mail: Mail = attrs.field(repr=_with_id)


# Protocols


@attrs.frozen
class MailAcknowledged(Event):
    """A sender was told that its mail is safe."""

    mail: Mail = attrs.field(repr=_with_id)


@attrs.frozen
class WaitBegan(AgentEvent):
    """The agent called `wait` or `wait_for_mail`."""

    seconds: float


@attrs.frozen
class WaitTimedOut(AgentEvent):
    targets: tuple[str, ...]
    """Their paths or ThreadIds. With none, it waited for mail."""


@attrs.frozen
class EdgeChanged(Event):
    child: ThreadId
    status: str


@attrs.frozen
class ResumeBegan(Event):
    """A resume by id has passed its depth check."""

    caller: Agent
    thread: ThreadId


@attrs.frozen
class ResumeSkipped(Event):
    thread: ThreadId
    reason: str
