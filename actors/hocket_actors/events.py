"""What the actors publish. An observer is called in the step in which the event happens."""

import enum
from collections.abc import Callable

import attrs

from hocket_actors.config import Settings, Setup
from hocket_actors.identity import Agent, ThreadId
from hocket_actors.mail import Mail
from hocket_actors.status import Status


class Event:
    """The base of all that an observer is called with."""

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
    """An event about one agent."""

    agent: Agent
    """Whom it is about."""


# Registry


@attrs.frozen
class Registered(AgentEvent):
    """The Registry has taken the agent in."""


@attrs.frozen
class Unregistered(AgentEvent):
    """The Registry has let the agent go."""


@attrs.frozen
class Configured(Event):
    """The tree's settings were changed."""

    settings: Settings = attrs.field(repr=False)
    """The new settings."""


# Residency


@attrs.frozen
class LoadBegan(AgentEvent):
    """Someone took a cold agent's gate. A resume that only looks abandons it again."""

    ticket: int
    """A number that tells this load from others."""


@attrs.frozen
class CallerWaited(AgentEvent):
    """A caller has to wait until something else is done with the agent."""

    behind: str
    """`load`, `eviction` or `close`."""


@attrs.frozen
class SlotReserved(AgentEvent):
    """A load has been given a place among the residents."""

    ticket: int
    """A number that tells this load from others."""


@attrs.frozen
class SlotRefused(AgentEvent):
    """A load found no free slot, and nobody to evict."""

    reason: str
    """Why, in words."""


@attrs.frozen
class LoadCommitted(AgentEvent):
    """A load has ended, and the agent is resident."""

    ticket: int
    """A number that tells this load from others."""


@attrs.frozen
class LoadAbandoned(AgentEvent):
    """A load has ended without making the agent resident."""

    ticket: int
    """A number that tells this load from others."""


@attrs.frozen
class Touched(AgentEvent):
    """The agent became the most recently used resident."""


@attrs.frozen
class Pinned(AgentEvent):
    """A caller holds the agent, so that it is not evicted."""


@attrs.frozen
class Unpinned(AgentEvent):
    """A caller has stopped holding the agent."""


@attrs.frozen
class VictimClaimed(AgentEvent):
    """The agent was picked for eviction."""

    heir: Agent | None
    """Who gets the slot; nobody, for an explicit `unload`."""


@attrs.frozen
class VictimSpared(AgentEvent):
    """The agent was picked to be stopped, but stays after all."""

    reason: str
    """Why, in words."""


@attrs.frozen
class ResidentRemoved(AgentEvent):
    """The agent is no longer resident."""


# ThreadManager and Sessions


@attrs.frozen
class SessionStarted(AgentEvent):
    """The agent has a new Session."""

    status: Status
    """The agent's status at that moment."""
    setup: Setup = attrs.field(repr=False)
    """What the agent runs with."""


@attrs.frozen
class SessionStopped(AgentEvent):
    """The agent's Session has stopped."""

    cause: Cause
    """Why the Session was told to stop."""
    status: Status
    """The agent's status at that moment."""


@attrs.frozen
class TurnAborted(AgentEvent):
    """The Session was told to stop while it had a turn."""

    cause: Cause
    """Why the Session was told to stop."""


@attrs.frozen
class TurnStarted(AgentEvent):
    """The agent began a turn."""

    turn: int
    """The turn's number."""


@attrs.frozen
class StepBegan(AgentEvent):
    """The agent began a step of its turn."""

    turn: int
    """The turn's number."""
    step: int
    """The step's number within its turn."""
    setup: Setup = attrs.field(repr=False)
    """What the agent runs with."""


@attrs.frozen
class ReplyRecorded(AgentEvent):
    """A reply that belongs to this turn and step was added to the history."""

    turn: int
    """The turn's number."""
    step: int
    """The step's number within its turn."""


@attrs.frozen
class TurnEnded(AgentEvent):
    """The agent's turn is over."""

    turn: int
    """The turn's number."""
    status: Status
    """The agent's status at that moment."""


@attrs.frozen
class MailRead(AgentEvent):
    """The mail is in the agent's history, and synced."""

    mail: Mail = attrs.field(repr=_with_id)


@attrs.frozen
class RolloutSaved(AgentEvent):
    """The agent's history was saved."""


# Mailbox


@attrs.frozen
class MailInTransit(Event):
    """The Mailbox has begun to store the mail, or has finished, whether or not that succeeded."""

    mail: Mail = attrs.field(repr=_with_id)
    finished: bool
    """False when it begins, and true when it ends."""


@attrs.frozen
class MailStored(Event):
    """The Mailbox has stored the mail."""

    mail: Mail = attrs.field(repr=_with_id)


@attrs.frozen
class MailRemoved(Event):
    """The Mailbox no longer holds the mail."""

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
    """The timeout, once it has been brought within its limits."""


@attrs.frozen
class WaitTimedOut(AgentEvent):
    """The agent's wait ran out of time."""

    targets: tuple[str, ...]
    """Their paths or ThreadIds. With none, it waited for mail."""


@attrs.frozen
class EdgeChanged(Event):
    """The stored edge from a parent to its child was written."""

    child: ThreadId
    """The thread that the edge leads to."""
    status: str
    """The edge's status from now on."""


@attrs.frozen
class ResumeBegan(Event):
    """A resume by id has passed its depth check."""

    caller: Agent
    """Who asked for it."""
    thread: ThreadId
    """The thread that was to be resumed."""


@attrs.frozen
class ResumeSkipped(Event):
    """A resume left this thread out."""

    thread: ThreadId
    """The thread that was to be resumed."""
    reason: str
    """Why, in words."""
