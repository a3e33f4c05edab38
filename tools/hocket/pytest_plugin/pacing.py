"""A search that ends with its share of the suite's budget, or once it shows nothing new."""

from collections.abc import Callable

from hocket._data.clock import real_seconds
from hocket._engine import Run
from hocket._execute.harness import Harness
from hocket._search.exploring import Exploration
from hocket._search.result import Verdict
from hocket._search.search import OnProgress
from hocket.pytest_plugin.budget import Share

_FEWEST_RUNS_WITH_NOTHING_NEW = 50
_MOST_REMEMBERED = 100_000


class Paced(Exploration):
    """Unlike `seconds`, a share cuts no run short."""

    def __init__(
        self,
        share: Share,
        tell: Callable[[int, float, bool], None],
        seconds: float,
        harness: Harness,
        on_progress: OnProgress | None,
    ) -> None:
        super().__init__(harness, on_progress)
        self._share, self._until = share, self.started + seconds
        self._tell = tell
        self._schedules: set[int] = set()
        self._last_news = 0

    def sampled(self, run: Run) -> None:
        schedule = hash(tuple(run.strands.schedule))
        # A new stream of random numbers is as good as a new schedule.
        if schedule not in self._schedules or "chance" in self.harness.control.assumes:
            self._last_news = self.tally.runs
            if len(self._schedules) < _MOST_REMEMBERED:
                self._schedules.add(schedule)

    @property
    def _is_stale(self) -> bool:
        patience = max(self._last_news, _FEWEST_RUNS_WITH_NOTHING_NEW)
        return self.tally.runs - self._last_news >= patience

    def is_spent(self) -> bool:
        is_late = self.tally.runs >= self._share.fewest_runs and real_seconds() >= self._until
        return is_late or self._is_stale

    def search(self) -> Verdict:
        verdict = super().search()
        runs, is_open = self.tally.runs, not (self.tally.failures or self.every_schedule)
        wants_more = is_open and not self._is_stale and self.is_spent()
        self._tell(runs, real_seconds() - self.started, wants_more)
        if is_open and self._is_stale:
            self.notes.append(f"The last {runs - self._last_news:,} showed no new schedule.")
        elif wants_more:
            self.notes.append("It used its share of the suite's budget.")
        return verdict
