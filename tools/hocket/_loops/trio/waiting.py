"""Says what a blocked task waits for, and who holds it."""

from collections.abc import Iterable, Iterator
from types import FrameType

import trio
from trio.lowlevel import Task

from hocket._data.story import A_THREAD, CHILDREN, REPLY
from hocket._engine import Frames, whose
from hocket._loops import anyio
from hocket._loops.trio import anyio_on_trio
from hocket._loops.trio.routes import ChannelUses
from hocket._loops.trio.sockets import wait_on
from hocket._observe.primitives import Primitives

_NOUNS: dict[type, str] = {
    trio.Lock: "lock",
    trio.StrictFIFOLock: "lock",
    trio.Semaphore: "semaphore",
    trio.CapacityLimiter: "limiter",
    trio.Condition: "condition",
    trio.Event: "event",
    trio.MemorySendChannel: "channel",
    trio.MemoryReceiveChannel: "channel",
    trio.CancelScope: "scope",
}
_A_MESSAGE = "a message on "
_PREFIXES = {
    **dict.fromkeys(["MemorySendChannel", anyio.SEND_STREAM], "room in "),
    **dict.fromkeys(["MemoryReceiveChannel", anyio.RECEIVE_STREAM], _A_MESSAGE),
}
_FUNCTIONS = {
    "sleep_until": "its sleep to end",
    "sleep_forever": "cancellation",
    "to_thread_run_sync": A_THREAD,
    "wait_all_tasks_blocked": "all other tasks to block",
    "checkpoint": "its cancellation",
}
_MOST_HOLDERS = 20  # Every waiter lists them.


class Waiting:
    def __init__(self, routes: ChannelUses, primitives: Primitives) -> None:
        self._routes, self._primitives = routes, primitives
        self.semaphore_holders: dict[trio.Semaphore, list[Task]] = {}

    def name(self, frames: Iterable[tuple[FrameType, int]], primitive: object) -> str:
        noun = anyio.noun_of(primitive) or _NOUNS[type(primitive)]
        return self._primitives.name(frames, primitive, noun)

    def describe(self, task: Task) -> tuple[str, list[Task]]:
        frames = awaiting(task)
        if (called := anyio.method_called(frames)) and anyio.noun_of(called[0]):
            innermost = next(frame for frame, _ in frames if anyio.is_anyios(frame))
            return self._describe(frames, called[0], anyio_on_trio.wrapped_in(innermost))
        for frame, _ in _trio_frames(frames):
            awaited = frame.f_locals.get("self") if frame.f_code.co_argcount else None
            if frame.f_code is wait_on.__code__:
                return frame.f_locals["endpoint"].awaited(frame.f_locals["writing"]), []
            if isinstance(awaited, trio.Nursery):
                return CHILDREN, list(awaited.child_tasks)
            if type(awaited) in _NOUNS:
                return self._describe(frames, awaited, awaited)
        functions = {frame.f_code.co_name for frame, _ in _trio_frames(frames)}
        known = (text for function, text in _FUNCTIONS.items() if function in functions)
        return next(known, "another task to wake it"), []

    def _describe(self, frames: Frames, awaited: object, trios: object) -> tuple[str, list[Task]]:
        prefix = _PREFIXES.get(type(awaited).__name__, "")
        if prefix == _A_MESSAGE:
            answerer = self._routes.answerer(awaited)
            if answerer is not None and answerer.task is not None:
                return REPLY, [answerer.task]
        return prefix + self.name(frames, awaited), self._holders(trios)

    def _holders(self, awaited: object) -> list[Task]:
        if isinstance(awaited, trio.Lock | trio.StrictFIFOLock):
            return [awaited._owner] if awaited._owner else []
        if isinstance(awaited, trio.CapacityLimiter):
            if len(awaited._borrowers) > _MOST_HOLDERS:
                return []  # They are in no order, so some of them would differ between runs.
            return [borrower for borrower in awaited._borrowers if isinstance(borrower, Task)]
        if isinstance(awaited, trio.Semaphore):
            return self.semaphore_holders.get(awaited, [])[:_MOST_HOLDERS]
        return []


def awaiting(task: Task) -> Frames:
    """The frames of a suspended task, inside out."""
    return list(task.iter_await_frames())[::-1]


def _trio_frames(frames: list[tuple[FrameType, int]]) -> Iterator[tuple[FrameType, int]]:
    for frame, line in frames:
        if not (whose(frame.f_globals).runs_tasks or anyio.is_anyios(frame)):
            return
        yield frame, line
