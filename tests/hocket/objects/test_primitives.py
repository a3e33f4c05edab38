"""The queues, locks and semaphores of both loops and of threads pass, but not with a mistake."""

import asyncio
import queue
import threading
import time

import pytest
import trio

import hocket

NONE, ITEMS = [()], [(1,), (2,)]


class Channel:
    size = 1

    def __init__(self):
        self.sender, self.receiver = trio.open_memory_channel(self.size)
        self.put, self.get = self.sender.send, self.receiver.receive
        self.get_nowait = self.receiver.receive_nowait


class Rendezvous(Channel):
    size = 0


class ChannelThatLooksFirst(Channel):
    def __init__(self):
        super().__init__()
        self.get = self.look_and_get

    async def look_and_get(self):
        if not self.receiver.statistics().current_buffer_used:
            return await self.receiver.receive()
        await trio.lowlevel.checkpoint()
        return self.receiver.receive_nowait()


def looking_first(kind, is_free, take):
    """Its `acquire` pauses between its look and its taking."""

    class Mistaken:
        def __init__(self):
            self.real = kind()
            self.release = self.real.release

        async def acquire(self):
            if not is_free(self.real):
                return await self.real.acquire()
            await (trio if "trio" in type(self.real).__module__ else asyncio).sleep(0)
            return take(self.real)

    return Mistaken


class QueueThatWakesNobodyElse(asyncio.Queue):
    async def get(self):
        if self.empty():
            return await super().get()
        await asyncio.sleep(0)
        return self.get_nowait()


class QueueWithOneLook(queue.Queue):
    def get(self):
        with self.not_empty:
            if not self.queue:
                self.not_empty.wait()
            self.not_full.notify()
            return self.queue.popleft()


class LockOfAFlag:
    def __init__(self):
        self.real = threading.Lock()
        self.release = self.real.release

    def acquire(self):
        was_free = not self.real.locked()
        time.sleep(0)
        return self.real.acquire(blocking=not was_free)


class SemaphoreThatForgetsToWake(threading.Semaphore):
    def acquire(self):
        if not self._value:
            with self._cond:
                self._cond.wait()
        return super().acquire()


def setting(**values):
    return lambda it: vars(it).update(values)


def trios_semaphore():
    return trio.Semaphore(1)


QUEUE = {"put": ITEMS, "get": NONE, "get_nowait": NONE}
LOCK = {"acquire": NONE, "release": NONE}
CASES = {
    "trio channel": (Channel, ChannelThatLooksFirst, QUEUE),
    "trio rendezvous": (Rendezvous, None, QUEUE),
    "trio lock": (
        trio.Lock,
        looking_first(trio.Lock, lambda it: not it.locked(), trio.Lock.acquire_nowait),
        LOCK,
    ),
    "trio semaphore": (
        trios_semaphore,
        looking_first(trios_semaphore, lambda it: it.value, trio.Semaphore.acquire_nowait),
        LOCK,
    ),
    "asyncio queue": (lambda: asyncio.Queue(1), QueueThatWakesNobodyElse, QUEUE),
    "asyncio lock": (
        asyncio.Lock,
        looking_first(asyncio.Lock, lambda it: not it.locked(), setting(_locked=True)),
        LOCK,
    ),
    "asyncio semaphore": (
        asyncio.Semaphore,
        looking_first(asyncio.Semaphore, lambda it: it._value, setting(_value=0)),
        LOCK,
    ),
    "threads queue": (lambda: queue.Queue(1), QueueWithOneLook, QUEUE),
    "threads lock": (threading.Lock, LockOfAFlag, LOCK),
    "threads reentrant lock": (threading.RLock, None, LOCK),
    "threads semaphore": (threading.Semaphore, SemaphoreThatForgetsToWake, LOCK),
}  # fmt: skip


def search(name, factory, **options):
    if not name.startswith("threads"):
        options["loop"] = name.split()[0]
    return hocket.explore_object(factory, CASES[name][2], seed=1, out=None, **options)


@pytest.mark.parametrize("runs", [75, pytest.param(300, marks=pytest.mark.soundness)])
@pytest.mark.parametrize("name", CASES)
def test_the_real_one_passes(name, runs):
    faults = "cancel" * (runs > 75 and not name.startswith("threads"))
    result = search(name, CASES[name][0], runs=runs, faults=faults)
    assert result.verdict == "passed", result.report()


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case[1]])
def test_one_with_a_mistake_fails(name):
    result = search(name, CASES[name][1], shrink=False)
    assert "no order of these calls" in result.failure.message


def test_a_caller_that_a_late_cancellation_sets_going_is_not_taken_as_blocked():
    calls = hocket.Calls(Channel, callers=[[("get",), ("put", 1)]])
    assert hocket.explore(calls, faults="cancel", seed=1, out=None).verdict == "passed"
