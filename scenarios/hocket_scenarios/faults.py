"""Store faults, stalls and crashes, as choices of the explorer."""

from collections.abc import Mapping, Sequence
from typing import Final, Literal

import attrs

import hocket
from hocket import Refused
from hocket_actors.events import Event
from hocket_actors.identity import ThreadId
from hocket_actors.stores.memory import Fault
from hocket_actors.stores.storage import Operation
from hocket_actors.worker import RETRY_PAUSES
from hocket_scenarios.defining import require

CRASH: Final = "crash"
"""The process dies just before the operation."""

POWER_CUT: Final = "power cut"
"""It dies in the operation: an append has written and not synced, and any other has been done."""

MAX_FAULTS = len(RETRY_PAUSES)
"""With more, a Worker may give up on a write, and the runtime never catches up by itself."""

Mishap = Fault | Literal["crash", "power cut"]


def _is_mishap(value: object) -> bool:
    return isinstance(value, Fault) or value in (CRASH, POWER_CUT)


@attrs.frozen
class Faults:
    """What may go wrong at which store operations."""

    at: Mapping[Operation, Sequence[Mishap]] = attrs.field()
    budget: int = attrs.field(default=1)
    """At most this many in a run."""
    horizon: int | None = attrs.field(default=12)
    """Each strikes one of the next so many operations that `at` names, or never. None is any."""

    @at.validator
    def _check_at(self, _: object, at: Mapping[object, object]) -> None:
        for operation, mishaps in at.items():
            if not isinstance(operation, Operation):
                raise Refused(f"Faults takes keys such as Operation.GRAPH_PUT, not {operation!r}.")
            if not isinstance(mishaps, list | tuple) or not all(map(_is_mishap, mishaps)):
                raise Refused(f"Faults takes lists such as [Fault.FAIL, CRASH], not {mishaps!r}.")

    @horizon.validator
    def _check_horizon(self, _: object, horizon: int | None) -> None:
        if horizon is not None:
            require(1, 10_000, horizon=horizon)

    @budget.validator
    def _check_budget(self, _: object, budget: int) -> None:
        require(0, MAX_FAULTS, faults=budget)


@attrs.frozen
class FaultInjected(Event):
    """A fault strikes an operation of a store."""

    fault: Mishap
    operation: str
    thread: ThreadId | None


class Saboteur:
    def __init__(self, faults: Faults) -> None:
        self._at = faults.at
        self._faults = hocket.Faults(faults.budget, horizon=faults.horizon)

    def strike(self, operation: Operation) -> Mishap | None:
        return self._faults.strike(self._at.get(operation, ()), f"at {operation.label}")


def declare_footprint(operation: Operation, thread: ThreadId | None) -> None:
    """Rollouts and index rows are per thread; the graph and the mail table are one key each."""
    if operation.writes:
        hocket.writes((operation.store, thread))
    else:
        hocket.reads((operation.store, thread))
    # An operation on a whole store, such as a listing, conflicts with those on any of its threads.
    if operation.store in ("rollout", "index"):
        (hocket.writes if thread is None else hocket.reads)(operation.store)
