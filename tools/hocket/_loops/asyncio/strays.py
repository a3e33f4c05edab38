"""Exceptions that asyncio would only log: one that leaves a callback, or that nobody retrieves."""

import asyncio
import gc
import weakref
from collections.abc import Mapping
from typing import Any

from hocket._engine import Ending, only_cancelled
from hocket._state.contents import ADDRESS


def failure_in(context: Mapping[str, Any], is_closing: bool) -> Ending | None:
    """Given what the loop's exception handler is."""
    if not isinstance(error := context.get("exception"), BaseException):
        return None
    # A stream's own callback trips over its handler's cancellation, until Python 3.12.
    module = str(getattr(getattr(context.get("handle"), "_callback", None), "__module__", ""))
    is_the_programs = "handle" in context and not module.startswith("asyncio.")
    if only_cancelled(error) and (is_closing or not is_the_programs):
        return None
    how = ADDRESS.sub("", str(context.get("message") or "unhandled")).partition("\n")[0]
    if how.endswith("was never retrieved"):
        how = "nobody retrieves it"
    elif "handle" in context:
        how = "in a callback"
    ending = Ending.raised(error)
    ending.message += f" ({how[:100]})"
    return ending


class Unretrieved(list["weakref.ref[asyncio.Future[Any]]"]):
    """The futures that have failed. One is reported when it is freed, which a cycle puts off."""

    def futures(self) -> list[Any]:
        alive: list[Any] = [reference() for reference in self]
        alive = [future for future in alive if future is not None and future._log_traceback]
        self[:] = map(weakref.ref, alive)
        return alive

    def report(self) -> None:
        """Once the loop is closed. A stream's finalizer may still retrieve some."""
        if self.futures():
            gc.collect(0)  # The collector is off during a run, so all of its objects are young.
        for task in self.futures():
            if isinstance(task, asyncio.Task):
                task.__del__()
