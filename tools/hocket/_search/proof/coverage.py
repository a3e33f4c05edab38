"""What an exhaustive search has covered, and what it could not."""

import attrs

from hocket._core import Observer, Run, Scheduler
from hocket._execute.harness import Harness
from hocket._search.tally import Tally

RANDOM_SEED = 0


class ProofScheduler(Scheduler):
    repeat = False  # Whether this run only repeats what the search has already covered.


@attrs.define
class Coverage:
    tally: Tally = attrs.Factory(Tally)
    # Outcomes that sampling produced and the search has not, so far.
    unseen: set[str] = attrs.Factory(set)
    cut_off: int = 0
    bounded: bool = False

    def run(
        self, harness: Harness, scheduler: ProofScheduler, observer: Observer | None = None
    ) -> Run:
        with harness.begin(scheduler, RANDOM_SEED, observer) as run:
            harness.drive(run, scheduler, harness.settings.max_steps)
            self.cut_off += run.ending is None
        self.tally.count(run, scheduler.repeat)
        if self.unseen and run.ending is not None and run.ending.kind == "returned":
            self.unseen.discard(run.ending.message)
        return run

    def add(self, later: "Coverage") -> None:
        self.tally.add(later.tally)
        self.unseen &= later.unseen
        self.cut_off += later.cut_off
        self.bounded |= later.bounded
