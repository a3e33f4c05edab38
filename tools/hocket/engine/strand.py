"""The things that a scheduler picks from, and the scheduler's interface."""

from collections.abc import Callable
from operator import attrgetter
from typing import TYPE_CHECKING, Literal

from trio.lowlevel import Task

if TYPE_CHECKING:
    from hocket.engine.run import Run

Kind = Literal["task", "thread", "timer", "cancel", "clock", "hurry"]

MAIN = "0"
CLOCK = "clock"
HURRY = "hurry"
FAULTS = ("cancel", "hurry")


class Strand:
    """A task, or something else that takes a step: a thread's job, a timer, a fault, the clock.

    `path` is its place in the spawn tree, such as "0.2.1", and is the same in every run.
    """

    __slots__ = (
        "action",
        "children",
        "function",
        "kind",
        "path",
        "rank",
        "ready",
        "steps",
        "task",
        "timers",
    )

    action: Callable[[], object]

    def __init__(self, path: str, kind: Kind, function: str, task: Task | None = None) -> None:
        self.path = path
        self.kind = kind
        self.function = function
        self.task = task
        self.ready = False
        self.steps = 0
        self.children = 0
        self.timers = 0
        self.rank: float | None = None  # For the scheduler's own use.

    def child_path(self) -> str:
        self.children += 1
        return f"{self.path}.{self.children}"

    def __repr__(self) -> str:
        return f"<{self.kind} {self.path} {self.function}>"


by_path: Callable[[Strand], str] = attrgetter("path")


def parent_path(path: str) -> str | None:
    return path.rpartition(".")[0] or None


class Scheduler:
    """Decides every step of a run."""

    def start(self, run: "Run") -> None:
        """Takes control of `run`. The next `pick` is told of every strand that is ready."""

    def pick(self, woken: list[Strand]) -> Strand | None:
        """Returns the strand to step, given those that became ready since the last call.

        None says that none is ready, so the clock moves. A strand that is no longer ready is
        skipped, and `pick` is called again.
        """
        raise NotImplementedError

    def choose(self, options: int) -> int:
        """Returns the index of the option that `hocket.choose` gives."""
        return 0
