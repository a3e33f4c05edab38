"""A schedule names each strand by its path in the spawn tree, which is the same in every run."""

import attrs

# The path of each strand that stepped, followed by the index of each choice made in that step.
Schedule = list[str | int]

MAIN = "0"
CLOCK = "clock"  # Moves time once every task is blocked.
EARLY_CLOCK = "hurry"  # Moves it although some task could still step.


def parent_path(path: str) -> str | None:
    return path.rpartition(".")[0] or None


def is_fault(path: str) -> bool:
    return path == EARLY_CLOCK or ".c" in path


def steps_in(schedule: Schedule) -> int:
    return sum(isinstance(entry, str) for entry in schedule)


@attrs.frozen
class Recording:
    """All that it takes to repeat a run, and how the run ended."""

    schedule: Schedule
    random_seed: int
    kind: str
    signature: str
    message: str
