"""The things that a scheduler picks from."""

from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import Any

from hocket._data.schedule import FOLD, LONGEST_UNFOLDED, stem


class Strand:
    """A task, or something else that takes a step: a thread, a timer, a fault, the clock.

    `path` is its place in the spawn tree, such as "0.2.1", and is the same in every run.
    """

    __slots__ = (
        "action", "children", "function", "kind", "label", "path", "rank", "ready", "steps", "task",
        "timers",
    )  # fmt: skip

    threaded = False  # Whether its next step runs on a thread of its own.
    action: Callable[[], object]  # The step of a strand that is no task.
    label: str  # What reports call such a strand.

    def __init__(self, path: str, kind: str, function: str, task: Any = None) -> None:
        self.path = path
        self.kind = kind
        self.function = function
        self.task = task  # The event loop's own object, until it ends.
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
        path = self.path  # Spawning is hot, so the common case makes no call.
        return f"{path if len(path) <= LONGEST_UNFOLDED else stem(path)}.{self.children}"

    def is_above(self, other: "Strand", named: Mapping[str, "Strand"]) -> bool:
        if other.path.startswith(f"{self.path}."):
            return True
        unseen, strand = [self] if FOLD in other.path else [], self
        while unseen and (strand := unseen.pop()) is not other:
            paths = (f"{stem(strand.path)}.{n + 1}" for n in range(strand.children))
            unseen += [named[path] for path in paths if path in named]
        return strand is other

    def __reduce__(self) -> tuple[object, ...]:
        """Its counts, without its task."""
        counts = {"steps": self.steps, "children": self.children}
        return Strand, (self.path, self.kind, self.function), (None, counts)

    def __repr__(self) -> str:
        return f"<{self.kind} {self.path} {self.function}>"


by_path: Callable[[Strand], str] = attrgetter("path")


def by_place(strand: Strand) -> tuple[int, str]:
    """Unlike `by_path`, this keeps siblings in order as their numbers gain a digit."""
    return len(strand.path), strand.path
