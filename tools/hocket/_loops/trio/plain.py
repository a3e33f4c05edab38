"""Runs a program on Trio's own loop, and only watches. Call these in a fork that is thrown away."""

import threading
from collections.abc import Callable, Sequence
from math import inf
from select import select  # A test may replace the module's.
from typing import Any

import trio
from trio._core import _run
from trio._core._mock_clock import MockClock

from hocket._engine import Ending, PlainSetting, Program, wants_a_core


def run_plainly(
    program: Program, arguments: Sequence[object], setting: PlainSetting, name: str = ""
) -> object:
    clock = next((it for it in arguments if isinstance(it, trio.abc.Clock)), None)
    if clock is None and setting.skips_idle_time:
        clock = MockClock(rate=1, autojump_threshold=0)
    instruments = [it for it in arguments if isinstance(it, trio.abc.Instrument)]
    manager: Any = vars(_run)["TheIOManager"]
    usual = manager.get_events

    def get_events(io: Any, timeout: float) -> object:
        if _is_blocked_for_good(io, setting.patience):
            setting.end(Ending("deadlock"))
        return usual(io, timeout)

    async def named() -> object:
        trio.lowlevel.current_task().name = name
        return await program()

    _run._r.seed(setting.seed)
    manager.get_events = get_events
    try:
        return trio.run(named if name else program, clock=clock, instruments=instruments)
    except trio.TrioInternalError as error:  # It wraps the crash of a system task.
        raise error.__cause__ or error from None
    finally:
        manager.get_events = usual


def _is_blocked_for_good(io: Any, patience: float) -> bool:
    runner = _run.GLOBAL_RUN_CONTEXT.runner
    if runner.runq or runner.waiting_for_idle or runner.deadlines.next_deadline() < inf:
        return False
    if runner.entry_queue.size() or threading.current_thread() is not threading.main_thread():
        return False
    while not select([io._epoll], [], [], patience)[0]:
        if not wants_a_core():
            return True
    return False


class _AfterEachStep(trio.abc.Instrument):
    def __init__(self, action: Callable[[], object]) -> None:
        self._action = action

    def after_task_step(self, task: object) -> None:
        self._action()


def after_each_plain_step(action: Callable[[], object]) -> None:
    if trio.lowlevel.in_trio_run():
        trio.lowlevel.add_instrument(_AfterEachStep(action))
