"""Switches of thread between two plain lines of the user's code.

Tracing is slow and makes many steps, so by default one sampled run in 16 has them, and in
a loop only now and then. `--faults lines` puts one before every line, in proofs too.
"""

from collections import Counter
from functools import partial
from types import FrameType
from typing import Any

from hocket._cpython.bytecode import stores_after_calls
from hocket._cpython.frames import getframe
from hocket._engine import Part, Run, active, frames_of_step, is_users, offer_switch

_SHARE_OF_RUNS = 16
_ALWAYS_AT_FIRST, _LONGEST_GAP = 4, 1_024  # Visits to one line.
PART = Part("lines")


class _Switcher:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._visits: Counter[tuple[object, ...]] = Counter()
        self._every = PART.fault in run.control.faults

    def on_call(self, frame: FrameType, event: str, _: object) -> Any:
        if not is_users(frame):
            return None
        frame.f_trace = self.on_line  # From Python 3.13, the next line has no effect without it.
        frame.f_trace_opcodes = bool(stores_after_calls(frame.f_code))
        return self.on_line

    def on_line(self, frame: FrameType, event: str, _: object) -> Any:
        within = event == "opcode" and frame.f_lasti in stores_after_calls(frame.f_code)
        if (within or event == "line") and active.run is self._run:
            steps, code = self._run.steps, frame.f_code
            offer_switch(self._run, partial(self._is_due, frame))
            if steps != self._run.steps and (code.co_freevars or code.co_cellvars):
                # Before Python 3.13, a stale copy of the shared variables may be written back.
                frame.f_locals  # noqa: B018
        return self.on_line

    def _is_due(self, frame: FrameType) -> bool:
        line = self._run.strands.current, frame.f_code, frame.f_lasti
        visits = self._visits[line] = self._visits[line] + 1
        spaced = visits.bit_count() == 1 or visits % _LONGEST_GAP == 0
        return self._every or visits <= _ALWAYS_AT_FIRST or spaced


def switch_between_lines(run: Run) -> None:
    """Called when a run starts its first thread."""
    model = run.control.model
    if PART.fault in run.control.faults:
        run.assume("threads", "they do not switch between a library's lines, or all through a line")
    elif model.no_lines:
        text = "they switch only where they synchronise, as one blocked another in C"
        run.assume("threads", text)
        return
    else:
        text = "they switch where they synchronise; switches between plain lines are only sampled"
        run.assume("threads", f"{text}, unless --faults lines", "sampled")
        if model.original or not (model.lines or run.random_seed % _SHARE_OF_RUNS == 1):
            return
    run.switches_lines = True
    run.tracer.add(_Switcher(run).on_call)
    run.tracer.follow(*frames_of_step(getframe()))
