"""Says what a blocked task waits for, and who holds it."""

import inspect
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import tee
from types import FrameType, MemberDescriptorType

import trio
from trio.lowlevel import Task

from hocket._core import (
    Frames,
    Line,
    Parked,
    Strand,
    awaiting,
    current_frames,
    user_frame,
    user_line,
)
from hocket._data.story import A_THREAD, CHILDREN, REPLY, Event, EventKind
from hocket._observe import anyio_on_trio
from hocket._observe.routes import Routes
from hocket._world.network.endpoint import Endpoint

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
_HELD = ("lock `", "semaphore `", "limiter `", "condition `")
_A_MESSAGE = "a message on "
_PREFIXES = {
    **dict.fromkeys(["MemorySendChannel", anyio_on_trio.SEND_STREAM], "room in "),
    **dict.fromkeys(["MemoryReceiveChannel", anyio_on_trio.RECEIVE_STREAM], _A_MESSAGE),
}
_FUNCTIONS = {
    "sleep_until": "its sleep to end",
    "sleep_forever": "cancellation",
    "to_thread_run_sync": A_THREAD,
    "wait_all_tasks_blocked": "all other tasks to block",
    "checkpoint": "its cancellation",
}
_BUILT_ON_LOCKS = ("threading", "queue", "concurrent.futures._base")
_SETTING = {("acquire", method) for method in ("set", "set_result", "set_exception")}
_MOST_SCANNED = 200
_MOST_HOLDERS = 20  # Every waiter lists them.


class Waiting:
    def __init__(self, routes: Routes) -> None:
        self._routes = routes
        self._taken_at: dict[int, Line | None] = {}
        self._locks: dict[
            int, tuple[object, str]
        ] = {}  # Each is kept, so that its id stays its own.
        self._namesakes: Counter[str] = Counter()
        self.semaphore_holders: dict[trio.Semaphore, list[Task]] = {}

    def name(
        self, frames: Iterable[tuple[FrameType, int]], primitive: object, noun: str = ""
    ) -> str:
        """A lock keeps its first name, since one task's `source` may be another's `target`."""
        if known := self._locks.get(id(primitive)):
            return known[1]
        name = _name_in(frames, primitive, noun)
        if name.startswith(_HELD):
            self._namesakes[name] += 1
            name += f" #{self._namesakes[name]}" * (self._namesakes[name] > 1)
            self._locks[id(primitive)] = primitive, name
        return name

    def describe(self, task: Task) -> tuple[str, list[Task]]:
        frames = awaiting(task)
        if (called := anyio_on_trio.method_called(frames)) and anyio_on_trio.noun_of(called[0]):
            return self._describe(frames, called[0], _beneath_anyio(frames))
        for frame, _ in _trio_frames(frames):
            awaited = frame.f_locals.get("self") if frame.f_code.co_argcount else None
            if isinstance(awaited, Endpoint):
                return awaited.awaited_by(task), []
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

    def describe_parked(self, parked: Parked) -> tuple[str, Strand | None]:
        if isinstance(parked.what, str):
            return parked.what, parked.holder()
        frames = parked.frames()
        if any(frame.f_code.co_name == "_send_message_to_trio" for frame, _ in frames):
            return "Trio's answer", None
        taken = self._taken_at.get(id(parked.what))
        what = self._named(frames, _as_used(frames, parked.what)[0])
        return what + (f" (taken at {taken.short})" if taken else ""), parked.holder()

    def use_of(self, kind: EventKind, lock: object) -> Event | None:
        """What the program did, given that a thread's lock was taken or released for it."""
        frames = list(current_frames())
        primitive, method = _as_used(frames, lock)
        if primitive is lock:
            self._taken_at[id(lock)] = user_line(frames)
            return Event(kind, self._named(frames, lock))
        return Event("set", self._named(frames, primitive)) if (kind, method) in _SETTING else None

    def _named(self, frames: Frames, primitive: object) -> str:
        noun = type(primitive).__name__.lower().replace("simple", "").replace("rlock", "lock")
        return self.name(frames, primitive, noun)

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


def _beneath_anyio(frames: Frames) -> object:
    innermost = next(frame for frame, _ in frames if anyio_on_trio.is_anyios(frame))
    return anyio_on_trio.wrapped_by(anyio_on_trio.own_object(innermost))


def _as_used(frames: Frames, primitive: object) -> tuple[object, str]:
    """The event, queue or the like that is built on `primitive`, and the method that was called."""
    method = ""
    for frame, _ in frames:
        module, code = frame.f_globals.get("__name__", ""), frame.f_code
        if module.startswith("hocket."):
            continue
        if module not in _BUILT_ON_LOCKS or code.co_name in ("run", "_worker"):
            break
        if code.co_varnames[:1] == ("self",):
            primitive, method = frame.f_locals["self"], code.co_name
    return primitive, method


def _trio_frames(frames: list[tuple[FrameType, int]]) -> Iterator[tuple[FrameType, int]]:
    for frame, line in frames:
        if not frame.f_globals.get("__name__", "").startswith(
            ("trio.", "anyio.", "hocket._core.", "hocket._world.")
        ):
            return
        yield frame, line


def _name_in(frames: Iterable[tuple[FrameType, int]], primitive: object, noun: str = "") -> str:
    """Such as "lock `self.lock`": the primitive's kind, and its name in the user's code."""
    frames, again = tee(frames)
    found = user_frame(frames)
    name = found and _variable_holding(found[0], primitive)
    if not (name or noun):  # It may be a library's.
        innermost = next((entry for entry in again if user_frame([entry])), None)
        name = innermost and _variable_holding(innermost[0], primitive)
    noun = noun or anyio_on_trio.noun_of(primitive) or _NOUNS[type(primitive)]
    return f"{noun} `{name}`" if name else f"{'an' if noun[0] == 'e' else 'a'} {noun}"


def _variable_holding(frame: FrameType, wanted: object) -> str | None:
    local = frame.f_locals
    code, known = frame.f_code, frame.f_globals
    variables = {name: known[name] for name in code.co_names if name in known} | dict(local)
    if type(local) is dict and local is not frame.f_globals:
        local.clear()  # Before Python 3.13 this is a copy, which would keep its values alive.
    used = (*code.co_varnames, *code.co_freevars, *code.co_cellvars)
    names = [name for name in (*used, *frame.f_code.co_names) if name in variables]
    for name in names:
        if variables[name] is wanted:
            return name
    for name in names:
        for suffix, part in _parts(variables[name], frame.f_code.co_names):
            if part is wanted:
                return name + suffix
    return None


def _parts(value: object, attributes: tuple[str, ...]) -> Iterator[tuple[str, object]]:
    if type(value) in (list, tuple, dict):
        assert isinstance(value, list | tuple | dict)
        items = value.items() if isinstance(value, dict) else enumerate(value)
        for _, (key, item) in zip(range(_MOST_SCANNED), items, strict=False):
            if type(key) in (int, str):
                yield f"[{key!r}]", item
        return
    for attribute in attributes:
        part = inspect.getattr_static(value, attribute, None)  # Runs none of the user's code.
        if isinstance(part, MemberDescriptorType) and not isinstance(value, type):
            part = getattr(value, attribute, None)
        yield f".{attribute}", part
