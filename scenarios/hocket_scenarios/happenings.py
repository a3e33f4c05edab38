"""The events that the harness adds to the runtime's own."""

import attrs

from hocket_actors import AgentError
from hocket_actors.events import Event


@attrs.frozen
class Booted(Event):
    """A runtime starts. Whatever an earlier one held in memory is gone."""

    epoch: int


@attrs.frozen
class Crashed(Event):
    pass


@attrs.frozen
class CallEnded(Event):
    caller: str
    error: AgentError | None = attrs.field(repr=lambda error: str(error or "none"))
    seconds: float = attrs.field(repr=False)
