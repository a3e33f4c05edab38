"""Lets AnyIO's primitives be told as Trio's are.

Its locks, events and scopes wrap Trio's, so they only need their own names back. Its memory streams
are built from events, which say nothing of the values, so their methods are wrapped as well.
"""

import sys
from collections.abc import Iterable
from types import FrameType
from typing import Any

from trio.lowlevel import Task

from hocket._cpython.frames import variables_in
from hocket._engine import whose

SEND_STREAM, RECEIVE_STREAM = "MemoryObjectSendStream", "MemoryObjectReceiveStream"
_NOUNS = {
    "Lock": "lock",
    "Semaphore": "semaphore",
    "CapacityLimiter": "limiter",
    "Condition": "condition",
    "Event": "event",
    "CancelScope": "scope",
    "TaskHandle": "task",
    SEND_STREAM: "stream",
    RECEIVE_STREAM: "stream",
}


def is_anyios(frame: FrameType) -> bool:
    module: str = frame.f_globals.get("__name__", "")
    return module.startswith("anyio.")


def noun_of(primitive: object) -> str | None:
    kind = type(primitive)
    is_anyios = kind.__module__.partition(".")[0] == "anyio"
    return _NOUNS.get(kind.__name__.removesuffix("Adapter")) if is_anyios else None


def method_called(frames: Iterable[tuple[FrameType, int]]) -> tuple[Any, str] | None:
    """The object and method of AnyIO's through which the program came to these frames."""
    found = None
    for frame, _ in frames:
        if is_anyios(frame):
            is_method = frame.f_code.co_varnames[:1] == ("self",)
            if is_method and (it := variables_in(frame).get("self")) is not None:
                found = it, frame.f_code.co_name
        elif not whose(frame.f_globals).runs_tasks:
            break
    return found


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
