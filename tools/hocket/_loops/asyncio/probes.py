"""Turns what tasks do with asyncio's primitives into the events of a story."""

import asyncio
import re
import weakref
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any, ClassVar

import attrs

from hocket._data.story import CALLBACKS, Event, EventKind
from hocket._data.text import describe
from hocket._engine import Done, Frames, Handler, Operation, Strand, current_frames, whose
from hocket._loops.asyncio.clock import END_OF_A_SLEEP
from hocket._loops.asyncio.waiting import Waiting
from hocket._observe.narrator import Narrator

_HELD = (asyncio.Lock, asyncio.Semaphore)
OPERATIONS = [
    Operation("send", (asyncio.Queue,), "put_nowait"),
    Operation("receive", (asyncio.Queue,), "get_nowait"),
    Operation("await message", (asyncio.Queue,), "get", "await"),
    Operation("acquire", _HELD, "acquire", "await"),
    Operation("release", _HELD, "release"),
    Operation("set event", (asyncio.Event,), "set"),
    Operation("set future", (asyncio.Future,), "set_result"),
    Operation("ask to cancel", (asyncio.Task,), "cancel"),
]
_DEFAULT_NAME = re.compile(r"Task-\d+")


def title_of(strand: Strand) -> str:
    function = strand.function.rpartition("<locals>.")[2]
    if strand.function == CALLBACKS or strand.task is None:
        return function
    name = str(strand.task.get_name())
    return function if _DEFAULT_NAME.fullmatch(name) else name.rpartition("<locals>.")[2]


@attrs.define
class _QueueUse:
    number: int
    items: list[tuple[int, int]] = attrs.Factory(list)  # The id and number of each message.
    reader: str | None = None


class AsyncioProbes:
    title_of = staticmethod(title_of)

    def __init__(self, narrator: Narrator) -> None:
        self._narrator, self.run, self.report = narrator, narrator.run, narrator.report
        self._waiting = Waiting(narrator.primitives)
        self.wait_of = self._waiting.describe
        self._queues = weakref.WeakKeyDictionary[object, _QueueUse]()
        self._numbers = count(1)

    def wait_of_a_thread(self, frames: Frames) -> str:
        return ""  # It waits for a future of `concurrent.futures`, which is told as any other.

    def _use_of(self, queue: object) -> _QueueUse:
        if queue not in self._queues:
            self._queues[queue] = _QueueUse(next(self._numbers))
        return self._queues[queue]

    def _send(self, queue: object, item: object) -> Done:
        def done(_: object, error: object) -> None:
            if error is None:
                use, number = self._use_of(queue), next(self._narrator.message_numbers)
                use.items.append((id(item), number))
                text = describe(item)
                self.report(Event("send", text, message=number, to=use.reader, channel=use.number))

        return done

    def _await_message(self, queue: object) -> None:
        self._use_of(queue).reader = self.run.strands.current.path

    def _receive(self, queue: object) -> Done:
        self._await_message(queue)

        def done(item: object, error: object) -> None:
            if error is None:
                use = self._use_of(queue)
                index = next((i for i, it in enumerate(use.items) if it[0] == id(item)), None)
                number = None if index is None else use.items.pop(index)[1]
                self.report(Event("receive", describe(item), message=number, channel=use.number))

        return done

    def _act(self, primitive: object, *_: object, kind: EventKind) -> Done | None:
        if kind == "set" and _is_within_asyncio():
            return None
        return partial(self._acted, kind, primitive)

    def _acted(self, kind: EventKind, primitive: object, _: object, error: object) -> None:
        if error is not None or self.run.observer is not self._narrator:
            return
        if kind != "set":
            task, holders = self.run.strands.current.task, self._waiting.holders
            held = holders.setdefault(primitive, [])
            if kind == "acquire":
                held.append(task)
            elif held:
                held.remove(task if task in held else held[0])
        self.report(Event(kind, self._waiting.name(current_frames(), primitive)))

    def _cancel(self, task: Any, *_: object, **__: object) -> None:
        if (strand := self.run.strands.tasks.get(task)) is not None:
            self.report(Event("cancel", self._narrator.name_of(strand)))

    def _callback(self, handle: Any) -> None:
        function = handle._callback
        while isinstance(function, partial):
            function = function.func
        with suppress(Exception):
            name = getattr(function, "__qualname__", None) or type(function).__qualname__
            if function is END_OF_A_SLEEP and isinstance(handle, asyncio.TimerHandle):
                name = "the end of a sleep"
            self.report(Event("call", describe(name.replace(".<locals>", ""), 60, str)))

    handlers: ClassVar[Mapping[str, Handler]] = {
        "send": _send,
        "receive": _receive,
        "await message": _await_message,
        "acquire": partial(_act, kind="acquire"),
        "release": partial(_act, kind="release"),
        "set event": partial(_act, kind="set"),
        "set future": partial(_act, kind="set"),
        "ask to cancel": _cancel,
        "callback": _callback,
    }


def _is_within_asyncio() -> bool:
    """Whether the operation is only a part of how asyncio or AnyIO works."""
    origins = (whose(frame.f_globals) for frame, _ in current_frames())
    return next((it.hidden for it in origins if it.owner != "hocket"), True)
