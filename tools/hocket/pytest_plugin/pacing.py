"""A search that says how near it is to showing nothing new, and one that ends there."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from math import inf
from typing import NamedTuple

from hocket._boundary import Boundary
from hocket._data.clock import cpu_seconds, real_seconds
from hocket._data.errors import Refused
from hocket._engine import Run
from hocket._execute.harness import Harness
from hocket._execute.sampler import Sampler
from hocket._search.exploring import Exploration
from hocket._search.result import Verdict
from hocket._search.search import OnProgress
from hocket._search.seen import Seen
from hocket.pytest_plugin.budget import Share
from hocket.pytest_plugin.summary import ENOUGH_RUNS

_FEWEST_RUNS_WITH_NOTHING_NEW = 50
_MOST_REMEMBERED = 100_000


class Depth(NamedTuple):
    unseen: float  # The share of further runs that would be new.
    files: list[str]  # Those of the program's own functions.


class Measured(Exploration):
    def __init__(
        self, tell: Callable[[Depth], None], harness: Harness, on_progress: OnProgress | None
    ) -> None:
        super().__init__(harness, on_progress)
        self._tell_depth = tell
        self._schedules: Counter[int] = Counter()
        self.last_news = 0

    def sampled(self, run: Run) -> None:
        # A new stream of random numbers is as good as a new schedule.
        chance = "chance" in self.harness.control.assumes and run.random_seed
        schedule = hash((chance, *run.strands.schedule))
        if schedule not in self._schedules:
            self.last_news = self.tally.runs
        if self.tally.runs <= _MOST_REMEMBERED:
            self._schedules[schedule] += 1

    def rehearse(self) -> None:
        if not self.harness.leftovers.reach.is_partial:
            super().rehearse()

    def _take_a_first_look(self) -> Verdict:
        """Most tests have one schedule. To learn how to undo a large library would be wasted."""
        sampler, seen = Sampler(self.harness), Seen(self.settings, self.harness.control)
        sampler.around = seen
        with suppress(Refused):
            self.tally.count(run := sampler.run(0))
            seen.add(run)
        if not (seen.everything and self.tally.outcomes) or run.marker.owner:
            self.start_again(most_objects=inf)
        self.tally.last_pass, self.every_schedule = None, True  # So that it is not repeated.
        self.notes.append("Every schedule was seen: 1 in all.")
        return "passed"

    def search(self) -> Verdict:
        is_partial = self.harness.leftovers.reach.is_partial
        verdict = self._take_a_first_look() if is_partial else super().search()
        # The share of runs whose schedule came only once (Good, Biometrika 1953).
        once = [*self._schedules.values()].count(1) / (self._schedules.total() or 1)
        files = {it.__code__.co_filename for it in self.harness.leftovers.reach.functions}
        self._tell_depth(Depth(0.0 if self.every_schedule else once, sorted(files)))
        return verdict


class Paced(Measured):
    """It ends with its share of the suite's budget. Unlike `seconds`, that cuts no run short."""

    def __init__(
        self,
        share: Share,
        tell: Callable[[int, float, bool], None],
        seconds: float,
        tell_depth: Callable[[Depth], None],
        harness: Harness,
        on_progress: OnProgress | None,
    ) -> None:
        super().__init__(tell_depth, harness, on_progress)
        self._share, self._until = share, self.started + seconds
        self._tell = tell
        # A child's CPU time began with the search.
        grace = share.grace and max(share.grace, cpu_seconds() * bool(Boundary.around))
        self._grace_until = self.started + grace * seconds / (share.seconds or inf)

    @property
    def _is_stale(self) -> bool:
        patience = max(self.last_news, _FEWEST_RUNS_WITH_NOTHING_NEW)
        return self.tally.runs - self.last_news >= patience

    def is_spent(self) -> bool:
        is_late = self.tally.runs >= self._share.fewest_runs and real_seconds() >= self._until
        is_late &= self.tally.runs >= ENOUGH_RUNS or real_seconds() >= self._grace_until
        return is_late or self._is_stale

    def search(self) -> Verdict:
        verdict = super().search()
        runs, is_open = self.tally.runs, not (self.tally.failures or self.every_schedule)
        wants_more = is_open and not self._is_stale and self.is_spent()
        self._tell(runs, real_seconds() - self.started, wants_more)
        if is_open and self._is_stale:
            self.notes.append(f"The last {runs - self.last_news:,} showed no new schedule.")
        elif wants_more:
            self.notes.append("It used its share of the suite's budget.")
        return verdict
