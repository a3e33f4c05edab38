"""Reports what tasks do with Trio's primitives, for the story of one run."""

from collections.abc import Callable
from itertools import count
from typing import Any

import trio
from trio.lowlevel import Task

from hocket.engine.active import active
from hocket.engine.patches import Function, Patches
from hocket.engine.places import current_frames
from hocket.engine.routes import Route, Routes
from hocket.engine.run import Run
from hocket.engine.strand import Strand
from hocket.engine.waiting import Waiting, name_in
from hocket.text import describe
from hocket.traces.story import Event, EventKind


class Probes(Patches):
    def __init__(self, run: Run, report: Callable[[Event], None]) -> None:
        super().__init__()
        self._routes = Routes()
        self.waiting = Waiting(self._routes)
        self._run = run
        self._report = report
        self._numbers = count(1)
        # By task: the number of a message that it offers, or that was handed to it.
        self._offered: dict[Task, int] = {}
        self._handed: dict[Task, int | None] = {}
        self._receiving: set[Task] = set()
        self._sending: set[Task] = set()
        self._acquired: set[Task | None] = set()
        self.wrap(trio.MemorySendChannel, "send", self._send)
        self.wrap(trio.MemorySendChannel, "send_nowait", self._send_nowait)
        self.wrap(trio.MemoryReceiveChannel, "receive", self._receive)
        self.wrap(trio.MemoryReceiveChannel, "receive_nowait", self._receive_nowait)
        self.wrap(trio.MemorySendChannel, "close", self._acting("close"))
        self.wrap(trio.MemoryReceiveChannel, "close", self._acting("close"))
        self.wrap(trio.Event, "set", self._acting("set"))
        self.wrap(trio.CancelScope, "cancel", self._acting("cancel"))
        for lock in (trio.Lock, trio.StrictFIFOLock, trio.Semaphore, trio.CapacityLimiter):
            self.wrap(lock, "acquire", self._acquire)
            self.wrap(lock, "acquire_nowait", self._acting("acquire"))
            self.wrap(lock, "release", self._acting("release"))

    def _task(self) -> Task | None:
        run = self._run
        return run.current.task if active.run is run and run.observer is not None else None

    def _send(self, original: Function) -> Function:
        async def send(channel: Any, value: object) -> None:
            task = self._task()
            if task is None:
                await original(channel, value)
                return
            self._sending.add(task)
            try:
                await original(channel, value)
            finally:
                self._sending.discard(task)

        return send

    def _send_nowait(self, original: Function) -> Function:
        def send_nowait(channel: Any, value: object) -> None:
            task = self._task()
            if task is None:
                original(channel, value)
                return
            state, number = channel._state, next(self._numbers)
            route, receiver = self._routes.of(channel), next(iter(state.receive_tasks), None)
            try:
                original(channel, value)
            except trio.WouldBlock:
                if task in self._sending:
                    self._offered[task] = number
                    self._sent(route, value, number)
                raise
            except trio.BrokenResourceError:
                self._report(Event("bounce", describe(value), to=_path(route.reader)))
                raise
            if receiver is not None:
                self._handed[receiver] = number
                route.reader = self._run.runner.tasks.get(receiver)
            else:
                route.buffered.append(number)
            self._sent(route, value, number)

        return send_nowait

    def _sent(self, route: Route, value: object, number: int) -> None:
        self._routes.sent(self._run.current, route, value)
        to, reply = _path(route.reader), route.is_reply_for(route.reader)
        self._report(Event("send", describe(value), message=number, to=to, reply=reply))

    def _received(self, channel: object, value: object, number: int | None) -> None:
        reply = self._routes.of(channel).is_reply_for(self._run.current)
        self._report(Event("receive", describe(value), message=number, reply=reply))

    def _receive(self, original: Function) -> Function:
        async def receive(channel: Any) -> object:
            task = self._task()
            if task is None:
                return await original(channel)
            self._receiving.add(task)
            try:
                value = await original(channel)
            finally:
                self._receiving.discard(task)
            if self._task() is not None:
                self._received(channel, value, self._handed.pop(task, None))
            return value

        return receive

    def _receive_nowait(self, original: Function) -> Function:
        def receive_nowait(channel: Any) -> object:
            task = self._task()
            if task is None:
                return original(channel)
            state, route = channel._state, self._routes.of(channel)
            route.reader, buffered = self._run.current, route.buffered
            if not state.data:
                buffered.clear()
            sender = next(iter(state.send_tasks), None)
            value = original(channel)
            if sender in self._offered:
                buffered.append(self._offered.pop(sender))
            number = buffered.popleft() if buffered else None
            if task in self._receiving:
                self._handed[task] = number  # `receive` returns it in the task's next step.
            else:
                self._received(channel, value, number)
            return value

        return receive_nowait

    def _acquire(self, original: Function) -> Function:
        async def acquire(lock: Any) -> None:
            task = self._task()
            self._acquired.discard(task)
            await original(lock)
            # A lock that was free has been reported by `acquire_nowait`.
            if task is not None and self._task() is not None and task not in self._acquired:
                self._acted("acquire", lock, task)

        return acquire

    def _acting(self, kind: EventKind) -> Callable[[Function], Function]:
        def wrapper(original: Function) -> Function:
            def act(primitive: Any, *args: Any, **kwargs: Any) -> None:
                original(primitive, *args, **kwargs)
                if (task := self._task()) is not None:
                    self._acted(kind, primitive, task)

            return act

        return wrapper

    def _acted(self, kind: EventKind, primitive: object, task: Task) -> None:
        if kind == "acquire":
            self._acquired.add(task)
        if isinstance(primitive, trio.Semaphore):
            holders = self.waiting.semaphore_holders.setdefault(primitive, [])
            if kind == "acquire":
                holders.append(task)
            elif holders:
                holders.remove(task if task in holders else holders[0])
        self._report(Event(kind, name_in(current_frames(), primitive)))


def _path(strand: Strand | None) -> str | None:
    return strand.path if strand else None
