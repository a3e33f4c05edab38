"""Samples schedules. Run number i depends only on the seed, i and the profile."""

from functools import partial
from math import inf
from typing import Protocol

from hocket._data.schedule import EARLY_CLOCK
from hocket._engine import Run, Scheduler
from hocket._execute.fairness import enough_steps, finish_fairly
from hocket._execute.harness import Harness
from hocket._execute.targets import portfolio
from hocket._world.chance import PrivateRandom
from hocket._world.lag import LAG
from hocket.strategies import Strategy
from hocket.strategies.faults import Planner, WithDelays, WithFaults
from hocket.strategies.profile import Extents, Profile, extents_of

# The first runs refine the profile of the rehearsal, so one process makes them, in order.
WARM_UP_RUNS = 8
_STEPS_BEFORE_TIME_PASSES = 1_000


class Around(Protocol):
    def wrap(self, strategy: Scheduler) -> Scheduler:
        """Gives the scheduler of the next run."""


class Sampler:
    findings = ("_extents", "profile")
    around: Around | None = None
    watched = 0  # The budget of each run for finding data races.
    slack = inf  # It can only lower that of the search.

    def __init__(
        self,
        harness: Harness,
        strategy: str | type[Strategy] | None = None,
        profile: Profile | None = None,
        random_seed: int | None = None,  # By default, each run has its own.
    ) -> None:
        self.harness = harness
        self._random_seed = random_seed
        self._extents: list[Extents] = (
            [harness.rehearsal_extents] if harness.rehearsal_extents else []
        )
        self.profile = profile or Profile.of(self._extents)
        self._portfolio = portfolio(strategy or harness.settings.strategy)
        self._rng = PrivateRandom(0)  # Each run seeds it.

    def run(self, number: int) -> Run:
        run = self._run_with_patience(number)
        if number < WARM_UP_RUNS:
            spins = run.steps > self.harness.settings.max_steps and EARLY_CLOCK in run.strands.named
            spins |= self.profile.spins
            if number == WARM_UP_RUNS - 1:  # Not sooner, as many searches are over by now.
                opportunities = self.profile.opportunities
                self.profile = Profile.of(self._extents)
                self.profile.opportunities = opportunities
            self.profile.spins = spins
        return run

    def _run_with_patience(self, number: int) -> Run:
        max_steps = self.harness.settings.max_steps
        if self.profile.spins:
            # Waiting out the full limit in every run is slow. Only a failure needs that patience.
            run = self._run(number, min(max_steps, _STEPS_BEFORE_TIME_PASSES))
            if run.ending is not None and (run.ending.kind == "returned" or run.was_stopped):
                return run
        return self._run(number, max_steps)

    def _run(self, number: int, max_steps: int) -> Run:
        harness, rng, profile = self.harness, self._rng, self.profile
        if harness.forks:
            learner = self if number < WARM_UP_RUNS else None
            return harness.apart(partial(self._run, number, max_steps), learner, self.around)
        seed = harness.settings.seed
        rng.seed((number << 64) + (seed if 0 <= seed < 2**64 else hash(seed) % 2**64))
        strategy = self._portfolio[number % len(self._portfolio)](rng, profile)
        scheduler: Scheduler = strategy
        if harness.settings.faults not in ((), (LAG,)):  # A task lags by not being picked.
            scheduler = WithFaults(scheduler, rng, profile.steps)
        elif number // len(self._portfolio) % 2:  # The other half are calm, and a little quicker.
            scheduler = WithDelays(scheduler, rng, profile.steps, self.slack)
        if self.around is not None:
            scheduler = self.around.wrap(scheduler)
        random_seed = rng.getrandbits(32)
        if self._random_seed is not None:
            random_seed = self._random_seed
            strategy.planner = Planner(rng, profile, as_proved=True)
        run = harness.begin(scheduler, random_seed)
        run.enough_steps = enough_steps(max_steps)
        if self.watched:
            harness.watch(run, self.watched)
        with run:
            harness.drive(run, scheduler, max_steps // 4)
            if number < WARM_UP_RUNS:
                self._extents.append(extents_of(run.strands, harness.marked))
                if strategy.planner is not None:
                    strategy.planner.teach(profile)
            if run.ending is None:
                finish_fairly(harness, run, max_steps, strategy if strategy.fair else None)
        return run
