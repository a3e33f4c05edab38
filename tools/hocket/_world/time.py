"""Time. Python's clocks follow the run's. `--faults timers` lets it pass while tasks step."""

import time
from collections.abc import Callable
from datetime import UTC, date, datetime, tzinfo
from functools import partial
from importlib import import_module
from types import FrameType
from typing import Any

from hocket._cpython.frames import getframe
from hocket._cpython.natives import is_native, redirect_class_method
from hocket._data.clock import real_seconds, real_time
from hocket._data.model import round_up
from hocket._engine import TICK, Function, Part, Patches, Run, Timers, Wrapper, active

Clock = Callable[[Run], float]

_FROM_THE_SEARCH = "each run begins at the date and time at which the search did"
_PERF_COUNTER_AHEAD = round_up(real_time.perf_counter() - real_seconds())
# The position of the argument which, left out, means the present, and what then stands for it.
_PRESENT: dict[str, tuple[int, Callable[[float], object]]] = {
    **dict.fromkeys(("gmtime", "localtime", "ctime"), (0, float)),
    "asctime": (0, real_time.localtime),
    "strftime": (1, real_time.localtime),
}


class Time(Part):
    def install(self, patches: Patches) -> None:
        for function, wrapper in _WRAPPERS:
            patches.redirect(function, wrapper)
        for method, replacement in _CLASS_METHODS:
            if is_native(method):
                patches.callback(redirect_class_method(method, replacement))


def _elapsed(run: Run) -> float:
    timers = run.timers
    is_logging = _is_logging()
    seconds = timers.now if is_logging else timers.read()
    run.control.needs_real_time |= not is_logging
    return _since_the_start(timers, seconds)


def _since_the_start(timers: Timers, seconds: float) -> float:
    """Gains a little at each rounded move, so that a coarser clock shows no sleep short either."""
    return seconds - timers.origin + timers.waited + timers.rounded_moves * 2 * TICK


def _is_logging() -> bool:
    """A log's stamps are nothing that a verdict rests on."""
    frame: FrameType | None = getframe(1)
    while frame is not None and frame.f_globals is globals():
        frame = frame.f_back
    return frame is not None and frame.f_globals.get("__name__") == "logging"


def monotonic_at(run: Run, now: float) -> float:
    """What `time.monotonic` gives at this virtual time."""
    return run.control.model.monotonic + _since_the_start(run.timers, now)


def _monotonic(run: Run) -> float:
    return run.control.model.monotonic + _elapsed(run)


def _perf_counter(run: Run) -> float:
    return _monotonic(run) + _PERF_COUNTER_AHEAD


def _wall_clock(run: Run) -> float:
    if not _is_logging():
        run.assume("date", _FROM_THE_SEARCH)
    return run.control.model.wall_clock + _elapsed(run)


def present(run: Run) -> float:
    """The wall clock, for a look that is not the program's own."""
    run.assume("date", _FROM_THE_SEARCH)
    return run.control.model.wall_clock + _since_the_start(run.timers, run.timers.now)


def _cpu_time(run: Run) -> None:
    run.assume("CPU time", "the program reads it, and Hocket does not control it", "gap")


_CLOCK_IDS: dict[int, Clock] = {
    getattr(time, f"CLOCK_{name}"): _wall_clock if name == "REALTIME" else _monotonic
    for name in ("REALTIME", "MONOTONIC", "MONOTONIC_RAW", "BOOTTIME")
    if hasattr(time, f"CLOCK_{name}")
}


def _by_id(run: Run, clock: int) -> float | None:
    return _CLOCK_IDS.get(clock, _cpu_time)(run)


def _reading(clock: Callable[..., float | None], nanoseconds: bool, original: Function) -> Function:
    def read(*args: object) -> Any:
        run = active.run
        if run is None or (seconds := clock(run, *args)) is None:
            return original(*args)
        return int(seconds) * 10**9 + round(seconds % 1 * 1e9) if nanoseconds else seconds

    return read


def _at_present(position: int, convert: Callable[[float], object], original: Function) -> Function:
    def call(*args: object) -> Any:
        if (run := active.run) is not None and args[position:] in ((), (None,)):
            args = (*args[:position], convert(_wall_clock(run)))
        return original(*args)

    return call


def _present() -> float:
    return real_time.time() if active.run is None else _wall_clock(active.run)


def _now(cls: type[datetime], zone: tzinfo | None = None) -> datetime:
    return cls.fromtimestamp(_present(), zone)


def _utcnow(cls: type[datetime]) -> datetime:
    return _now(cls, UTC).replace(tzinfo=None)


def _today(cls: type[date]) -> date:
    return cls.fromtimestamp(_present())


_CLOCKS: dict[str, Callable[..., float | None]] = {
    "time": _wall_clock,
    "monotonic": _monotonic,
    "perf_counter": _perf_counter,
    "clock_gettime": _by_id,
    "process_time": _cpu_time,
    "thread_time": _cpu_time,
}
_WRAPPERS: list[tuple[Function, Wrapper]] = [
    *(
        (getattr(time, name + unit), partial(_reading, clock, bool(unit)))
        for name, clock in _CLOCKS.items()
        for unit in ("", "_ns")
        if hasattr(time, name)
    ),
    *((getattr(time, name), partial(_at_present, *how)) for name, how in _PRESENT.items()),
]
_NATIVE = import_module("_datetime")
_CLASS_METHODS: list[tuple[object, Function]] = [
    (_NATIVE.datetime.now, _now),
    (_NATIVE.datetime.utcnow, _utcnow),
    (_NATIVE.date.today, _today),
]

PART = Time("timers")
