"""Ports of SCTBench's concurrent-software benchmarks. Every one fails under some schedule.

Each is written once and runs on either library, so that explorers of both face the same program.
A thread becomes a task, which yields when it takes a lock and between unlocked accesses.
"""

import asyncio
from functools import partial

import trio


class Trio:
    Lock = trio.Lock
    checkpoint = staticmethod(trio.lowlevel.checkpoint)

    @staticmethod
    async def together(*tasks):
        async with trio.open_nursery() as nursery:
            for task in tasks:
                nursery.start_soon(task)


class Asyncio:
    checkpoint = partial(asyncio.sleep, 0)

    class Lock(asyncio.Lock):
        async def __aenter__(self):
            """Yields once even if the lock is free, as Trio's does."""
            was_free = not self.locked()
            await self.acquire()
            if was_free:
                await asyncio.sleep(0)

    @staticmethod
    async def together(*tasks):
        await asyncio.gather(*(task() for task in tasks))


async def account(library=Trio):
    """The check's formula is wrong, and applies only once both other tasks have run."""
    lock, balance, done = library.Lock(), 1, set()

    async def change(amount):
        nonlocal balance
        async with lock:
            balance += amount
            done.add(amount)

    async def check():
        async with lock:
            assert len(done) < 2 or balance == 1 - 2 - 4, balance

    await library.together(check, partial(change, 2), partial(change, -4))


async def lazy01(library=Trio):
    """Fails if the check comes after both additions."""
    lock, total = library.Lock(), 0

    async def add(amount):
        nonlocal total
        async with lock:
            total += amount

    async def check():
        async with lock:
            assert total < 3

    await library.together(partial(add, 1), partial(add, 2), check)


async def deadlock01(library=Trio):
    """Two tasks take two locks in opposite orders."""
    a, b = library.Lock(), library.Lock()

    async def take(first, second):
        async with first, second:
            pass

    await library.together(partial(take, a, b), partial(take, b, a))


async def twostage(library=Trio, writers=1):
    """The reader must fall between the two stages of the first writer."""
    lock_a, lock_b, a, b = library.Lock(), library.Lock(), 0, 0

    async def write():
        nonlocal a, b
        async with lock_a:
            a = 1
        await library.checkpoint()  # Or releasing one lock and taking the next would be one step.
        async with lock_b:
            b = a + 1

    async def read():
        async with lock_a:
            seen = a
        if seen:
            await library.checkpoint()
            async with lock_b:
                assert b == seen + 1, (seen, b)

    await library.together(*[write] * writers, read)


async def reorder(library=Trio, setters=2):
    """The checker must see one of the first setter's two writes and not the other."""
    a = b = 0

    async def set_both():
        nonlocal a, b
        a = 1
        await library.checkpoint()
        b = -1

    async def sees(wanted_a, wanted_b):
        await library.checkpoint()
        if a != wanted_a:
            return False
        await library.checkpoint()
        return b == wanted_b

    async def check():
        assert await sees(0, 0) or await sees(1, -1)

    await library.together(*[set_both] * setters, check)


async def wronglock(library=Trio):
    """One task guards the counter with one lock, and seven guard it with another."""
    lock_a, lock_b, count = library.Lock(), library.Lock(), 0

    async def increment():
        nonlocal count
        seen = count
        await library.checkpoint()
        count = seen + 1

    async def checked():
        async with lock_a:
            before = count
            await library.checkpoint()
            await increment()
            await library.checkpoint()
            assert count == before + 1

    async def unchecked():
        async with lock_b:
            await increment()

    await library.together(checked, *[unchecked] * 7)


async def stack(library=Trio):
    """The flag says that something was pushed once, not that something is left."""
    lock, items, pushed = library.Lock(), [], False

    async def push():
        nonlocal pushed
        for item in range(10):
            async with lock:
                items.append(item)
                pushed = True
            await library.checkpoint()

    async def pop():
        for _ in range(10):
            async with lock:
                if pushed:
                    items.pop()
            await library.checkpoint()

    await library.together(push, pop)


twostage_100 = partial(twostage, writers=99)
reorder_3 = partial(reorder, setters=2)
reorder_5 = partial(reorder, setters=4)
reorder_10 = partial(reorder, setters=9)

PROGRAMS = {
    "account": account,
    "lazy01": lazy01,
    "deadlock01": deadlock01,
    "twostage": twostage,
    "twostage_100": twostage_100,
    "reorder_3": reorder_3,
    "reorder_5": reorder_5,
    "reorder_10": reorder_10,
    "wronglock": wronglock,
    "stack": stack,
}
