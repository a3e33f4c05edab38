"""Tells a failure of the program from a sign that it is beyond Hocket's control."""

import os
from typing import TYPE_CHECKING

from hocket.engine.places import awaiting, leaves
from hocket.errors import Refused
from hocket.text import describe

if TYPE_CHECKING:
    from hocket.engine.run import Run

ASYNCIO = "it uses asyncio, and Hocket runs only Trio programs (AnyIO on Trio too)"


def refuse_a_doubtful_failure(run: "Run") -> None:
    """Some failures only show that the program depends on what Hocket does not control."""
    ending = run.ending
    if ending is None or not ending.failed:
        return
    if isinstance(ending.error, Refused):  # The program rejects its own parameters.
        raise ending.error
    if ending.error is not None and any(map(_raised_by_asyncio, leaves(ending.error))):
        run.control.refuse(ASYNCIO)
    if ending.kind == "livelock":
        note_live_threads(run)
    if run.awaited_thread is not None:
        run.control.refuse(f"it waits for a thread of its own ({run.awaited_thread})")


def note_live_threads(run: "Run") -> None:
    for thread in run.threads:
        if thread.is_alive():
            run.awaited_thread = f"threading.Thread {describe(thread.name)}"


def refuse_a_wait_for_signals(run: "Run") -> None:
    """Every task is blocked, but the outside world could still wake one."""
    frames = (frame for task in run.runner.tasks for frame, _ in awaiting(task))
    if run.ending is None and any(f.f_globals.get("__name__") == "trio._signals" for f in frames):
        run.control.refuse("it waits for a real signal (trio.open_signal_receiver)")


def _raised_by_asyncio(error: BaseException) -> bool:
    traceback = error.__traceback__
    while traceback is not None and traceback.tb_next is not None:
        traceback = traceback.tb_next
    file = traceback.tb_frame.f_code.co_filename if traceback else ""
    in_asyncio = os.path.basename(os.path.dirname(file)) == "asyncio"
    return isinstance(error, RuntimeError) and (in_asyncio or "running event loop" in str(error))
