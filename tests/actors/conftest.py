import contextlib

import pytest
import trio
import trio.testing

from hocket_actors import Config, Handle, MemoryDisk, open_runtime
from hocket_actors.stores.memory import Fault


async def obey(turn):
    if turn.text == "block":
        await trio.sleep_forever()
    if turn.text == "fail":
        raise ValueError("no")
    return turn.text.upper()


class Bench:
    """A disk in memory that outlives its runtimes, with faults to order."""

    def __init__(self):
        self.disk = MemoryDisk()
        self.events = []
        self.faults = {}

    @contextlib.asynccontextmanager
    async def open(self, behaviour=obey, **options):
        storage = self.disk.open(self._inject)
        opening = open_runtime(storage, behaviour, Config(**options), observer=self.events.append)
        async with opening as self.root:
            yield self.root

    def v1(self, **options):
        return self.open(**{"version": "v1", "max_depth": 5} | options)

    def fail(self, operation, fault=Fault.FAIL, *, after=0):
        """Once, after letting so many of these operations through."""
        self.faults[operation] = [None] * after + [fault]

    async def spawn(self, name, task="hello", *, under=None, **options):
        child = await self.acting_as(under or self.root.agent).spawn(name, task, **options)
        await self.rest()
        return child

    async def chain(self, *names):
        agents = [None]
        for name in names:
            agents.append(await self.spawn(name, under=agents[-1]))
        return agents[1:]

    def acting_as(self, agent):
        return Handle(self.root.tree, agent)

    async def rest(self):
        await trio.testing.wait_all_tasks_blocked()

    async def paths(self, **options):
        """Without /root itself, and relative to it."""
        listings = await self.root.list_agents(**options)
        return [one.agent.path.removeprefix("/root/") for one in listings[1:]]

    def edge(self, agent):
        edge = self.disk.edges.get(agent.thread)
        return edge and edge.status

    def seen(self, kind):
        return [event for event in self.events if type(event) is kind]

    def _inject(self, operation, thread):
        return self.faults[operation].pop(0) if self.faults.get(operation) else None


@pytest.fixture
def bench():
    return Bench()
