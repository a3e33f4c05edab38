"""All that Hocket needs of an event loop. Each one is a package in `hocket._loops`."""

import platform
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

from hocket._engine.ending import Ending
from hocket._engine.observer import Handler, Observer, Operation
from hocket._engine.patches import Patches
from hocket._engine.places import Frames
from hocket._engine.run_state import RunState
from hocket._engine.strand import Strand

T = TypeVar("T")
Program = Callable[[], Awaitable[object]]
Task = Any  # The loop's own object, which only the loop looks into.


class PlainSetting(NamedTuple):
    """For a run on the real event loop."""

    seed: str  # For the order in which the loop itself picks.
    skips_idle_time: bool  # Whether its clock jumps when every task is blocked.
    patience: float  # For how long threads or sockets may yet wake a task.
    end: Callable[[Ending], object]  # For a failure that the loop does not raise.


class Probes(Protocol):
    """Tells a narrator what tasks do with the loop's primitives."""

    handlers: ClassVar[Mapping[str, Handler]]  # Its own methods, by the kind of operation.

    def title_of(self, strand: Strand) -> str:
        """What a report calls this task."""

    def wait_of(self, task: Task) -> tuple[str, list[Task]]:
        """What a blocked task waits for, and who holds that."""

    def wait_of_a_thread(self, frames: Frames) -> str:
        """Empty unless it waits for the loop."""


class Loop(Protocol):
    """The class serves a whole search, and an instance serves one run."""

    name: ClassVar[str]
    version: ClassVar[str]
    plain_call: ClassVar[str]  # What its users call to run a program.
    own_order: ClassVar[str]  # The strategy that schedules as it does.
    keeps_order: ClassVar[bool]  # Whether a task that is woken must then wait for its turn.
    # Has `CancelScope`, `Event`, `open_nursery`, `sleep` and `lowlevel.checkpoint_if_cancelled`.
    library: ClassVar[Any]
    operations: ClassVar[Sequence[Operation]]
    # What each kind of operation touches: by the run's history for DPOR, by its state for merging.
    # With none, no proof is reduced, and `site_of` and `own_state` are not needed.
    rules: ClassVar[Mapping[str, Handler]]
    state_rules: ClassVar[Mapping[str, Handler]]

    def __init__(self, run: RunState) -> None: ...

    # Outside any run.

    @staticmethod
    def install(patches: Patches) -> None:
        """Has the loop's own time, threads and sockets go through the world, during a search."""

    @staticmethod
    def is_running() -> bool:
        """By itself, on this thread."""

    @staticmethod
    def set_a_paused_run_aside(patches: Patches) -> None:
        """One that a plugin keeps between tests, for a fixture of wider scope."""

    @staticmethod
    def cancel_plain_run() -> bool:
        """From a signal's handler. Returns whether the handler may raise as well."""
        return True

    @staticmethod
    def run_plainly(
        program: Program, arguments: Sequence[object], setting: PlainSetting, name: str = ""
    ) -> object:
        """On the real loop, which takes up any clock or instrument among a test's `arguments`."""

    @staticmethod
    def after_each_plain_step(action: Callable[[], object]) -> None: ...

    # Stepping.

    @property
    def main_task(self) -> Task: ...

    @property
    def queued_calls(self) -> int:
        """That threads have made, and the loop has yet to run."""

    @property
    def takes_calls(self) -> bool:
        """Whether any thread could make one."""

    @property
    def awaits_idleness(self) -> bool:
        """Whether some task waits for all others to block."""

    def start(self, program: Program) -> None:
        """Becomes this thread's loop, with one task. It keeps `strands.tasks` from now on."""

    def step_until(self, pick: Callable[[list[Strand]], Strand | None], steps: int) -> None:
        """The body of `drive`. It takes tasks' steps itself, and gives others to `step_other`."""

    def set_current(self, task: Task | None) -> Task | None:
        """Returns the task that was current before."""

    def idle(self) -> bool:
        """Every task is blocked. Returns whether that woke one, so that the clock must not move."""

    def after_step_among_threads(self, strand: Strand) -> None: ...

    def drop(self, root: Task, tasks: list[Task], threads: list[Strand]) -> None:
        """These vanish, as those of a killed process do. `root` was the first of them."""

    def failed(self) -> None:
        """As `Part.failed`."""

    def tear_down(self) -> None:
        """Ends every task that is left."""

    def leave(self) -> None: ...

    # Its tasks.

    def name_of(self, task: Task) -> str: ...

    def path_of(self, it: object) -> str | None:
        """None for all but a task of this run."""

    def frames_of(self, task: Task) -> Frames: ...

    def is_stepping(self, task: Task) -> bool: ...

    def is_a_leaf(self, task: Task) -> bool:
        """Whether it has no children to wait for."""

    def site_of(self, task: Task) -> list[object]:
        """Where it is in the program's own code, and what sort of message it has been given."""
        return []

    def own_state(self, task: Task) -> Sequence[object]:
        """What it holds for the program."""
        return ()

    def holdings(self, tasks: list[Task]) -> list[object]:
        """All else that the loop holds between two steps, and that steers later ones."""

    def probes(self, narrator: Observer) -> Probes: ...

    # For a test.

    @staticmethod
    def outside(function: Callable[[], T]) -> T:
        """Calls what would come before or after the loop, such as a plain fixture."""

    def fixture_built(self, fixture: object) -> None: ...

    def begin_test(self, name: str, arguments: Sequence[object]) -> None:
        """Names the task, and takes up any clock or instrument as the loop's own plugin would."""


def versions(loop: type[Loop], python: str = platform.python_version()) -> str:
    return f"Python {python} and {loop.name} {loop.version}"
