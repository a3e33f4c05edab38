"""Lets AnyIO's primitives be told as Trio's are.

Its locks, events and scopes wrap Trio's, so they only need their own names back. Its memory streams
are built from events, which say nothing of the values, so their methods are wrapped as well.
"""

import sys
from types import FrameType
from typing import Any

from trio.lowlevel import Task

from hocket._cpython.frames import variables_in
from hocket._loops.anyio import is_anyios


def wrapped_in(frame: FrameType) -> Any:
    return wrapped_by(variables_in(frame).get("self"))


def wrapped_by(primitive: object) -> Any:
    """Trio's own primitive."""
    return getattr(primitive, f"_{type(primitive).__name__}__original", None)


def task_waiting_for(event: object) -> Task | None:
    return next(iter(getattr(wrapped_by(event), "_tasks", ())), None)


def task_function(task: Task) -> str | None:
    """What a task group was asked to run, if the task has the name that AnyIO made from that."""
    frame = getattr(task.coro, "cr_frame", None)
    if frame is None or not is_anyios(frame):
        return None
    parts = task.name.split(".")
    for length in range(len(parts) - 1, 0, -1):
        if ".".join(parts[:length]) in sys.modules:
            return ".".join(parts[length:])
    return task.name if "<locals>" in parts else None
