"""`hocket.prove`: cover every schedule, and say exactly what was covered."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from math import inf

from hocket._data.clock import real_seconds
from hocket._data.errors import Refused
from hocket._data.model import Assumption, Standing
from hocket._data.text import count, printable, shorten
from hocket._execute.harness import Harness
from hocket._execute.sampler import Sampler
from hocket._execute.settings import DEFAULT_OUT, DEFAULT_STEP_SECONDS
from hocket._execute.targets import Target, TargetLike
from hocket._program.scenario import Parameter
from hocket._search.proof.algorithm import Algorithm
from hocket._search.proof.coverage import RANDOM_SEED, Coverage
from hocket._search.proof.dpor import Dpor
from hocket._search.proof.exhaustive import Exhaustive
from hocket._search.proof.spreading import Spreader
from hocket._search.result import Result, Verdict
from hocket._search.search import OnProgress, Search, run_search
from hocket._search.tally import Tally
from hocket._search.workers import JobLost, Pool, open_pool

DEFAULT_CUT_OFF = 10_000

_SECONDS_BEFORE_WORKERS = 1.0  # Starting them takes about as long.
_FIRST_BOUNDS = (1, 2, 3)
_RUNS_BEFORE_SAMPLING = 200
_SAMPLED_RUNS, _FEWEST_SAMPLED_RUNS, _SAMPLED_STEPS = 1_000, 100, 500_000
# Once a run is cut off no proof can follow, so a search with no budget goes on only this long.
_STEPS_AFTER_A_CUT_OFF = 1_000_000
_STEPS_TO_CANCEL_A_TASK = 10  # What it costs, roughly.


def prove(
    target: TargetLike | Target,
    *,
    isolated: bool = False,
    runs: int | None = None,
    seconds: float | None = None,
    bound: int | None = None,
    seed: int | None = None,
    flaw: str | None = None,
    parameters: Mapping[str, Parameter] | None = None,
    faults: str | Iterable[str] = (),
    max_steps: int = DEFAULT_CUT_OFF,
    step_seconds: float = DEFAULT_STEP_SECONDS,
    keep_going: bool = False,
    shrink: bool = True,
    workers: int | str = 1,
    cluster: str | None = None,
    out: str | os.PathLike[str] | None = DEFAULT_OUT,
    on_progress: OnProgress | None = None,
) -> Result:
    """Runs every schedule of an async function or a scenario.

    `isolated` promises that tasks affect each other only through Trio's primitives and what they
    declare with `reads` and `writes`; one run of each behaviour is then enough. A search that
    meets `runs`, `seconds`, `bound` or `max_steps` is "incomplete".
    """
    return run_search(Proof, **locals())


class Proof(Search):
    def __init__(self, harness: Harness, on_progress: OnProgress | None) -> None:
        super().__init__(harness, on_progress)
        self.coverage = Coverage(self.tally)
        self._algorithm: Algorithm = Exhaustive()
        self._covered_bound: float = -1
        self._sampled = 0
        self._sampling_cut_short = False
        self._step_budget = inf
        self._estimate: Callable[[], float] = lambda: 0.0
        self._pool: Pool | None = None
        self._cleanup = ExitStack()

    def search(self) -> Verdict:
        settings = self.settings
        isolated = settings.isolated or self.harness.target.isolated
        # Reduction under a bound would lose schedules that lie inside the bound.
        reduced = isolated and settings.bound is None and "timers" not in settings.faults
        if reduced:
            text = "isolation: tasks share only Trio's primitives and the keys that they declare"
            self.harness.control.assumes["isolation"] = Assumption(text, "assumed")
        elif isolated:
            self.notes.append("No reduction was used, because of --bound or --faults timers.")
        try:
            with self._cleanup:
                finished = self._search_reduced() if reduced else self._search_unreduced()
        except JobLost as reason:
            self.notes += [f"Part of the search was lost: {reason}.", self.covered()]
            return "incomplete"
        if finished and self._assumed("sampled") and not self.tally.failures:
            self._sample(Sampler(self.harness))
        if self.tally.failures and not (finished and settings.keep_going):
            return "failed"
        if gaps := self._gaps(finished):
            self.notes += [*gaps, self.covered()]
            return "incomplete"
        if reduced:
            self._check_that_all_outcomes_were_seen()
        self.notes.append(self._claim(reduced))
        return "proved"

    def _search_unreduced(self) -> bool:
        limit = inf if self.settings.bound is None else self.settings.bound
        for bound in [*(bound for bound in _FIRST_BOUNDS if bound < limit), limit]:
            self.coverage.bounded = False
            self._algorithm = Exhaustive(bound, already_covered=self._covered_bound)
            if not self._continue():
                return False
            self._covered_bound = bound
            if not self.coverage.bounded:
                break
        return True

    def _search_reduced(self) -> bool:
        self._algorithm = Dpor()
        finished = self._continue_here(lambda: self.tally.runs >= _RUNS_BEFORE_SAMPLING)
        if (finished and not self.tally.failures) or not self._must_stop():
            self._check_isolation(claimed_complete=finished)
        return finished or self._continue()

    def _continue(self) -> bool:
        """Returns whether the search was finished."""
        settings = self.settings
        if settings.workers == 1 and settings.cluster is None:
            return self._continue_here(lambda: False)
        alone_until = self.started + (0 if settings.cluster else _SECONDS_BEFORE_WORKERS)
        if self._continue_here(lambda: real_seconds() >= alone_until) or self._must_stop():
            return self._algorithm.finished
        self._pool = self._pool or self._cleanup.enter_context(open_pool(self.harness))
        spread = Spreader(self._pool, self._algorithm)
        self._estimate = spread.fraction
        return spread.finish(self.coverage, self._must_stop, self.progress)

    def _continue_here(self, pause: Callable[[], bool]) -> bool:
        algorithm = self._algorithm
        self._estimate = algorithm.fraction
        with algorithm.interception():
            while not (algorithm.finished or pause() or self._must_stop()):
                algorithm.run_next(self.harness, self.coverage)
                self.progress()
        return algorithm.finished

    def _must_stop(self) -> bool:
        settings, tally = self.settings, self.tally
        if self.coverage.cut_off and not (settings.runs or settings.seconds):
            self._step_budget = min(self._step_budget, tally.steps + _STEPS_AFTER_A_CUT_OFF)
        return (
            (bool(tally.failures) and not settings.keep_going)
            or tally.runs >= (settings.runs or inf)
            or tally.steps + _STEPS_TO_CANCEL_A_TASK * self.coverage.stranded >= self._step_budget
            or real_seconds() >= self.deadline
        )

    def _check_isolation(self, claimed_complete: bool) -> None:
        """Unreduced schedules find shallow bugs early, and expose a false claim of isolation."""
        known = len(self.tally.failures)
        sampled = self._sample(Sampler(self.harness, random_seed=RANDOM_SEED))
        if claimed_complete and len(self.tally.failures) > known:
            self.notes.append(_NOT_ISOLATED + " Only sampling found this failure.")
        self._sampled = sampled.runs
        self.coverage.unseen = sampled.outcomes.keys() - self.tally.outcomes.keys()

    def _sample(self, sampler: Sampler) -> Tally:
        began, sampled = real_seconds(), Tally()
        if self.coverage.cut_off:
            return sampled
        while sampled.runs < _SAMPLED_RUNS and (
            sampled.runs < _FEWEST_SAMPLED_RUNS or sampled.steps < _SAMPLED_STEPS
        ):
            if real_seconds() >= self.deadline:
                self._sampling_cut_short = sampled.runs < _FEWEST_SAMPLED_RUNS
                break
            run = sampler.run(sampled.runs)
            sampled.count(run)
            ending = run.ending
            assert ending is not None
            if ending.kind in ("livelock", "abandoned"):
                self.coverage.cut_off += 1
                break
            if ending.failed and ending.signature not in self.tally.failures:
                self.tally.count(run)
                if not self.settings.keep_going:
                    break
            self.progress()
        self.seconds_apart += real_seconds() - began
        return sampled

    def _check_that_all_outcomes_were_seen(self) -> None:
        if self.coverage.unseen and not self.tally.failures:
            outcome = printable(shorten(min(self.coverage.unseen), 200))
            raise Refused(
                f"{_NOT_ISOLATED} A sampled schedule returned {outcome}, which the reduced search "
                "never saw. Declare what they share with hocket.reads and hocket.writes, "
                "or prove without --isolated."
            )

    def _gaps(self, finished: bool) -> list[str]:
        coverage, gaps = self.coverage, []
        if coverage.cut_off:
            gaps.append(
                f"{count(coverage.cut_off, 'run')} cut off at {self.settings.max_steps:,} steps: "
                "raise --max-steps, unless a task polls, which makes the schedules endless."
            )
        elif not finished:
            gaps.append("Stopped at the budget.")
        elif self._sampling_cut_short:
            gaps.append("Time ran out while sampling to check what the proof assumes.")
        elif coverage.bounded:
            gaps.append("Stopped at the bound.")
        return gaps + [f"This is no proof, because of {text}." for text in self._assumed("gap")]

    def _assumed(self, standing: Standing) -> list[str]:
        assumptions = self.harness.control.assumes.values()
        return [assumed.text for assumed in assumptions if assumed.standing == standing]

    def covered(self) -> str:
        text = f"{count(self.tally.runs, 'run')} made"
        if self.coverage.cut_off:
            return f"{text}."
        if 0 <= self._covered_bound < inf:
            most = count(int(self._covered_bound), "departure")
            return f"{text}, covering every schedule with at most {most} from the plain one."
        if self.fraction() < 1:
            return f"{text}, roughly {self.fraction():.0%} of the search."
        return f"{text}."

    def _claim(self, reduced: bool) -> str:
        faults = f", with --faults {','.join(self.settings.faults)}" if self.settings.faults else ""
        if not reduced:
            schedules = self.tally.runs - self.tally.repeats
            return f"Every schedule was covered{faults}: {schedules:,} in all."
        return (
            f"Every behaviour was covered{faults}, assuming that the program is isolated: "
            "its tasks affect each other only through Trio's primitives and declared keys. "
            f"{count(self._sampled, 'unreduced run')} agreed."
        )

    def fraction(self) -> float:
        return self._estimate()


_NOT_ISOLATED = "The program is not isolated: its tasks share state that they do not declare."
