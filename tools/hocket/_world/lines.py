"""Switches of thread in plain code, the program's or a library's, where the interpreter has them.

Tracing is slow and makes many steps, so by default one sampled run in 16 has them, and in a loop
only now and then. `--faults lines` adds one before each of the user's lines, in proofs too.
"""

from collections import Counter
from functools import partial
from math import inf
from types import FrameType
from typing import Any
from zlib import crc32

from hocket._cpython.bytecode import stores_after_calls, switch_points
from hocket._cpython.frames import getframe
from hocket._engine import Part, Run, active, frames_of_step, is_users, offer_switch, whose

_SHARE_OF_RUNS = 16
_ALWAYS_AT_FIRST, _LONGEST_GAP = 4, 1_024  # Visits to one line.
_MOST_IN_LIBRARIES = 1_000
# A library has hundreds of points, and with all of them no thread gets far ahead of another.
_SPACINGS_IN_LIBRARIES = (1, 7, 13, 23, 37)
PART = Part("lines")


class _Switcher:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._visits: Counter[tuple[object, ...]] = Counter()
        self._every = PART.fault in run.control.faults
        self._is_old = run.control.model.version < 3
        spacing = _SPACINGS_IN_LIBRARIES[
            run.random_seed // _SHARE_OF_RUNS % len(_SPACINGS_IN_LIBRARIES)
        ]
        self._spacing = 1 if self._every or run.control.model.lines else spacing
        self._left_in_libraries = inf if self._every else _MOST_IN_LIBRARIES

    def on_call(self, frame: FrameType, event: str, _: object) -> Any:
        code, is_own = frame.f_code, is_users(frame)
        if is_own and (self._every or self._is_old):
            listener, within = self._at_every_line, bool(stores_after_calls(code))
        elif is_own or self._follows_the_library(frame):
            listener, within = self._where_python_can, any(switch_points(code).values())
        else:
            return None
        frame.f_trace = listener  # From Python 3.13, the next line has no effect without it.
        frame.f_trace_opcodes = within
        return listener

    def _follows_the_library(self, frame: FrameType) -> bool:
        is_installed = whose(frame.f_globals).owner == "library"
        is_generated = frame.f_code.co_filename.startswith("<")
        return is_installed and self._left_in_libraries > 0 and not (self._is_old or is_generated)

    def _at_every_line(self, frame: FrameType, event: str, _: object) -> Any:
        within = event == "opcode" and frame.f_lasti in stores_after_calls(frame.f_code)
        if within or event == "line":
            self._offer(frame)
        return self._at_every_line

    def _where_python_can(self, frame: FrameType, event: str, _: object) -> Any:
        within = switch_points(frame.f_code).get(frame.f_lasti)
        if within is not None and event == ("opcode" if within else "line"):
            self._offer(frame)
        return self._where_python_can

    def _offer(self, frame: FrameType) -> None:
        if active.run is self._run:
            steps, code = self._run.steps, frame.f_code
            offer_switch(self._run, partial(self._is_due, frame))
            if steps != self._run.steps:
                self._left_in_libraries -= not is_users(frame)
                if code.co_freevars or code.co_cellvars:
                    # Before Python 3.13, a stale copy of the shared variables may be written back.
                    frame.f_locals  # noqa: B018

    def _is_due(self, frame: FrameType) -> bool:
        strand = self._run.strands.current
        if self._spacing > 1 and not is_users(frame):
            passed = self._visits[strand,] = self._visits[strand,] + 1
            if crc32(f"{strand.path} {passed}".encode(), self._run.random_seed) % self._spacing:
                return False
        line = strand, frame.f_code, frame.f_lasti
        visits = self._visits[line] = self._visits[line] + 1
        spaced = visits.bit_count() == 1 or visits % _LONGEST_GAP == 0
        return self._every or visits <= _ALWAYS_AT_FIRST or spaced


def switch_between_lines(run: Run) -> None:
    """Called when a run starts its first thread."""
    model = run.control.model
    if PART.fault in run.control.faults:
        run.assume("threads", "they do not switch in the standard library, or all through a line")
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
