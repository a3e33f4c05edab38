"""`hocket.explore`: sample schedules until one fails or the budget is spent."""

import os
import sys
from collections.abc import Iterable, Mapping
from math import inf

from hocket._data.clock import real_seconds
from hocket._data.text import count
from hocket._execute.determinism import check_rehearsal, run_in_fixed_order
from hocket._execute.sampler import WARM_UP_RUNS, Sampler
from hocket._execute.settings import (
    DEFAULT_MAX_STEPS,
    DEFAULT_OUT,
    DEFAULT_RUNS,
    DEFAULT_STEP_SECONDS,
)
from hocket._execute.targets import Target, TargetLike
from hocket._observe.state.leftovers import SMALL_FOR_SAMPLING
from hocket._program.scenario import Parameter
from hocket._search.result import Result, Verdict
from hocket._search.sampling import sample
from hocket._search.search import OnProgress, Search, run_search
from hocket.strategies import Strategy

# Starting workers takes about a second, so a search begins alone and may well end so.
SECONDS_ALONE = 0.25
SECONDS_WORTH_WORKERS = 1.5
_RUNS_BEFORE_THE_REPEAT = 2 * WARM_UP_RUNS


def explore(
    target: TargetLike | Target,
    *,
    runs: int | None = None,
    seconds: float | None = None,
    seed: int | None = None,
    strategy: str | type[Strategy] = "auto",
    flaw: str | None = None,
    parameters: Mapping[str, Parameter] | None = None,
    faults: str | Iterable[str] = (),
    max_steps: int = DEFAULT_MAX_STEPS,
    step_seconds: float = DEFAULT_STEP_SECONDS,
    keep_going: bool = False,
    shrink: bool = True,
    save_passing: bool = False,
    out: str | os.PathLike[str] | None = DEFAULT_OUT,
    workers: int | str = 1,
    cluster: str | None = None,
    on_progress: OnProgress | None = None,
) -> Result:
    """Samples schedules of an async function or a scenario: 1,000, or as the budget allows.

    A failure is shrunk, explained and saved as a trace in `out`; `shrink=False` saves it as found,
    and `out=None` saves nothing. Bad input gives the verdict "refused", not an exception.
    `workers` (a number, or "auto") and `cluster` (a Dask scheduler's address) only add speed.
    """
    return run_search(Exploration, **locals())


class Exploration(Search):
    small_state = SMALL_FOR_SAMPLING

    @property
    def _runs(self) -> int:
        default = sys.maxsize if self.settings.seconds else DEFAULT_RUNS
        return min(self.settings.runs or default, sys.maxsize)

    def rehearse(self) -> None:
        """The fixed order is a schedule like any other, so its failure is the search's first run.

        Its repeat is put off, as most failures take only a few runs and are checked anyway.
        """
        run = run_in_fixed_order(self.harness)
        assert run.ending is not None
        if run.ending.failed and self.settings.strategy == "auto" and not self.settings.keep_going:
            self.tally.count(run)

    def search(self) -> Verdict:
        sampler = Sampler(self.harness)
        if self.settings.parallel:
            verdict = self._search_with_workers(sampler)
        else:
            self._begin(sampler)
            self._sample(sampler, self._runs, self.deadline)
            verdict = "passed"
        if self.tally.cut_off:
            self.notes.append(
                f"{count(self.tally.cut_off, 'run')} had not finished after "
                f"{self.settings.max_steps:,} fairly scheduled steps, but seemed to be making "
                "progress: no state recurred. Raise --max-steps (max_steps in Python)."
            )
            return "incomplete"
        return verdict

    def _begin(self, sampler: Sampler) -> None:
        self._sample(sampler, _RUNS_BEFORE_THE_REPEAT, self.deadline)
        if not (self.tally.failures or self.tally.cut_off):
            check_rehearsal(self.harness)

    def _search_with_workers(self, sampler: Sampler) -> Verdict:
        # Imported here, so that a search without workers does not wait for their libraries.
        from hocket._search.spreading import Spreader
        from hocket._search.workers import JobLost, open_pool

        pool, tally = open_pool(self.harness), self.tally
        began = real_seconds()
        self._begin(sampler)
        if self.settings.cluster is None:
            self._sample(sampler, self._runs, real_seconds() + SECONDS_ALONE)
        seconds_per_run = (real_seconds() - began) / max(tally.runs, 1)
        needed = min((self._runs - tally.runs) * seconds_per_run, self.deadline - real_seconds())
        if self.settings.cluster is None and (self._finished or needed < SECONDS_WORTH_WORKERS):
            self._sample(sampler, self._runs, self.deadline)
            return "passed"
        with pool:
            try:
                if not self._finished:
                    spreader = Spreader(pool, sampler.profile, seconds_per_run)
                    numbers = range(tally.runs, self._runs)
                    spreader.sample(numbers, tally, self.deadline, self.progress)
            except JobLost as lost:
                covered = "" if tally.failures else f" {self.covered()}"
                self.notes.append(f"Stopped after run {tally.runs:,}: {lost}.{covered}")
                return "incomplete"
        if pool.deaths:
            self.notes.append(
                f"{count(pool.deaths, 'worker')} died; the lost runs were made again."
            )
        return "passed"

    def _sample(self, sampler: Sampler, runs: int, deadline: float) -> None:
        """Samples in this process until there are `runs` in all."""
        if not self._finished:
            numbers = range(self.tally.runs, min(runs, self._runs))
            sample(sampler, numbers, self.tally, min(deadline, self.deadline), self.progress)

    @property
    def _finished(self) -> bool:
        if self.tally.stops(self.settings):
            return True
        return self.tally.runs > 0 and real_seconds() >= self.deadline

    def out_of_time(self) -> Verdict:
        return "passed" if self.tally.runs else super().out_of_time()

    def fraction(self) -> float:
        time_used = (real_seconds() - self.started) / (self.settings.seconds or inf)
        return max(self.tally.runs / self._runs, time_used)
