"""Switches of thread between two plain lines of the user's code.

Tracing is slow and makes many steps, so by default one sampled run in 16 has them, and in
a loop only now and then. `--faults lines` puts one before every line, in proofs too.
"""

import dis
import sys
from collections import Counter
from functools import lru_cache, partial
from types import CodeType, FrameType
from typing import Any

from hocket._core import Part, Run, Threads, active, current_frames, is_users

_SHARED_STORES = ("STORE_ATTR", "STORE_SUBSCR", "STORE_GLOBAL", "STORE_DEREF")
_SHARE_OF_RUNS = 16
_ALWAYS_AT_FIRST, _LONGEST_GAP = 4, 1_024  # Visits to one line.


class Lines(Part):
    fault = "lines"
    tracer: "_Tracer | None" = None


class _Tracer:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._visits: Counter[tuple[object, ...]] = Counter()
        self._every = PART.fault in run.control.faults

    def on_call(self, frame: FrameType, event: str, _: object) -> Any:
        if not is_users(frame):
            return None
        frame.f_trace = self.on_line  # From Python 3.13, the next line has no effect without it.
        frame.f_trace_opcodes = bool(_stores_after_calls(frame.f_code))
        return self.on_line

    def on_line(self, frame: FrameType, event: str, _: object) -> Any:
        within = event == "opcode" and frame.f_lasti in _stores_after_calls(frame.f_code)
        if (
            (within or event == "line")
            and active.run is self._run
            and self._run.threads is not None
        ):
            steps, code = self._run.steps, frame.f_code
            self._run.threads.switch(partial(self._is_due, frame))
            if steps != self._run.steps and (code.co_freevars or code.co_cellvars):
                # Before Python 3.13, a stale copy of the shared variables may be written back.
                frame.f_locals  # noqa: B018
        return self.on_line

    def _is_due(self, frame: FrameType) -> bool:
        line = self._run.strands.current, frame.f_code, frame.f_lasti
        visits = self._visits[line] = self._visits[line] + 1
        spaced = visits.bit_count() == 1 or visits % _LONGEST_GAP == 0
        return self._every or visits <= _ALWAYS_AT_FIRST or spaced


@lru_cache(maxsize=1_000)
def _stores_after_calls(code: CodeType) -> frozenset[int]:
    """As in `total += read()`, where the call may let another thread in before the store."""
    offsets, called_in = set(), None
    for instruction in dis.get_instructions(code):
        line = instruction.positions and instruction.positions.lineno
        if instruction.opname.startswith("CALL"):
            called_in = line
        elif instruction.opname in _SHARED_STORES and line == called_in:
            offsets.add(instruction.offset)
    return frozenset(offsets)


def trace_trios_thread(run: Run) -> None:
    """Called when a run starts its first thread."""
    model = run.control.model
    if PART.fault in run.control.faults:
        run.assume("threads", "they do not switch between a library's lines, or all through a line")
    elif model.no_lines:
        run.assume(
            "threads", "they switch only where they synchronise, as one blocked another in C"
        )
        return
    else:
        text = "they switch where they synchronise; switches between plain lines are only sampled"
        run.assume("threads", f"{text}, unless --faults lines", "sampled")
        if model.original or not (model.lines or run.random_seed % _SHARE_OF_RUNS == 1):
            return
    Threads.of(run).tracing = True
    tracer = PART.tracer = _Tracer(run)
    run.defer(partial(_stop, sys.gettrace()))
    # Python 3.12 traces opcodes only if some frame asked for them before tracing began.
    sys._getframe().f_trace_opcodes = True
    sys.settrace(on_call := _both(tracer.on_call, run.observer and run.observer.tracer))
    for frame, _ in current_frames():
        frame.f_trace = on_call(frame, "call", None)


def trace_this_thread() -> None:
    observer = active.run and active.run.observer
    if on_call := _both(PART.tracer and PART.tracer.on_call, observer and observer.tracer):
        sys.settrace(on_call)


def _both(first: Any, second: Any) -> Any:
    """A thread has only one trace function, and an observer may need it too."""

    def trace(frame: FrameType, event: str, argument: object) -> Any:
        frame.f_trace = _both(first(frame, event, argument), second(frame, event, argument))
        return frame.f_trace

    return trace if first and second else first or second


def _stop(before: Any) -> None:
    PART.tracer = None
    sys.settrace(before)


PART = Lines()
