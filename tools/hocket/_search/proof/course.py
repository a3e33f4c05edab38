"""Decides which algorithm a proof runs next. It is all that a stopped proof needs to go on.

Each search begins without merging, which is quickest on a small program and finds shallow bugs
first. Merging takes over once there is reason to think that schedules meet in the same states.
"""

from math import inf

import attrs

from hocket._data.model import Findings
from hocket._search.proof.algorithm import Algorithm, Split
from hocket._search.proof.contention import Contention
from hocket._search.proof.coverage import Coverage
from hocket._search.proof.dpor import Dpor
from hocket._search.proof.exhaustive import Exhaustive
from hocket._search.proof.merging import Merging

_FIRST_BOUNDS = (1, 2, 3)
_RUNS_BEFORE_MERGING, _REDUCED_RUNS_BEFORE_MERGING = 100, 30
_RUNS_FOR_EACH_OUTCOME = 3
_MOVES_TO_SHOW_ITS_WORTH, _FEWEST_MERGES = 2_000, 0.04  # The second is for each run.
_MOST_OVERRUN = 4  # Of the guess at the cost without merging, which may be far too low.
_SHORTEST_TURN = 100_000  # In the steps of `Coverage.cost`.


@attrs.define
class Course:
    coverage: Coverage
    reduced: bool
    limit: float  # On departures.
    stateless: Dpor | Exhaustive | None
    split: Split[Algorithm] | None = None  # Of `stateless`, once workers have a share of it.
    merging: Merging | None = None
    may_merge: bool = True
    no_merging: str = ""  # What stopped it.
    covered_bound: float = -1
    finished_by: Algorithm | None = None
    merging_runs: int = 0
    races: Findings | None = None  # Those that were known as it began, if there are threads.
    _merging_cost: int = 0
    _counted: tuple[int, int] = 0, 0
    _turn_ends: float = 0
    _current: Algorithm | None = None

    @classmethod
    def new(cls, coverage: Coverage, reduced: bool, bound: int | None) -> "Course":
        limit = inf if bound is None else bound
        first = Dpor() if reduced else _shallowest(limit)
        return cls(coverage, reduced, limit, first, may_merge=bound is None)

    @classmethod
    def among_threads(
        cls, coverage: Coverage, isolated: bool, bound: int | None, by_races: bool
    ) -> "Course":
        course = cls.new(coverage, isolated, bound)
        course.races = races = coverage.races
        course.may_merge, course.no_merging = False, "the program uses threads"
        if by_races and not (isolated or races.are_partial):
            course.stateless = Dpor(racing=races.pairs)
        return course

    @property
    def is_by_races(self) -> bool:
        return isinstance(self.stateless, Dpor) and self.stateless.racing is not None

    @property
    def is_outdated(self) -> bool:
        """Whether a run has shown threads, or a race between them, that it did not reckon with."""
        known, found = self.races, self.coverage.races
        if known is None or known.are_partial:
            return known is None and self.coverage.has_threads
        is_new = self.is_by_races and found.pairs != known.pairs
        return is_new or found.sites != known.sites or found.are_partial

    @property
    def merged(self) -> bool:
        return self.finished_by is not None and self.finished_by is self.merging

    @property
    def states(self) -> int:
        """Of the search that has got further."""
        rests = len(self.stateless.rests) if isinstance(self.stateless, Dpor) else 0
        is_merging = self.merging is not None and self.finished_by in (None, self.merging)
        return (
            self.merging.states
            if self.merging and is_merging
            else rests * bool(self.coverage.cut_with)
        )

    def current(self) -> Algorithm:
        """The algorithm whose turn it is. Ask again after each run, or each round of jobs."""
        runs, cost = self.coverage.tally.runs, self.coverage.cost
        if self.merging is not None and self._current is self.merging:
            self.merging_runs += runs - self._counted[0]
            self._merging_cost += cost - self._counted[1]
        self._counted = runs, cost
        if isinstance(self.stateless, Dpor) and self.stateless.reduces and self.races is None:
            self._compare_rests(self.stateless)
        if self.merging is None:
            self._consider_merging()
        else:
            self._review(self.merging)
        if self.merging is None or self.stateless is None:
            self._current = self.merging or self.stateless
        elif not self.reduced:
            self._current = self.stateless if self._is_quicker_without_merging() else self.merging
        elif cost >= self._turn_ends:
            self._take_turns(self.merging)
        assert self._current is not None
        return self._current

    def conclude(self, algorithm: Algorithm) -> None:
        """It has no run left to make."""
        if isinstance(algorithm, Exhaustive):
            self.covered_bound = algorithm.bound
            if self.coverage.bounded and algorithm.bound < self.limit:
                bound = min(
                    self.limit, *(it for it in (*_FIRST_BOUNDS, inf) if it > algorithm.bound)
                )
                self.stateless, self.split = Exhaustive(bound, algorithm.bound), None
                self.coverage.bounded = False
                return
        elif algorithm is self.merging:
            self.coverage.bounded = False
        self.finished_by = algorithm

    def merge_from_the_start(self) -> None:
        self.merging, self.stateless = Merging(Contention() if self.reduced else None), None

    def give_up_merging(self, reason: str) -> None:
        self.merging = self.finished_by = None
        self.may_merge, self.no_merging = False, reason
        self.stateless = self.stateless or _shallowest(self.limit)

    def _compare_rests(self, search: Dpor) -> None:
        coverage = self.coverage
        if any(it != coverage.details for it in coverage.cut_with):  # They may have differed.
            self.stateless, self.split = Dpor(details=frozenset(coverage.details)), None
            self._turn_ends = 0
            coverage.cut_with.clear()
        elif search.details is None and coverage.tally.runs >= _REDUCED_RUNS_BEFORE_MERGING:
            search.details = frozenset(coverage.details)

    def _consider_merging(self) -> None:
        coverage, tally = self.coverage, self.coverage.tally
        if not self.may_merge:
            return
        if coverage.hidden:
            self.give_up_merging(coverage.hidden)
        elif coverage.cut_off:
            self._merge_alone()
        elif not self.reduced and tally.runs >= _RUNS_BEFORE_MERGING:
            self.merging = Merging()
        elif coverage.uses_network:  # Its rules count from the start of a run.
            return
        elif self.reduced and tally.runs >= max(
            _REDUCED_RUNS_BEFORE_MERGING, _RUNS_FOR_EACH_OUTCOME * len(tally.outcomes)
        ):
            self.merging = Merging(Contention())

    def _merge_alone(self) -> None:
        """Some run does not end, so only a search that sees its states recur can."""
        self.merging, self.stateless, self.split, self.reduced = Merging(), None, None, False
        self.coverage.cut_off = self.coverage.stranded = 0

    def _review(self, merging: Merging) -> None:
        graph = merging.graph
        # Not for each move, as the first runs of a deep program make many before they can merge.
        has_merged = graph.merges >= _FEWEST_MERGES * self.merging_runs
        is_fruitless = graph.tried >= _MOVES_TO_SHOW_ITS_WORTH and not has_merged
        if self.reduced and (merging.has_cycles or self.coverage.cut_off):
            self._merge_alone()
        elif merging.reduces and self.coverage.uses_network:
            self.merging = None
            if self.stateless is None:
                self._merge_alone()
        elif merging.has_cycles or self.coverage.cut_off:
            self.stateless = self.split = None
        elif self.stateless and is_fruitless:
            self.give_up_merging(merging.obstacle)

    def _is_quicker_without_merging(self) -> bool:
        """Large states may take longer to compare than a few schedules to run."""
        coverage, tally = self.coverage, self.coverage.tally
        guess = coverage.most_schedules * tally.steps // max(1, tally.runs)
        spent = coverage.cost - self._merging_cost
        return self._merging_cost > guess > spent // _MOST_OVERRUN

    def _take_turns(self, merging: Merging) -> None:
        """Either may be far quicker than the other. Merging is, if many steps are private."""
        share = 25 if merging.private_steps * 8 > merging.steps or self.coverage.has_groups else 1
        cost = self.coverage.cost
        turn = max(_SHORTEST_TURN, cost // 2)
        is_mergings = self._current is not merging
        self._current = merging if is_mergings else self.stateless
        self._turn_ends = cost + (turn if is_mergings else turn // share)


def _shallowest(limit: float) -> Exhaustive:
    return Exhaustive(min(limit, _FIRST_BOUNDS[0]))
