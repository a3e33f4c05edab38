"""Gives AnyIO's primitives their own names, whichever loop they are built on."""

from collections.abc import Iterable
from types import FrameType
from typing import Any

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
