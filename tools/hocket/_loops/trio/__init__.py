"""Runs a program on Trio's real tasks and primitives, in place of Trio's own loop."""

import trio

from hocket._engine import Cancellation, Origin, declare_origin
from hocket._loops.trio.loop import TrioLoop
from hocket._loops.trio.shapes import SHAPES
from hocket._state.shapes import declare_shapes

LOOP = TrioLoop

Cancellation.register(trio.Cancelled)
declare_origin("trio sniffio", Origin("loop", hidden=True))
declare_origin("outcome", Origin("support", hidden=True))
declare_origin("pytest_trio", Origin("tool", hidden=True))
# These only watch a run, as `hocket._observe` does.
declare_origin(
    " ".join(f"{__name__}.{name}" for name in ("probes", "routes", "waiting", "shapes")),
    Origin("hocket", hidden=True, atomic=True),
)
declare_shapes(SHAPES)
