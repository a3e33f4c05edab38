"""The hooks through which a run is watched in detail. Searching uses none."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

from hocket._data.story import EventKind
from hocket._engine.strand import Strand
from hocket._engine.watches import Watch

# Told how an operation ended: its result, or else its error.
Done = Callable[[Any, BaseException | None], None]
# Called with the observer and an operation's arguments, before it runs.
Handler = Callable[..., Done | None]


class Operation(NamedTuple):
    """A method of a primitive. A handler of its kind gets its arguments, `self` first."""

    kind: str
    owners: tuple[type | str, ...]  # By name if slow to import, or of a library that is optional.
    names: str
    how: Literal["call", "await", "get", "set"] = "call"
    # A method that does its work by calling this one, and blocks if it cannot. The kind is then
    # told as "send or block", which spares a proof a second wrapper.
    blocking_caller: str | None = None


class Observer:
    handlers: Mapping[str, Handler] = {}  # For each kind of operation that it cares about.

    findings: ClassVar[tuple[str, ...]] = ()  # As for a scheduler.
    tells = True  # Whether it makes a report, for which it may look at anything.

    def run_begins(self, run: Any) -> None:
        """Given the `Run`, which is built on this class."""

    def run_ends(self) -> None:
        """Called before the tasks that remain are torn down."""

    def step_begins(self, strand: Strand) -> None: ...

    def step_ends(self, strand: Strand) -> None: ...

    def queued(self, strand: Strand) -> None:
        """This step woke or started a task, on a loop that `keeps_order`."""

    def raised(self, error: BaseException) -> None:
        """The task of this step ended with `error`."""

    def chose(self, name: str, options: Sequence[object], index: int) -> None: ...

    def declared(self, key: Hashable, write: bool) -> None: ...

    def synchronised(self, kind: EventKind, primitive: object) -> None:
        """The step used a primitive of `threading` or `queue`."""

    def noted(self, event: object) -> None: ...

    def shown(self, state: Callable[[], Mapping[str, object]]) -> None: ...

    def watching(self, watch: Watch) -> None: ...

    def offered(self, fault: Strand) -> None: ...

    def dropped(self, strand: Strand) -> None:
        """It will never step again, as its host has crashed."""

    def acted_globally(self) -> None:
        """This step did something that any other step might notice."""
