"""asyncio's own loop, with nothing changed but when the outside world's events reach it."""

import asyncio
import selectors
import socket
from collections import deque

_HURRY = 0.05  # A deadline this near may pass while callbacks are ready.


class Deadlock(BaseException):
    pass


class Choices:
    """Goes through every sequence of them, depth first."""

    def __init__(self):
        self._path, self._position = [], 0

    def choose(self, options):
        if options == 1:
            return 0
        if self._position == len(self._path):
            self._path.append([0, options])
        self._position += 1
        return self._path[self._position - 1][0]

    def advance(self):
        self._position = 0
        while self._path and self._path[-1][0] + 1 == self._path[-1][1]:
            self._path.pop()
        if self._path:
            self._path[-1][0] += 1
        return bool(self._path)


class _Selector(selectors.DefaultSelector):
    def select(self, timeout=None):
        loop = self.loop
        loop.let_things_happen()
        ready = super().select(0)
        on_tcp = [it for it in ready if loop.family == socket.AF_INET and it[0].fd != loop.pipe]
        events = [it for it in ready if it not in on_tcp]
        on_tcp.sort(key=lambda it: it[0].fd)
        while True:
            is_idle = timeout != 0 and not (events or loop._ready or loop.is_due())
            if not (on_tcp or is_idle):
                break
            waits = [*on_tcp, *["post"] * bool(is_idle and loop.posts)]
            waits += ["clock"] * (is_idle and loop.may_move(is_busy=bool(waits)))
            waits += ["no more"] * (not is_idle)
            if not waits:
                raise Deadlock
            match waits[loop.choose(len(waits))]:
                case "no more":
                    break
                case "clock":
                    loop.move()
                    loop.let_things_happen()
                case "post":
                    loop.deliver(loop.choose(len(loop.posts)))
                    loop.let_things_happen()
                case event:
                    on_tcp.remove(event)
                    events.append(event)
        loop.has_polled = True
        return events


class _Ready(deque):
    def __len__(self):
        loop = self.loop
        if loop.has_polled:  # The loop is about to count its iteration.
            loop.has_polled = False
            loop.let_threads_call()
        return super().__len__()

    def popleft(self):
        if self.loop.is_within_an_iteration:
            self.loop.let_things_happen()
        self.loop.is_within_an_iteration = True
        return super().popleft()


class SteeredLoop(asyncio.SelectorEventLoop):
    has_polled = is_within_an_iteration = is_steered = False
    has_an_open_tie = False  # Only the jitter of a real clock would decide it.

    def __init__(self, choices, family):
        self.now, self.posts, self.family, self._choices = 1.0, [], family, choices
        self._timers, self._set_at = 0, {}
        super().__init__(selector := _Selector())
        self._ready, self.pipe = _Ready(), self._ssock.fileno()
        selector.loop = self._ready.loop = self

    def choose(self, options):
        return self._choices.choose(options) if self.is_steered else 0

    def time(self):
        return self.now

    def _run_once(self):
        self.is_within_an_iteration = False
        super()._run_once()

    def call_at(self, when, *args, **options):
        """A real clock would have moved a little since the timer before."""
        self._timers += 1
        if when <= self.now:
            return super().call_at(when + self._timers * 1e-12, *args, **options)
        when, now = round(when, 4), round(self.now, 4)
        self.has_an_open_tie |= self._set_at.setdefault(when, now) != now
        return super().call_at(when + self._timers * 1e-7, *args, **options)

    def _deadlines(self):
        return [it.when() for it in self._scheduled if not it.cancelled()]

    def is_due(self):
        return any(when < self.now + 1e-9 for when in self._deadlines())

    def _next(self):
        return min((it for it in self._deadlines() if it >= self.now + 1e-9), default=None)

    def may_move(self, is_busy):
        return (when := self._next()) is not None and (not is_busy or when < self.now + _HURRY)

    def move(self):
        self.now = self._next()

    def post(self, *call):
        self.posts.append(call)

    def deliver(self, index):
        self._call_soon(self.posts[index][0], self.posts.pop(index)[1:], None)

    def let_threads_call(self):
        while self.posts and (index := self.choose(len(self.posts) + 1)):
            self.deliver(index - 1)

    def let_things_happen(self):
        self.let_threads_call()
        while self.may_move(is_busy=True) and self.choose(2):
            self.move()

    def call_soon(self, *args, **options):
        self.let_threads_call()
        return super().call_soon(*args, **options)


class _PatientSelector(selectors.DefaultSelector):
    def select(self, timeout=None):
        events = super().select(1 if timeout is None else timeout)
        if timeout is None and not events:
            raise Deadlock
        return events


class PatientLoop(asyncio.SelectorEventLoop):
    """Not steered at all. It only notices a deadlock."""

    def __init__(self):
        super().__init__(_PatientSelector())
