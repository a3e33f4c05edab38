"""A schedule names each strand by its path in the spawn tree, which is the same in every run."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import Any

import attrs

# The path of each strand that stepped, followed by the index of each choice made in that step.
Schedule = list[str | int]

MAIN = "0"
CLOCK = "clock"  # Moves time once every task is blocked.
EARLY_CLOCK = "hurry"  # Moves it although some task could still step.

# Where each task starts the next, paths would grow with each generation. So the children of a path
# longer than this keep only its first two numbers and a digest of it: "0.3.~8f14e45fceea167a.1".
LONGEST_UNFOLDED = 80
FOLD = ".~"


def stem(path: str) -> str:
    """What the paths of this one's children begin with."""
    if len(path) <= LONGEST_UNFOLDED:
        return path
    digest = blake2b(ascii(path).encode(), digest_size=8).hexdigest()
    return f"{'.'.join(path.split('.', 2)[:2])}{FOLD}{digest}"


def folded(paths: Iterable[str]) -> dict[str, str]:
    """Today's form of each long path, given all of a run's paths spelled out in full."""
    new: dict[str, str] = {}
    for path in sorted((path for path in paths if len(path) > LONGEST_UNFOLDED), key=len):
        parent, _, last = path.rpartition(".")
        parent = new.get(parent, parent)
        new[path] = f"{stem(parent) if last.isdigit() else parent}.{last}"
    return new


def parent_path(path: str) -> str | None:
    """Across a fold, the nearest ancestor that the path still names."""
    parent = path.rpartition(".")[0]
    before, _, last = parent.rpartition(".")
    return before if last.startswith("~") else parent or None


def is_fault(path: str) -> bool:
    return path == EARLY_CLOCK or ".c" in path


def steps_in(schedule: Schedule) -> int:
    return list(map(type, schedule)).count(str)


@attrs.frozen
class Recording:
    """All that it takes to repeat a run, and how the run ended."""

    schedule: Schedule
    random_seed: int
    kind: str
    signature: str
    message: str
    loop_from: int | None = None

    @classmethod
    def of(cls, schedule: Schedule, random_seed: int, end: Any) -> "Recording":
        """`end` is a run's `Ending`, or a story's `End`."""
        return cls(schedule, random_seed, end.kind, end.signature, end.message, end.loop_from)
