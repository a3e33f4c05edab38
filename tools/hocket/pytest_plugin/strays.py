"""Exceptions that nothing catches: those that end a thread, and those raised in finalizers.

pytest warns of each, and a project may make that an error. Left to itself, it would report one for
every run, even those that Hocket cut short, with no trace and perhaps against a later test.
"""

import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import pytest

from hocket._boundary import Service, Shown
from hocket._data.text import describe
from hocket._engine import Ending, Patches, active, uncontrolled

# No module has it, and Python's own hook takes nothing else.
_UnraisableHookArgs: Any = next(
    it for it in tuple.__subclasses__() if "UnraisableHook" in it.__name__
)


@contextmanager
def holding_strays() -> Iterator[None]:
    """If the block passes, pytest hears of one exception of each type. If not, of none."""
    held: dict[object, Callable[[], object]] = {}
    hooks: list[Callable[[Any], object]] = [sys.unraisablehook, threading.excepthook]

    def keep(in_a_thread: bool, error: BaseException, where: str, text: str | None) -> None:
        start = type(error), error, error.__traceback__
        if in_a_thread:
            stray: Any = threading.ExceptHookArgs((*start, threading.Thread(name=where)))
        else:
            stray = _UnraisableHookArgs((*start, text, Shown(where)))
        held.setdefault((in_a_thread, type(error)), partial(hooks[in_a_thread], stray))

    tell, told = Service(keep), set[object]()

    def hold(in_a_thread: bool, stray: Any) -> None:
        run, key = active.run, (in_a_thread, stray.exc_type)
        if key not in told and (run is None or run.ending is None or run.ending.kind == "returned"):
            told.add(key)
            with uncontrolled():
                where = getattr(stray.thread, "name", "") if in_a_thread else describe(stray.object)
                tell(in_a_thread, stray.exc_value, where, getattr(stray, "err_msg", None))

    def end_thread(stray: Any) -> None:
        run, text = active.run, f"Exception in thread {getattr(stray.thread, 'name', '')}"
        if run and run.ending is None and stray.exc_type is not SystemExit and _is_an_error(text):
            stray.exc_value.add_note(text)
            run.end(Ending.raised(stray.exc_value))
        hold(True, stray)

    with Patches() as patches:
        patches.replace(sys, "unraisablehook", partial(hold, False))
        patches.replace(threading, "excepthook", end_thread)
        yield
    for report in held.values():
        report()


def _is_an_error(text: str) -> bool:
    with warnings.catch_warnings(record=True):
        try:
            warnings.warn(pytest.PytestUnhandledThreadExceptionWarning(text), stacklevel=1)
        except Warning:
            return True
    return False
