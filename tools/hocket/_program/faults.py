"""A program's own faults, planned as the network's are."""

from collections.abc import Sequence
from enum import Enum
from typing import TypeVar
from weakref import WeakKeyDictionary

from hocket._data.errors import Refused
from hocket._data.text import describe
from hocket._engine import Run, active
from hocket._world.faults import FaultBudget, budget_problem

T = TypeVar("T")

_made: WeakKeyDictionary[Run, int] = WeakKeyDictionary()  # Each gets a plan of its own.


class Faults:
    """Up to `budget` faults in each run, at moments that the explorer picks in advance.

    With a `horizon`, each strikes within so many opportunities of the one before, or never. That
    keeps a proof small. Under plain `trio.run` none strikes.
    """

    def __init__(self, budget: int = 1, *, horizon: int | None = None) -> None:
        if problem := budget_problem(budget):
            raise Refused(f"The {problem}.")
        if horizon is not None and (type(horizon) is not int or horizon < 1):
            raise Refused(f"The horizon must be a whole number from 1 up, not {describe(horizon)}.")
        self._most, self._horizon = budget, horizon
        self._run_number = self._moment = 0
        if active.run is not None:
            self._begin(active.run)

    def _begin(self, run: Run) -> None:
        _made[run] = _made.get(run, 0) + 1
        self._run_number = run.number
        self._budget = FaultBudget(
            f"faults {_made[run]}", self._most, in_set_up=True, horizon=self._horizon or 0
        )
        self._passed = 0  # Opportunities since the last fault.
        self._aim(run)

    def __compared__(self, _: object) -> Sequence[object]:
        """What counts of it in a proof's states. The number of the run does not."""
        if not self._run_number:
            return (self._most, self._horizon)
        is_spent = self._budget.spent >= self._most
        passed = self._horizon and not is_spent and min(self._passed, self._horizon)
        return (self._most, self._horizon, self._budget.spent, passed)

    def strike(self, faults: Sequence[T], where: str = "") -> T | None:
        """An opportunity. Returns the fault that strikes here, or far more often None."""
        run = active.run
        if isinstance(faults, str):
            raise Refused(f"strike takes a list of faults, such as [{describe(faults, 60)}].")
        if run is None or not faults:
            return None
        if run.number != self._run_number:
            self._begin(run)
        if not (index := self._draw(run, faults)):
            return None
        fault = faults[index - 1]
        if run.observer is not None:
            text = describe(fault.name if isinstance(fault, Enum) else fault, 100, str)
            run.tell("fault", f"{text} strikes {where}".strip())
        return fault

    def _draw(self, run: Run, faults: Sequence[object]) -> int:
        budget = self._budget
        if self._horizon is not None:
            if budget.spent >= budget.most or self._passed >= self._horizon:
                run.tell("read name", "the horizon of faults")
                return 0
            run.tell("write name", "the horizon of faults")
        self._passed += 1
        if run.control.model.original:
            index = self._passed == self._moment and 1 + run.choose(faults, "fault")
            budget.spent += index > 0
        else:
            index = budget.draw(run, tuple((_kind(f), 1) for f in faults), len(faults) + 1)
        if index:
            self._passed = 0
            self._aim(run)
        return index

    def _aim(self, run: Run) -> None:
        """A trace of version 1 holds each moment as one choice, made beforehand."""
        if run.control.model.original and self._horizon and self._budget.spent < self._most:
            self._moment = run.choose(range(self._horizon + 1), "operations until a fault")


def _kind(fault: object) -> str:
    """Faults that carry data, such as exceptions, are of one kind if they are of one class."""
    return str(fault) if isinstance(fault, str | Enum) else type(fault).__name__
