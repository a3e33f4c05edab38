"""Samples schedules. Run number i depends only on the seed, i and the profile."""

import time
from collections.abc import Callable
from random import Random

from hocket.engine.run import Run
from hocket.engine.strand import HURRY, Scheduler
from hocket.running.determinism import check_repeats
from hocket.running.stage import Stage
from hocket.strategies import Strategy
from hocket.strategies.faults import WithFaults
from hocket.strategies.profile import Extents, Profile, extents_of
from hocket.tally import Tally
from hocket.targets import portfolio

# The first runs refine the profile of the rehearsal, so one process makes them, in order.
WARM_UP_RUNS = 8
_RUNS_PER_CHECK = 200
_STEPS_BEFORE_HURRYING_A_SPINNER = 1_000


class Sampler:
    def __init__(
        self,
        stage: Stage,
        strategy: str | type[Strategy] | None = None,
        profile: Profile | None = None,
    ) -> None:
        self.stage = stage
        self._extents: list[Extents] = [stage.rehearsal_extents] if stage.rehearsal_extents else []
        self.profile = profile or Profile.of(self._extents)
        self._portfolio = portfolio(strategy or stage.settings.strategy)
        self._rng = Random(0)  # Each run seeds it. Without a seed here it would ask the system.

    def sample(
        self, numbers: range, tally: Tally, deadline: float, progress: Callable[[], None]
    ) -> None:
        """Stops early at the deadline (of `time.monotonic`), or at a failure."""
        keep_going = self.stage.settings.keep_going
        for number in numbers:
            tally.count(self.run(number))
            if (tally.failures and not keep_going) or time.monotonic() >= deadline:
                return
            if number % _RUNS_PER_CHECK == _RUNS_PER_CHECK - 1 and (passing := tally.passing()):
                check_repeats(self.stage, passing)
            progress()

    def run(self, number: int) -> Run:
        run = self._run_with_patience(number)
        if number < WARM_UP_RUNS:
            spins = run.steps > self.stage.settings.max_steps and HURRY in run.strands
            spins |= self.profile.spins
            if number == WARM_UP_RUNS - 1:  # Not sooner, as many searches are over by now.
                self.profile = Profile.of(self._extents)
            self.profile.spins = spins
        return run

    def _run_with_patience(self, number: int) -> Run:
        max_steps = self.stage.settings.max_steps
        if self.profile.spins:
            # Waiting out the full limit in every run is slow. Only a failure needs that patience.
            run = self._run(number, min(max_steps, _STEPS_BEFORE_HURRYING_A_SPINNER))
            if run.ending is not None and not run.ending.failed:
                return run
        return self._run(number, max_steps)

    def _run(self, number: int, max_steps: int) -> Run:
        stage, rng, profile = self.stage, self._rng, self.profile
        seed = stage.settings.seed
        rng.seed((number << 64) + (seed if 0 <= seed < 2**64 else hash(seed) % 2**64))
        strategy = self._portfolio[number % len(self._portfolio)](rng, profile)
        scheduler: Scheduler = strategy
        if stage.settings.faults:
            scheduler = WithFaults(scheduler, rng, profile.steps)
        with stage.begin(scheduler, rng.getrandbits(32)) as run:
            stage.drive(run, scheduler, max_steps // 4)
            if number < WARM_UP_RUNS:
                self._extents.append(extents_of(run, stage.marked))
            if run.ending is None:
                stage.finish_fairly(run, max_steps, strategy if strategy.fair else None)
        return run
