"""The hooks through which a run is watched in detail. Searching uses none."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from hocket._core.strand import Strand
from hocket._core.watches import Watch
from hocket._data.story import EventKind

if TYPE_CHECKING:
    from hocket._core.run import Run


# Told how an operation ended: its result, or else its error.
Done = Callable[[Any, BaseException | None], None]
# Called with an operation's arguments before it runs.
Handler = Callable[..., Done | None]


class Observer:
    # An unbound method for each kind in `interception.OPERATIONS` that it cares about.
    handlers: ClassVar[Mapping[str, Handler]] = {}
    tracer: Callable[..., Any] | None = None  # For `sys.settrace`, in each thread of the run.

    findings: ClassVar[tuple[str, ...]] = ()  # As for a scheduler.
    tells = True  # Whether it makes a report, for which it may look at anything.

    def run_begins(self, run: "Run") -> None: ...

    def run_ends(self) -> None:
        """Called before the tasks that remain are torn down."""

    def step_begins(self, strand: Strand) -> None: ...

    def step_ends(self, strand: Strand) -> None: ...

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
