"""Runs that all begin with the same steps, and differ only after them."""

import attrs

from hocket._data.schedule import Schedule, steps_in
from hocket._engine import Observer, Run, Scheduler
from hocket._execute.determinism import not_deterministic
from hocket._execute.following import Follower
from hocket._execute.harness import Harness


@attrs.define
class Resumed(Harness):
    """A harness on which a scheduler takes over only once `prefix` has been played."""

    prefix: Schedule = attrs.field(factory=list)
    random_seed: int = 0
    deviates: bool = True
    follower: Follower = attrs.field(init=False)

    @classmethod
    def after(cls, harness: Harness, prefix: Schedule, seed: int) -> "Resumed":
        shared = harness.control, harness.target, harness.settings, harness.leftovers, harness.forks
        return cls(
            *shared, harness.focused, collector=harness.collector, prefix=prefix, random_seed=seed
        )

    def begin(self, chooser: Scheduler, random_seed: int, observer: Observer | None = None) -> Run:
        self.follower = Follower(self.prefix, {}, chooser, self.deviates)
        run = super().begin(self.follower, self.random_seed, observer)
        chooser.start(run.strands)
        return run

    def drive(self, run: Run, scheduler: Scheduler, steps: int) -> None:
        super().drive(run, self.follower, steps_in(self.prefix) - run.steps)
        if self.follower.diverged is not None:
            raise not_deterministic(self.follower.diverged)
        super().drive(run, scheduler, steps)
