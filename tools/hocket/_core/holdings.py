"""All that Trio and the step loop hold for a run between two steps, for whoever compares states.

A new field of `Run`, `ControlledRunner` or `Timers` that steers later steps must be listed here.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from trio._channel import MemoryChannelState
from trio._core._parking_lot import GLOBAL_PARKING_LOT_BREAKER
from trio._core._run import CancelReason

from hocket._core.control import Control
from hocket._core.generators import Generators
from hocket._core.observer import Observer
from hocket._core.part import Part
from hocket._core.patches import Patches
from hocket._core.runner import ControlledRunner
from hocket._core.scheduling import Strands
from hocket._core.strand import Strand
from hocket._core.timers import Timers

if TYPE_CHECKING:
    from hocket._core.run import Run

__all__ = ["ONE_IN_A_RUN", "CancelReason", "MemoryChannelState", "holdings", "time_of"]

ONE_IN_A_RUN = (ControlledRunner, Timers, Strands, Generators, Control, Observer, Part, Patches)


def holdings(run: "Run", order: Callable[[Strand], Any]) -> list[object]:
    """Tasks count by their order, not their paths, which grow as a loop starts more of them."""
    runner, timers, made = run.runner, run.timers, vars(run.runner)
    tasks = [strand.task for strand in sorted(runner.tasks.values(), key=order)]
    scopes = {scope for when, _, _, scope in timers._heap if when == scope._registered_deadline}
    return [
        len(tasks),
        *tasks,
        *map(GLOBAL_PARKING_LOT_BREAKER.get, tasks),
        *(made.get(name) or None for name in ("entry_queue", "system_nursery", "_chores")),
        *(runner._locals, runner.idlers, runner._shut_down, runner.main_task_outcome),
        run.instrumented and runner.instruments,
        *(scopes, timers.tied or None, vars(timers).get("_overtakers") or None),
        run.generators.begun and run.generators.unfinished(),
        *(run.watches, run.marker.owner, run.marker.depth, run.afterwards),
    ]


def time_of(run: "Run") -> list[object]:
    timers = run.timers
    has_been_read = run.control.model.ticking and timers._last_reading == timers.now
    return [timers.now, timers.waited, timers.rounded_moves, timers._leap, has_been_read]
