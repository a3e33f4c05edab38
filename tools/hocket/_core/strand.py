"""The things that a scheduler picks from."""

from collections.abc import Callable
from operator import attrgetter

from trio.lowlevel import Task


class Strand:
    """A task, or something else that takes a step: a thread's job, a timer, a fault, the clock.

    `path` is its place in the spawn tree, such as "0.2.1", and is the same in every run.
    """

    __slots__ = (
        "action", "children", "function", "kind", "label", "path", "rank", "ready", "steps", "task",
        "timers",
    )  # fmt: skip

    action: Callable[[], object]  # The step of a strand that is no task.
    label: str  # What reports call such a strand.

    def __init__(self, path: str, kind: str, function: str, task: Task | None = None) -> None:
        self.path = path
        self.kind = kind
        self.function = function
        self.task = task
        self.ready = False
        self.steps = 0
        self.children = 0
        self.timers = 0
        self.rank: float | None = None  # For the scheduler's own use.

    @classmethod
    def acting(cls, path: str, kind: str, action: Callable[[], object], label: str) -> "Strand":
        strand = cls(path, kind, kind)
        strand.action, strand.label, strand.ready = action, label, True
        return strand

    def child_path(self) -> str:
        self.children += 1
        return f"{self.path}.{self.children}"

    def __repr__(self) -> str:
        return f"<{self.kind} {self.path} {self.function}>"


by_path: Callable[[Strand], str] = attrgetter("path")
