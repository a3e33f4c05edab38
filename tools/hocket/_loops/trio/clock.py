"""Trio's clock and its heap of deadlines, on the run's virtual time."""

import sys
from collections.abc import Iterator
from functools import partial
from math import inf, nextafter
from typing import Any

import trio
from trio._core._mock_clock import MockClock
from trio._core._run import GLOBAL_RUN_CONTEXT, CancelReason

from hocket._data.text import describe
from hocket._engine import TICK, Function, Patches, Task, Timer, Timers, active

_SLEEP = trio.sleep_until.__code__
_POLL = vars(trio.CancelScope)["cancel_called"].fget.__code__
_SHARE_OF_A_LONG_POLL = 1e-4
_SCOPES = (
    "trio._core._run",
    "contextlib",
    "hocket._engine.interception",
)  # Their frames lie between.


class _Deadline(Timer):
    __slots__ = ("scope",)
    scope: trio.CancelScope

    def fire(self) -> None:
        context = GLOBAL_RUN_CONTEXT.__dict__
        task = context.pop("task", None)  # Trio expires deadlines outside any task.
        try:
            self.scope._cancel(CancelReason(source="deadline"))
        finally:
            if task is not None:
                context["task"] = task

    def only_sleeps(self) -> bool:
        status = self.scope._cancel_status
        if status is None or status._children or len(status._tasks) != 1:
            return False
        (task,) = status._tasks
        return any(frame.f_code is _SLEEP for frame, _ in task.iter_await_frames())


class Clock(trio.abc.Clock):
    adopted: trio.abc.Clock | None = None

    def __init__(self, timers: Timers) -> None:
        self._timers, self.jump = timers, timers.jump
        self._deadlines: dict[trio.CancelScope, _Deadline] = {}

    def start_clock(self) -> None:
        """It needs no starting."""

    def current_time(self) -> float:
        return self._timers.now

    def deadline_to_sleep_time(self, deadline: float) -> float:
        return deadline - self._timers.now

    def add(self, deadline: float, scope: trio.CancelScope) -> None:
        timer = self._deadlines[scope] = _Deadline()
        timer.scope = scope
        frame: Any = sys._getframe(2)
        while frame.f_globals.get("__name__") in _SCOPES:
            frame = frame.f_back
        self._timers.add(deadline, timer, is_a_timeout=frame.f_code is not _SLEEP)

    def remove(self, deadline: float, scope: trio.CancelScope) -> None:
        if (timer := self._deadlines.pop(scope, None)) is not None:
            self._timers.remove(timer)

    def around(self, task: Task) -> Iterator[Timer]:
        """The deadlines of its scopes, inside out."""
        status: Any = task._cancel_status
        while status is not None:
            if status._scope in self._deadlines:
                yield self._deadlines[status._scope]
            status = status._parent

    def adopt(self, clock: trio.abc.Clock) -> None:
        """Has a test's MockClock read and move this run's time."""
        run = self._timers.run
        if not isinstance(clock, MockClock):
            run.refuse(f"its clock is {describe(clock, 80)}, and only a MockClock can be driven")
        self.adopted = clock
        self._timers.mock(
            clock.current_time(), lambda: clock.autojump_threshold == inf and not clock.rate
        )
        for method in (self.current_time, self.jump):
            setattr(clock, method.__name__, method)
            run.defer(partial(vars(clock).pop, method.__name__, None))


def install(patches: Patches) -> None:
    patches.replace(trio._core._run, "current_time", _current_time)
    patches.wrap(trio._timeouts, "sleep_until", _moving_the_clock)


def _current_time() -> float:
    """For Trio's scopes, whose look at the time is none of the program's."""
    try:
        clock = GLOBAL_RUN_CONTEXT.runner.clock
    except AttributeError:
        raise RuntimeError("must be called from async context") from None
    if (
        sys._getframe(1).f_code is _POLL
        and (run := active.run)
        and run.timers.is_watched_in_a_loop()
    ):
        run.timers.jump(max(TICK, run.timers.elapsed * _SHARE_OF_A_LONG_POLL))
    return clock.current_time()


def _moving_the_clock(sleep_until: Function) -> Function:
    """`trio.sleep` adds its seconds to the time, and rounding may lose them all."""

    def sleep(deadline: float) -> Any:
        run = active.run
        if run is not None and not run.timers.exact and deadline == run.timers.now:
            deadline = nextafter(deadline, inf)
        return sleep_until(deadline)

    return sleep
