"""Switches of thread in plain code, the program's or a library's, where the interpreter has them.

Every run has them at the sites of the data races that the search has found. Sampling watches only
its first runs for those, so one run in 16 has them anywhere, and in a loop now and then.
`--faults lines` adds one before each of the user's lines, in proofs too.
"""

from collections import Counter
from collections.abc import Callable
from functools import partial
from math import inf
from types import FrameType
from typing import Any
from zlib import crc32

from hocket._cpython.bytecode import stores_after_calls, switch_points
from hocket._cpython.frames import forget_copied_variables, getframe
from hocket._engine import Part, Run, active, frames_of_step, is_users, offer_switch, whose
from hocket._world.blocks import Blocks, function_in

_SHARE_OF_RUNS = 16
_ALWAYS_AT_FIRST, _ALWAYS_AT_A_RACE, _LONGEST_GAP = 4, 64, 1_024  # Visits to one line.
_MOST_IN_LIBRARIES = 1_000
# A library has hundreds of points, and with all of them no thread gets far ahead of another.
_SPACINGS_IN_LIBRARIES = (1, 7, 13, 23, 37)
_END = "threading.py:Thread.run:0"  # The site between a thread's last line and its end.
PART = Part("lines")


class _Switcher:
    def __init__(self, run: Run, anywhere: bool) -> None:
        model = run.control.model
        self._run, self._anywhere, self._races = run, anywhere, frozenset(model.races)
        self._visits: Counter[tuple[object, ...]] = Counter()
        self._every = PART.fault in run.control.faults
        self._is_old = model.version < 3
        spacing = _SPACINGS_IN_LIBRARIES[
            run.random_seed // _SHARE_OF_RUNS % len(_SPACINGS_IN_LIBRARIES)
        ]
        self._spacing = 1 if self._every or model.lines else spacing
        self._left_in_libraries = inf if self._every else _MOST_IN_LIBRARIES

    def reached(self, frame: FrameType, site: str) -> None:
        if site in self._races:
            if _is_spaced(self._visit(site), _ALWAYS_AT_A_RACE):
                self._offer(frame, None)
        elif self._anywhere and (self._left_in_libraries > 0 or is_users(frame)):
            self._offer(frame, partial(self._is_due, frame))

    def on_call(self, frame: FrameType, event: str, _: object) -> Any:
        """For `--faults lines`, and for traces before version 4."""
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
            self._offer(frame, partial(self._is_due, frame))
        return self._at_every_line

    def _where_python_can(self, frame: FrameType, event: str, _: object) -> Any:
        within = switch_points(frame.f_code).get(frame.f_lasti)
        if within is not None and event == ("opcode" if within else "line"):
            self._offer(frame, partial(self._is_due, frame))
        return self._where_python_can

    def _offer(self, frame: FrameType, is_due: Callable[[], bool] | None) -> None:
        if active.run is self._run:
            steps = self._run.steps
            offer_switch(self._run, is_due, is_ruled=True)
            if steps != self._run.steps:
                self._left_in_libraries -= bool(is_due) and not is_users(frame)
                forget_copied_variables(frame)  # Other threads may have made it stale.

    def _visit(self, *place: object) -> int:
        key = self._run.strands.current, *place
        visits = self._visits[key] = self._visits.get(key, 0) + 1
        return visits

    def _is_due(self, frame: FrameType) -> bool:
        if self._spacing > 1 and not is_users(frame):
            passed = f"{self._run.strands.current.path} {self._visit()}"
            if crc32(passed.encode(), self._run.random_seed) % self._spacing:
                return False
        return _is_spaced(self._visit(frame.f_code, frame.f_lasti), _ALWAYS_AT_FIRST) or self._every


def _is_spaced(visits: int, always: int) -> bool:
    return visits <= always or visits.bit_count() == 1 or visits % _LONGEST_GAP == 0


def switch_between_lines(run: Run) -> None:
    """Called when a run starts its first thread."""
    model, every = run.control.model, PART.fault in run.control.faults
    may_switch = every or not (model.no_lines or model.original)
    if model.no_lines and not every:
        run.assume(
            "threads", "they switch only where they synchronise, as one blocked another in C"
        )
    anywhere = may_switch and not every and (model.lines or run.random_seed % _SHARE_OF_RUNS == 1)
    sites = model.races if may_switch else ()
    run.switches_lines = bool(every or anywhere or sites)
    if not (run.switches_lines or run.races):
        return
    switcher = _Switcher(run, anywhere)
    if model.version >= 4 and (anywhere or sites or run.races):
        functions = None if anywhere else frozenset(map(function_in, sites))
        run.tracer.add(Blocks(run, functions, switcher.reached).on_call)
    if every or (anywhere and model.version < 4):
        run.tracer.add(switcher.on_call)
    follow_the_starter(run)


def follow_the_starter(run: Run) -> None:
    run.tracer.follow(*reversed([*frames_of_step(getframe())]))


def before_the_end(run: Run) -> None:
    if run.races is not None:
        actor = run.races.actor(active.thread)
        actor.site, actor.step = _END, run.steps
    if _END in run.control.model.races:
        offer_switch(run, is_ruled=True)
