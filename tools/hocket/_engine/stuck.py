"""Decides when a step has gone on for too long."""

import sys

from hocket._data.clock import real_seconds
from hocket._data.errors import Refused
from hocket._data.schedule import Recording
from hocket._data.text import describe
from hocket._engine.loop import Loop
from hocket._engine.places import frames_of_thread, user_line
from hocket._engine.run_state import RunState

_SECONDS_WHEN_SUSPECT = 0.5
_SECONDS_FOR_AN_IMPORT = 60
_DEBUGGERS = ("bdb", "pdb", "pydevd", "_pydevd", "debugpy")


class OutOfTime(Exception):
    """The search's time ran out in the middle of a run."""


class Stuck(Refused):
    """A step did not end. `recording` leads up to it."""

    recording: Recording
    racing = False  # It was spinning, in a run with threads.
    held_up = False  # It was blocked, in a run that switches between lines.
    early = False  # The search's time ran out before the step's own.


def is_being_debugged() -> bool:
    tracer = sys.gettrace()
    return str(getattr(tracer, "__module__", type(tracer).__module__)).startswith(_DEBUGGERS)


def must_interrupt(run: RunState, loop: Loop, seconds: float) -> bool:
    watchdog = run.control.watchdog
    late = real_seconds() > watchdog.deadline
    if seconds < _SECONDS_WHEN_SUSPECT:
        if late and not seconds and run.ending is None:
            run.control.stop(OutOfTime())
        return False
    frames = frames_of_thread(watchdog.stepping)
    modules = [frame.f_globals.get("__name__", "") for frame, _ in frames]
    if any(module.startswith(_DEBUGGERS) for module in modules):
        return False
    if run.control.stopped is not None or run.control.refusal is not None:
        return True
    limit = watchdog.step_seconds
    if any(module.endswith("importlib._bootstrap") for module in modules):
        limit = max(limit, _SECONDS_FOR_AN_IMPORT)
    # Such as SQLite's lock, held by a thread that was switched out between two lines.
    held_up = run.switches_lines and not watchdog.spinning
    held_up &= "lines" not in run.control.faults and not run.control.model.lines
    if not (seconds >= limit or held_up or late or run.steps == watchdog.suspect_step):
        return False
    if run.ending is None:  # Or else the run is being torn down, and has its verdict.
        line, strand = user_line(frames), run.strands.current
        name = loop.name_of(strand.task) if strand.task else getattr(strand, "label", strand.kind)
        stuck = run.control.refusal = Stuck(
            f"{describe(name, 200, str)} is stuck{f' at {line.short}' if line else ''}: step "
            f"{run.steps:,} blocked or spun for {seconds:.1f} s without reaching a checkpoint. "
            "If it is only slow, raise --step-seconds (step_seconds in Python)."
        )
        stuck.racing = watchdog.spinning and any(
            it.threaded for it in list(run.strands.named.values())
        )
        stuck.held_up = held_up
        run.strands.abandon()
        stuck.recording, stuck.early = run.recording, seconds < limit
    return True
