"""Budgets of rare events: the network's faults, TCP's splits, and a program's own faults.

Each opportunity is a choice in the schedule, so a fault stays where it struck while the run around
it shrinks, and a proof tries every one. A sampler tosses no coin at each, which would spend the
budget on the first few: it picks its moments in advance (`strategies/faults.py`).

What is left of a budget is no key of a proof's reduction. Any step can take the ordinary option, so
the order of two steps matters only through what their faults do.
"""

from functools import lru_cache
from math import inf

from hocket._data.text import describe
from hocket._engine import Kinds, Opportunity, Part, Run

MOST_BUDGET = 1_000
CANCEL = "cancel"  # A caller gives up, at any checkpoint of a `hocket.cancellable` block.
PART = Part(CANCEL)

_opportunity = lru_cache(maxsize=1_000)(Opportunity)  # Finding one is quicker than making it.


class FaultBudget:
    def __init__(
        self,
        name: str,
        most: float,
        provable: float = inf,
        *,
        in_set_up: bool = False,
        horizon: int = 0,
    ) -> None:
        self.name = name
        self.most = most
        self.provable = provable  # A proof covers so many in a run, and only samples more.
        self.spent = 0
        self._horizon = horizon
        self._in_set_up = in_set_up  # Whether it strikes outside `hocket.explored()` too.

    def draw(self, run: Run, kinds: Kinds, options: int, proved: int | None = None) -> int:
        """Returns 0 if nothing happens. `options` counts that too, and a proof tries `proved`."""
        if self.spent >= self.most or (run.marker.outside and not self._in_set_up):
            options = 1  # Still recorded, so that later choices keep their numbers in shrinking.
        proved = min(proved or options, options)
        if self.spent >= self.provable:
            proved = 1 if self.provable or not self.most else 0
        index = run.deviate(
            _opportunity(self.name, self.most, kinds, options, proved, self._horizon)
        )
        self.spent += index > 0
        return index


def budget_problem(budget: object, what: str = "budget") -> str:
    if type(budget) is int and 0 <= budget <= MOST_BUDGET:
        return ""
    return f"{what} must be a whole number from 0 to {MOST_BUDGET:,}, not {describe(budget, 60)}"
