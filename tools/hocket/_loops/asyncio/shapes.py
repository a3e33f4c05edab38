"""asyncio's rows in the table of types."""

import asyncio
import gc
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from hocket._loops.asyncio.clock import Clock
from hocket._loops.asyncio.event_loop import STEP, SimulatedLoop
from hocket._loops.asyncio.ready import Callbacks, ReadyQueue
from hocket._state.classes import slots_of
from hocket._state.contents import Notes
from hocket._state.facets import fields
from hocket._state.shapes import ONE_IN_A_RUN, Shape

_OF_A_FUTURE = attrgetter(
    "_state", "_result", "_exception", "_cancel_message", "_log_traceback", "_callbacks"
)
_OF_A_TASK = attrgetter("_fut_waiter", "_must_cancel")


def _future(it: Any, _: Notes) -> Sequence[object]:
    """The collector adds what no attribute shows, such as the error that cancelled it."""
    own = getattr(it, "__dict__", None) or None, fields(slots_of(type(it))).read(it)
    held = [part for part in gc.get_referents(it) if type(part) not in (list, dict)]
    return (type(it), *own, *_OF_A_FUTURE(it), it._asyncio_future_blocking, *held)


def _task(it: Any, notes: Notes) -> Sequence[object]:
    return (it.get_name(), it.cancelling(), *_OF_A_TASK(it), *_future(it, notes))


def _held(it: object, _: Notes) -> Sequence[object]:
    return (type(it), *gc.get_referents(it))


def _timer(it: Any, _: Notes) -> Sequence[object]:
    return (type(it), it._callback, it._args, it._cancelled, it._context, it._when)


SHAPES: dict[Any, Shape] = {
    asyncio.Future: Shape("per run", read=_future, inherited=True),
    asyncio.Task: Shape("per run", read=_task, inherited=True),
    (STEP, "_asyncio.FutureIter"): Shape("per run", read=_held),
    asyncio.TimerHandle: Shape("per run", read=_timer),
    (SimulatedLoop, ReadyQueue, Callbacks, Clock): ONE_IN_A_RUN,
}
