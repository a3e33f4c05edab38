"""Code that belongs to a run but would come before or after `trio.run`, such as a plain fixture.

It sees the run's time, chance and threads, and no Trio. It may start an event loop of its own,
which needs the real world, so from then on it is no part of the run.
"""

import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import sniffio
from trio._core import _run as trio_run

from hocket._engine import Function, Patches, active

T = TypeVar("T")


class _Outside(threading.local):
    now = False


_outside = _Outside()


def outside_trio(function: Callable[[], T]) -> T:
    context = trio_run.GLOBAL_RUN_CONTEXT.__dict__
    inside = dict(context)
    run, library, hooks = active.run, sniffio.thread_local.name, sys.get_asyncgen_hooks()
    context.clear()
    sniffio.thread_local.name = None
    sys.set_asyncgen_hooks(None, None)
    nested, _outside.now = _outside.now, True
    try:
        return function()
    finally:
        active.run, sniffio.thread_local.name, _outside.now = run, library, nested
        sys.set_asyncgen_hooks(*hooks)
        context.update(inside)


def install(patches: Patches) -> None:
    patches.wrap(trio_run, "setup_runner", _leaving_the_run)
    if asyncio := sys.modules.get("asyncio"):
        patches.wrap(asyncio.BaseEventLoop, "__init__", _leaving_the_run)
        patches.wrap(asyncio.BaseEventLoop, "run_forever", _leaving_the_run)


def _leaving_the_run(original: Function) -> Function:
    def start_loop(*args: Any, **kwargs: Any) -> Any:
        if _outside.now:
            active.run = None
        return original(*args, **kwargs)

    return start_loop
