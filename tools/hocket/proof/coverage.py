"""What an exhaustive search has covered, and what it could not."""

import random
from contextlib import AbstractContextManager
from typing import Protocol

import attrs

from hocket.engine.observer import Observer
from hocket.engine.run import Run
from hocket.engine.strand import Scheduler
from hocket.running.stage import Stage
from hocket.tally import Tally

_RANDOM_SEED = 0
_FIRST_DRAW = random.Random(_RANDOM_SEED).random()


class Walker(Scheduler):
    repeat = False  # Whether this run only repeats what the search has already covered.


@attrs.define
class Coverage:
    tally: Tally = attrs.Factory(Tally)
    # Outcomes that sampling produced and the search has not, so far.
    unseen: set[str] = attrs.Factory(set)
    cut_off: int = 0
    bounded: bool = False
    drew_random: bool = False

    def run(self, stage: Stage, scheduler: Walker, observer: Observer | None = None) -> Run:
        with stage.begin(scheduler, _RANDOM_SEED, observer) as run:
            scheduler.start(run)  # Set-up may make a choice before the first pick.
            stage.drive(run, scheduler, stage.settings.max_steps)
            self.cut_off += run.ending is None
            self.drew_random |= random.random() != _FIRST_DRAW or bool(run.generators_made)
        self.tally.count(run, scheduler.repeat)
        if self.unseen and run.ending is not None and run.ending.kind == "returned":
            self.unseen.discard(run.ending.message)
        return run

    def add(self, later: "Coverage") -> None:
        self.tally.add(later.tally)
        self.unseen &= later.unseen
        self.cut_off += later.cut_off
        self.bounded |= later.bounded
        self.drew_random |= later.drew_random


class Walk(Protocol):
    """A depth-first search that can stop after any run."""

    @property
    def finished(self) -> bool: ...

    def instruments(self) -> AbstractContextManager[object]:
        """Must be entered around `run_next`."""

    def run_next(self, stage: Stage, coverage: Coverage) -> None: ...

    def fraction(self) -> float:
        """An estimate of how much is done."""
