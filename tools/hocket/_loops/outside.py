"""Code that belongs to a run but would come before or after its loop, such as a plain fixture.

It sees the run's time, chance and threads. It may start an event loop of its own, which needs the
real world, so from then on it is no part of the run.
"""

import sys
import threading
from collections.abc import Callable
from functools import partial
from inspect import isawaitable
from typing import Any, TypeVar

from hocket._engine import Function, Patches, active

T = TypeVar("T")
IS_PLAIN = "__hocket_plain__"  # An attribute of an async function that only calls `as_a_task`.


class _Outside(threading.local):
    now = False
    is_the_target = False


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


async def as_a_task(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A plain function is the one task of a loop that it cannot see. Its threads are explored."""
    call = partial(function, *args, **kwargs)
    _outside.is_the_target = True
    if active.run is not None:
        active.run.is_plain = True
    try:
        result = call() if active.run is None else active.run.loop.outside(call)
    finally:
        _outside.is_the_target = False
    return await result if isawaitable(result) else result


def install(patches: Patches) -> None:
    if trio := sys.modules.get("trio._core._run"):
        patches.wrap(trio, "setup_runner", _leaving_the_run)
    if asyncio := sys.modules.get("asyncio"):
        patches.wrap(asyncio.BaseEventLoop, "__init__", _leaving_the_run)
        patches.wrap(asyncio.BaseEventLoop, "_run_once", _leaving_the_run)


def _leaving_the_run(original: Function) -> Function:
    def start_loop(*args: Any, **kwargs: Any) -> Any:
        if _outside.is_the_target and active.run is not None:
            active.run.refuse("a plain function starts an event loop. Name the async function")
        if _outside.now:
            active.run = None
        return original(*args, **kwargs)

    return start_loop
