"""Runs a program on asyncio's own loop, and only watches. It is for a throwaway fork."""

import asyncio
import gc
import selectors
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from hocket._engine import Ending, PlainSetting, Program, wants_a_core
from hocket._loops.asyncio.strays import failure_in


class _Selector(selectors.DefaultSelector):
    skipped = 0.0

    def __init__(self, setting: PlainSetting) -> None:
        super().__init__()
        self._setting = setting

    def select(self, timeout: float | None = None) -> Any:
        setting = self._setting
        if timeout is None:
            while not (events := super().select(setting.patience)):
                if not wants_a_core():
                    setting.end(Ending("deadlock"))
            return events
        if not setting.skips_idle_time:
            return super().select(timeout)
        if not (events := super().select(0)):
            self.skipped += timeout
        return events


class _Loop(asyncio.SelectorEventLoop):
    is_closing = False
    after_each_step: Callable[[], object] | None = None

    def __init__(self, setting: PlainSetting) -> None:
        self._setting, self._waits = setting, _Selector(setting)
        super().__init__(self._waits)

    def time(self) -> float:
        return time.monotonic() + self._waits.skipped

    def default_exception_handler(self, context: dict[str, Any]) -> None:
        if (failure := failure_in(context, self.is_closing)) is not None:
            self._setting.end(failure)
        super().default_exception_handler(context)


def run_plainly(
    program: Program, arguments: Sequence[object], setting: PlainSetting, name: str = ""
) -> object:
    main: Any = program
    try:
        with asyncio.Runner(loop_factory=partial(_Loop, setting)) as runner:
            loop: Any = runner.get_loop()
            asyncio.set_event_loop(loop)
            try:
                return runner.run(main())
            finally:
                loop.is_closing = True
    finally:
        gc.collect(1)  # So that what nobody has retrieved is reported.


def after_each_plain_step(action: Callable[[], object]) -> None:
    loop = asyncio._get_running_loop()
    if not isinstance(loop, _Loop):
        return
    loop.after_each_step = action
    if asyncio.Handle._run is _RUN:
        asyncio.Handle._run = _run_and_look  # type: ignore[method-assign,assignment]


_RUN = asyncio.Handle._run


def _run_and_look(handle: Any) -> None:
    _RUN(handle)
    if action := getattr(handle._loop, "after_each_step", None):
        action()
