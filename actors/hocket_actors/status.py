"""What an agent is doing, or how its last turn ended."""

import enum

import attrs


class State(enum.StrEnum):
    """The kinds of `Status`."""

    PENDING_INIT = "pending_init"
    RUNNING = "running"
    INTERRUPTED = "interrupted"
    COMPLETED = "completed"
    ERRORED = "errored"
    SHUTDOWN = "shutdown"
    NOT_FOUND = "not_found"


_FINAL = (State.COMPLETED, State.ERRORED, State.SHUTDOWN, State.NOT_FOUND)
_EVICTABLE = (State.COMPLETED, State.ERRORED, State.INTERRUPTED)


@attrs.frozen(repr=False)
class Status:
    """What an agent is doing, or how its last turn ended."""

    state: State
    text: str | None = None
    """A completed turn's answer, or an errored turn's error."""
    result_id: str | None = attrs.field(default=None, eq=False)
    """The id of the mail that also carries it, which a `wait` takes out of the Mailbox."""

    @property
    def is_final(self) -> bool:
        """Whether it ends a `wait`. An interrupted agent is expected to go on."""
        return self.state in _FINAL

    @property
    def is_evictable(self) -> bool:
        return self.state in _EVICTABLE

    def __repr__(self) -> str:
        return self.state.value if self.text is None else f"{self.state.value}({self.text!r})"


PENDING_INIT = Status(State.PENDING_INIT)
RUNNING = Status(State.RUNNING)
INTERRUPTED = Status(State.INTERRUPTED)
SHUTDOWN = Status(State.SHUTDOWN)
NOT_FOUND = Status(State.NOT_FOUND)
