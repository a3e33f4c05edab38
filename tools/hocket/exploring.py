"""`hocket.explore`: sample schedules until one fails or the budget is spent."""

import os
import sys
import time
from collections.abc import Iterable, Mapping

from hocket.result import Result, Verdict
from hocket.sampling import Sampler
from hocket.search import OnProgress, Search, run_search
from hocket.settings import DEFAULT_MAX_STEPS, DEFAULT_OUT, DEFAULT_RUNS
from hocket.strategies import Strategy
from hocket.targets import Parameter, Target, TargetLike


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
    keep_going: bool = False,
    shrink: bool = True,
    save_passing: bool = False,
    out: str | os.PathLike[str] | None = DEFAULT_OUT,
    on_progress: OnProgress | None = None,
) -> Result:
    """Samples schedules of an async function or a scenario: 1,000, or as the budget allows.

    A failure is shrunk, explained and saved as a trace in `out`; `shrink=False` saves it as found,
    and `out=None` saves nothing. Bad input gives the verdict "refused", not an exception.
    """
    options = {
        "runs": runs,
        "seconds": seconds,
        "seed": seed,
        "strategy": strategy,
        "faults": faults,
        "max_steps": max_steps,
        "keep_going": keep_going,
        "shrink": shrink,
        "save_passing": save_passing,
        "out": out,
    }
    return run_search(Exploration, target, flaw, parameters, on_progress, options)


class Exploration(Search):
    @property
    def _runs(self) -> int:
        return self.settings.runs or (sys.maxsize if self.settings.seconds else DEFAULT_RUNS)

    def search(self) -> Verdict:
        Sampler(self.stage).sample(range(self._runs), self.tally, self.deadline, self.progress)
        return "passed"

    def fraction(self) -> float:
        time_used = (time.monotonic() - self.started) / (self.deadline - self.started)
        return max(self.tally.runs / self._runs, time_used)
