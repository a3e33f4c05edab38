"""The calm order, in which the oldest task that can step does, so that nothing overtakes."""

import time

from hocket.engine.run import Run
from hocket.engine.strand import Scheduler, Strand
from hocket.running.following import Recording
from hocket.running.resuming import Resumed
from hocket.running.stage import Stage

_STEPS, _SECONDS = 200_000, 5.0  # For all tries together.


def age(strand: Strand) -> list[tuple[int, str]]:
    """Sorts "0.2", and then its children, before "0.10"."""
    return [(len(part), part) for part in strand.path.split(".")]


class Calm(Scheduler):
    def start(self, run: Run) -> None:
        self._run = run

    def pick(self, woken: list[Strand]) -> Strand | None:
        return min(self._run.ready(), key=age, default=None)


def calm_passing(stage: Stage, failing: Recording) -> Recording | None:
    """The run that stays with the failing one longest, and then passes in the calm order.

    This finds a passing run where one changed decision is not enough, because a task would have
    to be held back for many steps.
    """
    schedule, steps_left = failing.schedule, _STEPS
    deadline = time.monotonic() + _SECONDS
    for length in reversed(range(len(schedule))):
        if steps_left <= 0 or time.monotonic() > deadline or failing.kind == "livelock":
            break
        resumed, calm = Resumed.after(stage, schedule[:length], failing.random_seed), Calm()
        with resumed.begin(calm, failing.random_seed) as run:
            resumed.drive(run, calm, 3 * len(schedule) + 500)
        if (recording := Recording.of(run)).kind == "returned":
            return recording
        steps_left -= run.steps
    return None
