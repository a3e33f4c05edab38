"""Exceptions that nothing catches: those that end a thread, and those raised in finalizers.

pytest warns of each, and a project may make that an error. Left to itself, it would report one for
every run, even those that Hocket cut short, with no trace and perhaps against a later test.
"""

import gc
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import pytest

from hocket._core import Ending, Patches, active


@contextmanager
def holding_strays() -> Iterator[None]:
    """If the block passes, pytest hears of one exception of each type. If not, of none."""
    held: dict[object, Callable[[], object]] = {}

    def hold(hook: Callable[[Any], object], stray: Any) -> None:
        if active.run is None or active.run.ending is None or active.run.ending.kind == "returned":
            held.setdefault((hook, stray.exc_type), partial(hook, stray))

    def end_thread(hook: Callable[[Any], object], stray: Any) -> None:
        run, text = active.run, f"Exception in thread {getattr(stray.thread, 'name', '')}"
        if run and run.ending is None and stray.exc_type is not SystemExit and _is_an_error(text):
            stray.exc_value.add_note(text)
            run.end(Ending.raised(stray.exc_value))
        hold(hook, stray)

    with Patches() as patches:
        patches.replace(sys, "unraisablehook", partial(hold, sys.unraisablehook))
        patches.replace(threading, "excepthook", partial(end_thread, threading.excepthook))
        try:
            yield
        except BaseException:
            held.clear()
            with warnings.catch_warnings(action="ignore"):
                gc.collect()  # Runs that were cut short have left things open.
            raise
    for report in held.values():
        report()


def _is_an_error(text: str) -> bool:
    with warnings.catch_warnings(record=True):
        try:
            warnings.warn(pytest.PytestUnhandledThreadExceptionWarning(text), stacklevel=1)
        except Warning:
            return True
    return False
