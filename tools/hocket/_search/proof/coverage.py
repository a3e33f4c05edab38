"""What an exhaustive search has covered, and what it could not."""

import attrs

from hocket._core import Observer, Opportunity, Run, Scheduler, active
from hocket._execute.harness import Harness
from hocket._search.tally import Tally

RANDOM_SEED = 0


class ProofScheduler(Scheduler):
    repeat = False  # Whether this run only repeats what the search has already covered.

    def deviate(self, opportunity: Opportunity) -> int:
        if opportunity.proved < opportunity.options and active.run is not None:
            text = "only the likeliest few in a run are covered, and more are sampled"
            text = text if opportunity.proved else "it is only sampled"
            active.run.assume(opportunity.budget, text, "sampled")
        return opportunity.proved and self.choose(opportunity.proved)


@attrs.define
class Coverage:
    tally: Tally = attrs.Factory(Tally)
    # Outcomes that sampling produced and the search has not, so far.
    unseen: set[str] = attrs.Factory(set)
    cut_off: int = 0
    stranded: int = 0  # The tasks of those runs, which had to be cancelled.
    bounded: bool = False

    def run(
        self, harness: Harness, scheduler: ProofScheduler, observer: Observer | None = None
    ) -> Run:
        with harness.begin(scheduler, RANDOM_SEED, observer) as run:
            harness.drive(run, scheduler, harness.settings.max_steps)
            unfinished = run.ending is None or run.ending.kind == "abandoned"
            if unfinished and run.steps >= harness.settings.max_steps:
                self.cut_off += 1
                self.stranded += len(run.runner.tasks)
        self.tally.count(run, scheduler.repeat)
        if self.unseen and run.ending is not None and run.ending.kind == "returned":
            self.unseen.discard(run.ending.message)
        return run

    def add(self, later: "Coverage") -> None:
        self.tally.add(later.tally)
        self.unseen &= later.unseen
        self.cut_off += later.cut_off
        self.stranded += later.stranded
        self.bounded |= later.bounded
