"""The events that the harness adds to the runtime's own."""

import attrs

from hocket_actors import AgentError
from hocket_actors.events import Event


@attrs.frozen
class Booted(Event):
    """A runtime starts. Whatever an earlier one held in memory is gone."""

    epoch: int


@attrs.frozen
class Started(Event):
    """The runtime has resumed its tree, and takes calls."""


@attrs.frozen
class Rested(Event):
    """Every task is blocked, and no stall or retry is under way."""


@attrs.frozen
class Crashed(Event):
    """The process dies, and leaves only what is on the disk."""


@attrs.frozen(eq=False)
class CallBegan(Event):
    """One of the scenario's callers calls the runtime."""

    caller: str


@attrs.frozen
class CallEnded(Event):
    """That call has returned or raised."""

    caller: str
    error: AgentError | None = attrs.field(repr=lambda error: str(error or "none"))
    seconds: float = attrs.field(repr=False)
    began: CallBegan = attrs.field(repr=False)


@attrs.frozen
class Compared(Event):
    """What the actors gave, and what the sequential model or a rule says that they must."""

    subject: object
    actual: object = attrs.field(repr=False)
    expected: object = attrs.field(repr=False)
