"""Turns what tasks do with Trio's primitives into the events of a story."""

from collections.abc import Mapping
from functools import partial
from itertools import count
from typing import Any, ClassVar

import trio
from trio.lowlevel import Task

from hocket._core import Done, Handler, Observer, Run, Strand, current_frames
from hocket._data.story import Event, EventKind
from hocket._data.text import describe
from hocket._observe.routes import Route, Routes
from hocket._observe.waiting import Waiting, name_in


class Probes(Observer):
    """A subclass sets `run`, and writes `report`."""

    run: Run

    def __init__(self) -> None:
        self._routes = Routes()
        self.waiting = Waiting(self._routes)
        self._numbers = count(1)
        # By task: the number of a message that it offers, or that was handed to it.
        self._offered: dict[Task, int] = {}
        self._handed: dict[Task, int | None] = {}
        self._acquired: set[Task | None] = set()

    def report(self, event: Event) -> None:
        raise NotImplementedError

    @property
    def _task(self) -> Task | None:
        return self.run.strands.current.task if self.run.observer is self else None

    def _send(self, channel: Any, value: object, blocking: bool = False) -> Done | None:
        if (task := self._task) is None:
            return None
        number, route = next(self._numbers), self._routes.of(channel)
        receiver = next(iter(channel._state.receive_tasks), None)

        def done(_: object, error: BaseException | None) -> None:
            if isinstance(error, trio.BrokenResourceError):
                self.report(Event("bounce", describe(value), to=_path(route.reader)))
                return
            if error is not None:
                if not (blocking and isinstance(error, trio.WouldBlock)):
                    return
                self._offered[task] = number
            elif receiver is not None:
                self._handed[receiver] = number
                route.reader = self.run.runner.tasks.get(receiver)
            else:
                route.buffered.append(number)
            self._sent(route, value, number)

        return done

    def _sent(self, route: Route, value: object, number: int) -> None:
        self._routes.sent(self.run.strands.current, route, value)
        to, reply = _path(route.reader), route.is_reply_for(route.reader)
        self.report(Event("send", describe(value), message=number, to=to, reply=reply))

    def _received(self, channel: object, value: object, number: int | None) -> None:
        reply = self._routes.of(channel).is_reply_for(self.run.strands.current)
        self.report(Event("receive", describe(value), message=number, reply=reply))

    def _await_message(self, channel: object) -> Done:
        def done(value: object, _: object) -> None:
            if (task := self._task) is not None:
                self._received(channel, value, self._handed.pop(task, None))

        return done

    def _receive(self, channel: Any, blocking: bool = False) -> Done | None:
        if (task := self._task) is None:
            return None
        state, route = channel._state, self._routes.of(channel)
        route.reader, buffered = self.run.strands.current, route.buffered
        if not state.data:
            buffered.clear()
        sender = next(iter(state.send_tasks), None)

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
        self.report(Event(kind, name_in(current_frames(), primitive)))

    handlers: ClassVar[Mapping[str, Handler]] = {
        "send": _send,
        "send or block": partial(_send, blocking=True),
        "receive": _receive,
        "receive or block": partial(_receive, blocking=True),
        "await message": _await_message,
        "await lock": _await_lock,
        "close sender": partial(_act, kind="close"),
        "close receiver": partial(_act, kind="close"),
        "set event": partial(_act, kind="set"),
        "ask to cancel": partial(_act, kind="cancel"),
        "acquire": partial(_act, kind="acquire"),
        "release": partial(_act, kind="release"),
    }


def _path(strand: Strand | None) -> str | None:
    return strand.path if strand else None
