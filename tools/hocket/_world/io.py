"""Trio's subprocesses, signals and asyncio, which are refused by name."""

import os
from functools import cache
from traceback import walk_tb
from typing import Any

from hocket._core import (
    ASYNCIO,
    Function,
    Part,
    Patches,
    Run,
    Wrapper,
    active,
    awaiting,
    leaves,
    take_over,
)


class RealIO(Part):
    def install(self, patches: Patches) -> None:
        refusal = refusing("it starts a subprocess (trio.run_process)")
        take_over(patches, {"start a process": refusal})

    def failed(self, run: Run) -> None:
        assert run.ending is not None
        if run.error is not None and any(map(_raised_by_asyncio, leaves(run.error))):
            run.control.refuse(ASYNCIO)
        modules = (f.f_globals.get("__name__") for t in run.runner.tasks for f, _ in awaiting(t))
        if run.ending.kind == "deadlock" and "trio._signals" in modules:
            run.control.refuse("it waits for a real signal (trio.open_signal_receiver)")


@cache
def refusing(what: str) -> Wrapper:
    def wrapper(original: Function) -> Function:
        def refuse(*args: Any, **kwargs: Any) -> Any:
            if active.run is not None:
                active.run.refuse(what)
            return original(*args, **kwargs)

        return refuse

    return wrapper


def _raised_by_asyncio(error: BaseException) -> bool:
    last = [frame.f_code.co_filename for frame, _ in walk_tb(error.__traceback__)][-1:]
    in_asyncio = any(os.path.basename(os.path.dirname(name)) == "asyncio" for name in last)
    return isinstance(error, RuntimeError) and (in_asyncio or "running event loop" in str(error))


PART = RealIO()
