"""Says what a blocked task waits for, and who holds it."""

import asyncio
import gc
from collections.abc import Iterable
from types import AsyncGeneratorType, FrameType
from typing import Any

from hocket._cpython.frames import variables_in
from hocket._cpython.suspended import FRAME_OF
from hocket._data.story import A_THREAD, CHILDREN
from hocket._engine import Frames
from hocket._loops import anyio
from hocket._observe.primitives import Primitives

_NOUNS: dict[type, str] = {
    asyncio.Lock: "lock",
    asyncio.Semaphore: "semaphore",
    asyncio.Condition: "condition",
    asyncio.Event: "event",
    asyncio.Barrier: "barrier",
    asyncio.Queue: "queue",
    asyncio.Future: "future",
}
_PREFIXES = {
    **dict.fromkeys(("put", "send"), "room in "),
    **dict.fromkeys(("get", "receive"), "a message on "),
    "join": "the end of the work in ",
}
_FUNCTIONS = {
    "sleep": "its sleep to end",
    "to_thread": A_THREAD,
    "_wait_for_data": "data on its socket",
    "drain": "room to send on its socket",
    "sock_connect": "its socket to connect",
    "sock_accept": "a connection to accept",
    "sock_recv": "data on its socket",
    "serve_forever": "cancellation",
    "wait_closed": "its connections to close",
}
_AWAITED = {kind: name.replace("frame", "await") for kind, name in FRAME_OF.items()}
_AWAITED |= {kind: "gi_yieldfrom" for kind, name in FRAME_OF.items() if name == "gi_frame"}
_MOST_HOLDERS = 20


class Waiting:
    def __init__(self, primitives: Primitives) -> None:
        self._primitives = primitives
        self.holders: dict[object, list[Any]] = {}  # Of each lock and semaphore.

    def name(self, frames: Iterable[tuple[FrameType, int]], primitive: object) -> str:
        nouns = (noun for kind, noun in _NOUNS.items() if isinstance(primitive, kind))
        return self._primitives.name(frames, primitive, anyio.noun_of(primitive) or next(nouns))

    def describe(self, task: Any) -> tuple[str, list[Any]]:
        future, frames = getattr(task, "_fut_waiter", None), awaiting(task)
        if future is None or future.done():
            return "its turn", []
        if (called := anyio.method_called(frames)) and anyio.noun_of(called[0]):
            owner = getattr(called[0], "_owner_task", None)
            return _PREFIXES.get(called[1], "") + self.name(frames, called[0]), [owner]
        what, holders = "", list[Any]()
        for frame, _ in frames:  # The outermost of asyncio's own says most.
            if frame.f_globals.get("__package__") != "asyncio":
                break
            names, function = variables_in(frame), frame.f_code.co_name
            it = names.get("self")
            if isinstance(it, asyncio.TaskGroup):
                what, holders = CHILDREN, list(vars(it)["_tasks"])
            elif isinstance(it, tuple(_NOUNS)) and not isinstance(it, asyncio.Future):
                what = _PREFIXES.get(function, "") + self.name(frames, it)
                holders = self.holders.get(it, [])[:_MOST_HOLDERS]
            elif function == "_wait":
                what, holders = CHILDREN, list(names["fs"])
            elif function == "wait_for" and asyncio.isfuture(names.get("fut")):
                what, holders = CHILDREN, [names["fut"]]
            else:
                what = _FUNCTIONS.get(function, what)
        if what:
            return what, holders
        if isinstance(future, asyncio.Task) or hasattr(future, "_children"):
            return CHILDREN, getattr(future, "_children", [future])
        if any(it.__name__ == "_call_check_cancel" for it in _callbacks_of(future)):
            return A_THREAD, []
        return self.name(frames, future), []


def _callbacks_of(future: Any) -> list[Any]:
    return [callback for callback, _ in future._callbacks or () if hasattr(callback, "__name__")]


def awaiting(task: Any) -> Frames:
    """The frames of a suspended task, inside out."""
    frames: Frames = []
    inner = task.get_coro() if asyncio.isfuture(task) else None  # type: ignore[attr-defined]
    while inner is not None:
        if (kind := type(inner)) in FRAME_OF:
            if (frame := getattr(inner, FRAME_OF[kind])) is not None:
                frames.append((frame, frame.f_lineno))
            inner = getattr(inner, _AWAITED[kind])
        elif kind.__name__ in ("async_generator_asend", "async_generator_athrow"):
            inner = next(it for it in gc.get_referents(inner) if type(it) is AsyncGeneratorType)
        else:
            inner = gc.get_referents(inner)[0] if kind.__name__ == "coroutine_wrapper" else None
    return frames[::-1]
