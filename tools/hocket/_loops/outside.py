"""Code that belongs to a run but would come before or after its loop, such as a plain fixture.

It sees the run's time, chance and threads. It may start an event loop of its own, which needs the
real world, so from then on it is no part of the run.
"""

import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from hocket._engine import Function, Patches, active

T = TypeVar("T")


class _Outside(threading.local):
    now = False


_outside = _Outside()


def call(function: Callable[[], T]) -> T:
    run, hooks = active.run, sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, None)
    nested, _outside.now = _outside.now, True
    try:
        return function()
    finally:
        active.run, _outside.now = run, nested
        sys.set_asyncgen_hooks(*hooks)


def install(patches: Patches) -> None:
    if trio := sys.modules.get("trio._core._run"):
        patches.wrap(trio, "setup_runner", _leaving_the_run)
    if asyncio := sys.modules.get("asyncio"):
        patches.wrap(asyncio.BaseEventLoop, "__init__", _leaving_the_run)
        patches.wrap(asyncio.BaseEventLoop, "_run_once", _leaving_the_run)


def _leaving_the_run(original: Function) -> Function:
    def start_loop(*args: Any, **kwargs: Any) -> Any:
        if _outside.now:
            active.run = None
        return original(*args, **kwargs)

    return start_loop
