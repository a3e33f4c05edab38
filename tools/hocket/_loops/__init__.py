"""The event loops that Hocket can run. Each is a package here, whose `LOOP` is a `Loop`."""

import sys
from functools import cache
from importlib import import_module

from hocket._data.errors import Refused
from hocket._data.text import unknown
from hocket._engine import Loop

LOOPS = ("trio", "asyncio")


@cache
def event_loop(name: str = "trio") -> type[Loop]:
    """It is loaded by name, so that nothing else imports it."""
    if name not in LOOPS:
        raise Refused(unknown("loop", name, LOOPS))
    loop: type[Loop] = import_module(f"{__name__}.{name}").LOOP
    return loop


def running_loop() -> type[Loop]:
    """That of the calling task, outside any search."""
    trio, asyncio = sys.modules.get("trio"), sys.modules.get("asyncio")
    on_trio = not asyncio or (trio and trio.lowlevel.in_trio_task())
    return event_loop("trio" if on_trio else "asyncio")
