"""Turns what tasks do with Trio's primitives into the events of a story."""

import sys
from collections.abc import Callable, Mapping, Sized
from functools import partial
from itertools import islice
from types import FrameType
from typing import Any, ClassVar

import trio
from trio.lowlevel import Task

from hocket._data.story import Event, EventKind
from hocket._data.text import describe
from hocket._engine import Done, Frames, Handler, Strand, current_frames, whose
from hocket._loops import anyio
from hocket._loops.trio import anyio_on_trio
from hocket._loops.trio.routes import ChannelUse, ChannelUses
from hocket._loops.trio.waiting import Waiting
from hocket._observe.narrator import Narrator

_MOST_CANCELLED_RECEIVERS = 100  # That AnyIO passes over, to find one that takes the item.


class TrioProbes:
    def __init__(self, narrator: Narrator) -> None:
        self._narrator, self.run, self.report = narrator, narrator.run, narrator.report
        self._routes, self._numbers = ChannelUses(), narrator.message_numbers
        self.waiting = Waiting(self._routes, narrator.primitives)
        # By task: the number of a message that it offers, or that was handed to it.
        self._offered: dict[Task, int] = {}
        self._handed: dict[Task, int | None] = {}
        self._acquired: set[Task | None] = set()

    def title_of(self, strand: Strand) -> str:
        name: str = strand.task.name
        if function := anyio_on_trio.task_function(strand.task):
            return function.rpartition("<locals>.")[2]
        is_default = name.endswith((f".{strand.function}", "<lambda>"))
        return strand.function.rpartition("<locals>.")[2] if is_default else name

    def wait_of(self, task: Task) -> tuple[str, list[Task]]:
        return self.waiting.describe(task)

    def wait_of_a_thread(self, frames: Frames) -> str:
        is_calling = any(frame.f_code.co_name == "_send_message_to_trio" for frame, _ in frames)
        return "Trio's answer" if is_calling else ""

    @property
    def _task(self) -> Task | None:
        return self.run.strands.current.task if self.run.observer is self._narrator else None

    def _send(self, channel: Any, value: object, blocking: bool = False) -> Done | None:
        receiver = next(iter(channel._state.receive_tasks), None)
        return self._sending(channel, value, blocking, lambda: receiver)

    def _send_to_stream(self, stream: Any, item: object) -> Done | None:
        events = islice(stream._state.waiting_receivers, _MOST_CANCELLED_RECEIVERS)
        waiting = [(event, anyio_on_trio.task_waiting_for(event)) for event in events]

        def receiver() -> Task | None:
            return next((task for event, task in waiting if event.is_set()), None)

        return self._sending(stream, item, _is_within("send"), receiver)

    def _sending(
        self, channel: object, value: object, blocking: bool, given_to: Callable[[], Task | None]
    ) -> Done | None:
        if (task := self._task) is None:
            return None
        number, route = next(self._numbers), self._routes.of(channel)

        def done(_: object, error: BaseException | None) -> None:
            # By name, since AnyIO has errors of its own.
            if type(error).__name__ == "BrokenResourceError":
                self.report(Event("bounce", describe(value), to=_path(route.reader)))
                return
            if error is not None:
                if not (blocking and type(error).__name__ == "WouldBlock"):
                    return
                self._offered[task] = number
            elif (receiver := given_to()) is not None:
                self._handed[receiver] = number
                route.reader = self.run.strands.tasks.get(receiver)
            else:
                route.buffered.append(number)
            self._sent(route, value, number)

        return done

    def _sent(self, route: ChannelUse, value: object, number: int) -> None:
        self._routes.sent(self.run.strands.current, route, value)
        to, reply = _path(route.reader), route.is_reply_for(route.reader)
        self._message("send", route, value, message=number, to=to, reply=reply)

    def _received(self, channel: object, value: object, number: int | None) -> None:
        route = self._routes.of(channel)
        reply = route.is_reply_for(self.run.strands.current)
        self._message("receive", route, value, message=number, reply=reply)

    def _message(self, kind: EventKind, route: ChannelUse, value: object, **details: Any) -> None:
        self.report(Event(kind, describe(value), channel=route.number, **details))

    def _await_message(self, channel: object) -> Done:
        def done(value: object, _: object) -> None:
            if (task := self._task) is not None:
                self._received(channel, value, self._handed.pop(task, None))

        return done

    def _receive(self, channel: Any, blocking: bool = False) -> Done | None:
        state = channel._state
        return self._receiving(channel, blocking, state.data, next(iter(state.send_tasks), None))

    def _receive_from_stream(self, stream: Any) -> Done | None:
        state = stream._state
        sender = anyio_on_trio.task_waiting_for(next(iter(state.waiting_senders), None))
        return self._receiving(stream, _is_within("receive"), state.buffer, sender)

    def _receiving(
        self, channel: object, blocking: bool, buffer: Sized, sender: Task | None
    ) -> Done | None:
        if (task := self._task) is None:
            return None
        route = self._routes.of(channel)
        route.reader, buffered = self.run.strands.current, route.buffered
        if not buffer:
            buffered.clear()

        def done(value: object, error: BaseException | None) -> None:
            if error is not None:
                return
            if sender in self._offered:
                buffered.append(self._offered.pop(sender))
            number = buffered.popleft() if buffered else None
            if blocking:
                self._handed[task] = number  # `receive` returns it in the task's next step.
            else:
                self._received(channel, value, number)

        return done

    def _await_lock(self, lock: object) -> Done:
        self._acquired.discard(self._task)

        def done(*_: object) -> None:
            if self._task not in self._acquired:  # A free lock was told by `acquire_nowait`.
                self._acted("acquire", lock, None, None)

        return done

    def _park(self, lot: object) -> Done | None:
        """With `fast_acquire`, AnyIO waits in the lot of Trio's lock, without asking the lock."""
        if not anyio.is_anyios(caller := _caller()):
            return None
        return partial(self._acted, "acquire", anyio_on_trio.wrapped_in(caller))

    def _act(self, primitive: object, *_: object, kind: EventKind, **__: object) -> Done:
        return partial(self._acted, kind, primitive)

    def _acted(self, kind: EventKind, primitive: object, _: object, error: object) -> None:
        if error is not None or (task := self._task) is None:
            return
        if kind == "acquire":
            self._acquired.add(task)
        if isinstance(primitive, trio.Semaphore):
            holders = self.waiting.semaphore_holders.setdefault(primitive, [])
            if kind == "acquire":
                holders.append(task)
            elif holders:
                holders.remove(task if task in holders else holders[0])
        if kind == "set" and _caller().f_globals.get("__name__") == "trio._threads":
            return  # Trio's own count of its threads.
        if "anyio" in sys.modules and (called := anyio.method_called(current_frames())):
            primitive, method = called
            if not anyio.noun_of(primitive) or (kind == "set" and method != "set"):
                return  # A part of how AnyIO works, such as the event that wakes a receiver.
        self.report(Event(kind, self.waiting.name(current_frames(), primitive)))

    handlers: ClassVar[Mapping[str, Handler]] = {
        "send": _send,
        "send or block": partial(_send, blocking=True),
        "receive": _receive,
        "receive or block": partial(_receive, blocking=True),
        "await message": _await_message,
        "send to stream": _send_to_stream,
        "receive from stream": _receive_from_stream,
        "await item": _await_message,
        "close stream": partial(_act, kind="close"),
        "await lock": _await_lock,
        "park": _park,
        "close sender": partial(_act, kind="close"),
        "close receiver": partial(_act, kind="close"),
        "set event": partial(_act, kind="set"),
        "ask to cancel": partial(_act, kind="cancel"),
        "acquire": partial(_act, kind="acquire"),
        "release": partial(_act, kind="release"),
    }


def _caller() -> FrameType:
    """Of the operation that is being told."""
    frame = sys._getframe()
    while frame.f_back and whose(frame.f_globals).owner == "hocket":
        frame = frame.f_back
    return frame


def _is_within(method: str) -> bool:
    """Whether the operation was called by this method of AnyIO's, which blocks if it must."""
    caller = _caller()
    return anyio.is_anyios(caller) and caller.f_code.co_name == method


def _path(strand: Strand | None) -> str | None:
    return strand.path if strand else None
