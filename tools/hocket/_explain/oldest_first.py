"""The order in which the oldest task that can step does, so that nothing overtakes."""

from heapq import heappop, heappush

from hocket._data.clock import real_seconds
from hocket._data.schedule import Recording
from hocket._engine import Run, Scheduler, Strand, Strands
from hocket._execute.harness import Harness
from hocket._execute.resuming import Resumed

_STEPS, _SECONDS = 200_000, 5.0  # For all tries together.


def age(strand: Strand) -> list[tuple[int, str]]:
    """Sorts "0.2", and then its children, before "0.10"."""
    return [(len(part), part) for part in strand.path.split(".")]


class OldestFirst(Scheduler):
    def start(self, strands: Strands) -> None:
        self._heap: list[tuple[list[tuple[int, str]], int, Strand]] = []

    def pick(self, woken: list[Strand]) -> Strand | None:
        for strand in woken:
            heappush(self._heap, (age(strand), id(strand), strand))
        return heappop(self._heap)[2] if self._heap else None


def in_order_of_age(harness: Harness, failing: Recording, length: int) -> Run:
    """After so much of the failing run's schedule."""
    resumed = Resumed.after(harness, failing.schedule[:length], failing.random_seed)
    return resumed.run(OldestFirst(), failing.random_seed, 3 * len(failing.schedule) + 500)


def passing_in_order_of_age(harness: Harness, failing: Recording) -> Recording | None:
    """The run that stays with the failing one longest, and then passes with the oldest first.

    This finds a passing run where one changed decision is not enough, because a task would have
    to be held back for many steps.
    """
    schedule, steps_left = failing.schedule, _STEPS
    deadline = real_seconds() + _SECONDS
    for length in reversed(range(len(schedule))):
        if steps_left <= 0 or real_seconds() > deadline or failing.kind == "livelock":
            break
        run = in_order_of_age(harness, failing, length)
        if (recording := run.recording).kind == "returned":
            return recording
        steps_left -= run.steps
    return None
