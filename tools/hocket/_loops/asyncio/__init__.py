"""Runs a program on asyncio's real tasks, futures and transports, on a loop of Hocket's own.

asyncio runs callbacks in the order in which they were queued, and libraries rely on that. So only
the head of the queue can step. What varies is when I/O, a timer or a thread's call joins the queue.
"""

import asyncio

from hocket._engine import Cancellation, Origin, declare_origin
from hocket._loops.asyncio.loop import AsyncioLoop
from hocket._loops.asyncio.shapes import SHAPES
from hocket._state.shapes import declare_shapes

LOOP = AsyncioLoop

Cancellation.register(asyncio.CancelledError)
# It is not the loop's own code: the order of its sets shows, as in whom a TaskGroup cancels first.
declare_origin("asyncio", Origin("python", hidden=True))
declare_origin("pytest_asyncio", Origin("tool", hidden=True))
# These only watch a run, as `hocket._observe` does.
declare_origin(
    " ".join(f"{__name__}.{name}" for name in ("probes", "waiting", "shapes")),
    Origin("hocket", hidden=True, atomic=True),
)
declare_shapes(SHAPES)
