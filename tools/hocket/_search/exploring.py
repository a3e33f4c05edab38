"""`hocket.explore`: sample schedules until one fails or the budget is spent."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from math import inf

import attrs

from hocket._data.clock import real_seconds
from hocket._data.text import count
from hocket._engine import Run
from hocket._execute.determinism import check_rehearsal, run_in_fixed_order
from hocket._execute.sampler import WARM_UP_RUNS, Sampler
from hocket._execute.settings import (
    DEFAULT_MAX_STEPS,
    DEFAULT_OUT,
    DEFAULT_RUNS,
    DEFAULT_SLACK,
    DEFAULT_STEP_SECONDS,
    Allowed,
)
from hocket._execute.targets import FlawLike, Target, TargetLike
from hocket._program.scenario import Parameter
from hocket._search.result import Result, Verdict
from hocket._search.sampling import sample, spread
from hocket._search.search import OnProgress, Search, run_search
from hocket._search.seen import Seen
from hocket._state.leftovers import SMALL_FOR_SAMPLING
from hocket.strategies import Strategy

# Starting workers takes about a second, so a search begins alone and may well end so.
SECONDS_ALONE = 0.25
SECONDS_WORTH_WORKERS = 1.5
_MOST_WATCHED_RUNS, _FRUITLESS_RUNS = 20, 4
_WATCHED_IN_A_RUN = 50_000  # Lines and accesses.
_RUNS_BEFORE_THE_REPEAT = 2 * WARM_UP_RUNS


def explore(
    target: TargetLike | Target,
    *,
    runs: int | None = None,
    seconds: float | None = None,
    seed: int | None = None,
    strategy: str | type[Strategy] = "auto",
    flaw: FlawLike = None,
    parameters: Mapping[str, Parameter] | None = None,
    loop: str | None = None,
    faults: str | Iterable[str] = (),
    slack: float = DEFAULT_SLACK,
    max_steps: int = DEFAULT_MAX_STEPS,
    step_seconds: float = DEFAULT_STEP_SECONDS,
    allow: Allowed = (),
    keep_going: bool = False,
    shrink: bool = True,
    plain: bool = True,
    save_passing: bool = False,
    out: str | os.PathLike[str] | None = DEFAULT_OUT,
    workers: int | str = 1,
    cluster: str | None = None,
    on_progress: OnProgress | None = None,
) -> Result:
    """Samples schedules of an async function or a scenario: 1,000, or as the budget allows.

    It stops sooner if it has seen every schedule.
    A failure is shrunk, explained and saved as a trace in `out`; `shrink=False` saves it as found,
    and `out=None` saves nothing. Bad input gives the verdict "refused", not an exception.
    `loop` is "trio" or "asyncio", where the program does not make that plain.
    Steps may take `slack` seconds in all, so a timer can fire while tasks are still at work.
    `allow` names real folders that runs may change, and commands that they may start.
    `workers` (a number, or "auto") and `cluster` (a Dask scheduler's address) only add speed.
    """
    return run_search(Exploration, **locals())


class Exploration(Search):
    small_state = SMALL_FOR_SAMPLING
    stops_early = True  # Off where the runs themselves are being measured.
    _seen: Seen | None = None  # Kept for as long as the search may come to see every schedule.

    @property
    def _runs(self) -> int:
        default = sys.maxsize if self.settings.seconds else DEFAULT_RUNS
        return min(self.settings.runs or default, sys.maxsize)

    def rehearse(self) -> None:
        """The fixed order is a schedule like any other, so its failure is the search's first run.

        Its repeat is put off, as most failures take only a few runs and are checked anyway.
        """
        run = run_in_fixed_order(self.harness)
        if not self._is_the_first_failure(run):
            # A change to shared state that is found later has all the runs made again.
            self.harness.leftovers.confirm()
            if run.started_threads:
                self._find_races()

    def _is_the_first_failure(self, run: Run) -> bool:
        assert run.ending is not None
        if run.ending.failed and self.settings.strategy == "auto" and not self.settings.keep_going:
            self.tally.count(run)
        return bool(self.tally.failures)

    def _find_races(self) -> None:
        """Each race adds switch points, which may lead to another."""
        harness, fruitless = self.harness, 0
        sampler = Sampler(harness, "auto")
        sampler.watched = _WATCHED_IN_A_RUN
        for number in range(WARM_UP_RUNS, WARM_UP_RUNS + _MOST_WATCHED_RUNS):
            if fruitless == _FRUITLESS_RUNS or self.is_spent():
                break
            if self._is_the_first_failure(run := sampler.run(number)):
                return
            fruitless += 1
            if not run.findings.sites.issubset(harness.control.model.races):
                harness.switch_at(run.findings.sites)
                fruitless = 0
            if run.findings.are_partial or run.recording.kind == "abandoned":
                break
        if harness.rehearsal is None:
            self._is_the_first_failure(run_in_fixed_order(harness))

    def search(self) -> Verdict:
        sampler = Sampler(self.harness)
        compares_strategies = self.settings.keep_going and self.settings.strategy != "auto"
        if self.stops_early and not compares_strategies:
            self._seen = sampler.around = Seen(self.settings, self.harness.control)
        if self.settings.parallel:
            verdict = self._search_with_workers(sampler)
        else:
            self._begin(sampler)
            self._sample(sampler, self._runs)
            verdict = "passed"
        if self._seen is not None and self._has_seen_everything:
            self.every_schedule, self.has_one_schedule = True, self._seen.schedules == 1
            self.notes.append(f"Every schedule was seen: {self._seen.schedules:,} in all.")
        if self.tally.cut_off:
            self.notes.append(
                f"{count(self.tally.cut_off, 'run')} had not finished after "
                f"{self.settings.max_steps:,} fairly scheduled steps, but seemed to be making "
                "progress: no state recurred. Raise --max-steps (max_steps in Python)."
            )
            return "incomplete"
        return verdict

    def _begin(self, sampler: Sampler) -> None:
        self._sample(sampler, _RUNS_BEFORE_THE_REPEAT)
        first, last = self.harness.rehearsal, self.tally.passing()
        repeated = first and last and attrs.evolve(last, random_seed=first.random_seed) == first
        if not (self.tally.failures or self.tally.cut_off or repeated):
            check_rehearsal(self.harness)

    def _search_with_workers(self, sampler: Sampler) -> Verdict:
        # Imported here, so that a search without workers does not wait for their libraries.
        from hocket._search.workers import JobLost, Workers

        pool, tally = Workers(self.harness), self.tally
        began = real_seconds()
        self._begin(sampler)
        # Each of these runs depends on all before it.
        self._sample(sampler, self._runs, until=lambda: self._seen is None)
        if self.settings.cluster is None:
            self._sample(sampler, self._runs, lambda: real_seconds() >= began + SECONDS_ALONE)
        seconds_per_run = (real_seconds() - began) / max(tally.runs, 1)
        needed = min((self._runs - tally.runs) * seconds_per_run, self.deadline - real_seconds())
        if self.settings.cluster is None and (self._finished or needed < SECONDS_WORTH_WORKERS):
            self._sample(sampler, self._runs)
            return "passed"
        with pool:
            try:
                if not self._finished:
                    numbers = range(tally.runs, self._runs)
                    spread(pool, sampler.profile, seconds_per_run, numbers, tally, self._is_late)
            except JobLost as lost:
                covered = "" if tally.failures else f" {self.covered()}"
                self.notes.append(f"Stopped after run {tally.runs:,}: {lost}.{covered}")
                return "incomplete"
        if pool.deaths:
            self.notes.append(
                f"{count(pool.deaths, 'worker')} died; the lost runs were made again."
            )
        return "passed"

    def _is_late(self) -> bool:
        self.progress()
        return real_seconds() >= self.deadline

    def _sample(self, sampler: Sampler, runs: int, until: Callable[[], bool] = bool) -> None:
        """Samples in this process until there are `runs` in all."""

        def is_last(run: Run) -> bool:
            if self._seen is not None:
                self._seen.add(run)
                if self._seen.given_up:
                    self._seen = sampler.around = None
            self.sampled(run)
            return self._finished or until()

        if not (self._finished or until()):
            sample(sampler, range(self.tally.runs, min(runs, self._runs)), self.tally, is_last)

    def sampled(self, run: Run) -> None:
        """Called after each run that this process makes."""
        self.progress()

    def is_spent(self) -> bool:
        return real_seconds() >= self.deadline

    @property
    def _has_seen_everything(self) -> bool:
        """With a failure, only `keep_going` gets this far, and it wants the failure's rate."""
        return self._seen is not None and self._seen.everything and not self.tally.failures

    @property
    def _finished(self) -> bool:
        if self.tally.stops(self.settings) or self._has_seen_everything:
            return True
        return self.tally.runs > 0 and self.is_spent()

    def out_of_time(self) -> Verdict:
        return "passed" if self.tally.runs else super().out_of_time()

    def fraction(self) -> float:
        time_used = (real_seconds() - self.started) / (self.settings.seconds or inf)
        return max(self.tally.runs / self._runs, time_used)
