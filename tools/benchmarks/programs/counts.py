"""Programs with a known number of behaviours. Each returns one distinct value per behaviour.

    senders_3, _4, _5     6, 24, 120   N!
    private_5             1
    two_phase_commit_3    48           2^N * N!  (TraceForge's tests)
    readers_6             64           2^N       (GenMC's and Concuerror's tests)
    lastzero_5, _10       64, 3328               (GenMC's tests)

All of them are isolated in the sense of design.md. `hidden_sharing` is not, and can fail.
"""

import math
from functools import partial

import trio

import hocket


async def together(*tasks):
    async with trio.open_nursery() as nursery:
        for task in tasks:
            nursery.start_soon(task)


class Cells:
    """Shared cells that start at 0. Each access is one step and declares its footprint."""

    def __init__(self):
        self.values = {}
        self.writers = {}
        self.seen = set()

    async def read(self, who, cell):
        await trio.lowlevel.checkpoint()
        hocket.reads(cell)
        self.seen.add((who, cell, len(self.writers.get(cell, ()))))
        return self.values.get(cell, 0)

    async def write(self, who, cell, value):
        await trio.lowlevel.checkpoint()
        hocket.writes(cell)
        self.writers.setdefault(cell, []).append(who)
        self.values[cell] = value

    def behaviour(self):
        return sorted(self.seen), sorted(self.writers.items())


async def senders(count):
    address, inbox = trio.open_memory_channel(math.inf)
    async with trio.open_nursery() as nursery:
        for index in range(count):
            nursery.start_soon(address.send, index)
        return [await inbox.receive() for _ in range(count)]


async def private(count):
    await together(*[partial(senders, 1)] * count)


async def two_phase_commit(count):
    address, votes = trio.open_memory_channel(math.inf)
    links = [trio.open_memory_channel(math.inf) for _ in range(count)]

    async def participant(index, inbox):
        await inbox.receive()
        vote = hocket.choose([True, False])
        await address.send((index, vote))
        committed = await inbox.receive()
        assert vote or not committed

    async with trio.open_nursery() as nursery:
        for index, (link, inbox) in enumerate(links):
            nursery.start_soon(participant, index, inbox)
            await link.send("prepare")
        ballots = [await votes.receive() for _ in links]
        for link, _ in links:
            await link.send(all(vote for _, vote in ballots))
    return ballots


async def readers(count):
    cells = Cells()

    async def reader(index):
        await cells.read(index, f"own{index}")
        await cells.read(index, "x")

    await together(partial(cells.write, -1, "x", 1), *[partial(reader, i) for i in range(count)])
    return cells.behaviour()


async def lastzero(count):
    cells = Cells()

    async def scanner():
        cell = count
        while await cells.read(0, cell):
            cell -= 1

    async def bumper(cell):
        await cells.write(cell, cell, await cells.read(cell, cell - 1) + 1)

    await together(scanner, *[partial(bumper, cell) for cell in range(1, count + 1)])
    return cells.behaviour()


async def hidden_sharing():
    """Races on a plain variable. No way of calling `prove` may call it proved."""
    total = 0

    async def add(delay):
        nonlocal total
        for _ in range(delay):
            await trio.lowlevel.checkpoint()
        seen = total
        await trio.lowlevel.checkpoint()
        total = seen + 1

    await together(partial(add, 0), partial(add, 3))
    assert total == 2


senders_3, senders_4, senders_5 = (partial(senders, n) for n in (3, 4, 5))
private_5 = partial(private, 5)
two_phase_commit_3 = partial(two_phase_commit, 3)
readers_6 = partial(readers, 6)
lastzero_5, lastzero_10 = partial(lastzero, 5), partial(lastzero, 10)
