"""Performs the model's operations on the real actors, over a disk in memory."""

import contextlib
from collections.abc import AsyncIterator, Iterable

import trio
import trio.testing

from hocket_actors import (
    DESIGN,
    Agent,
    AgentError,
    Config,
    Design,
    Handle,
    Mail,
    MemoryDisk,
    Runtime,
    Turn,
    open_runtime,
)
from hocket_actors.mailbox import Peek
from hocket_actors.registry import Lookup
from hocket_actors.residency import GetOccupancy
from hocket_scenarios.model import operations as op


async def obey(turn: Turn) -> str:
    task = turn.text.rpartition("\n")[2]
    if task == op.BLOCK:
        await trio.sleep_forever()
    if task == op.FAIL:
        raise RuntimeError(task)
    return task


class Driver:
    root: Runtime

    def __init__(self, nursery: trio.Nursery, config: Config, design: Design) -> None:
        self.disk = MemoryDisk()
        self.agents: list[Agent] = []
        """By the model's numbers."""
        self._nursery, self._config, self._design = nursery, config, design

    async def apply(self, operation: op.Operation) -> object:
        """Like `Model.apply`."""
        result = await self.call(operation)
        await trio.testing.wait_all_tasks_blocked()
        return result

    async def call(self, operation: op.Operation) -> object:
        """Like `apply`, but returns when the runtime answers."""
        try:
            return await self._call(operation)
        except AgentError as error:
            return type(error)

    async def view(self) -> op.View:
        tree, threads = self.root.tree, []
        for agent in self.agents:
            threads.append(
                op.view_thread(
                    agent.path,
                    agent.parent is None or await tree.graph.is_open(agent.thread),
                    await self.root.status(agent),
                    _letters((await tree.store.read(agent.thread)).mail),
                    _letters(await tree.mailbox.ask(Peek(agent))),
                )
            )
        residents = (await tree.residency.ask(GetOccupancy())).residents
        return op.View(tuple(threads), tuple(agent.path for agent in residents))

    async def boot(self) -> None:
        await self._nursery.start(self._serve, name="runtime")
        self.agents = self.agents or [self.root.agent]

    async def _call(self, operation: op.Operation) -> object:
        root = self.root
        match operation:
            case op.Spawn(parent, name, task):
                spawner = Handle(root.tree, (await root.tree.registry.ask(Lookup(parent))).agent)
                self.agents.append(await spawner.spawn(name, task))
            case op.Send(target, text, request_id):
                await root.send(target, text, request_id=request_id)
            case op.FollowUp(target, text, request_id):
                await root.follow_up(target, text, request_id=request_id)
            case op.GetStatus(target):
                return await root.status(target)
            case op.Interrupt(target):
                return await root.interrupt(target)
            case op.Load(target):
                await root.load(target)
            case op.Unload(target):
                return await root.unload(target) is None
            case op.Close(target):
                await root.close(target)
            case op.Resume(number):
                await root.resume(self.agents[number] if number < len(self.agents) else "t0-1")
            case op.ReadMail():
                return op.by_sender(_letters(await root.read_mail()))
            case op.Restart(crash):
                (self._process if crash else self._block).cancel()
                await self._ended.wait()
                if crash:
                    self.disk.lose_power()
                await self.boot()
        return None

    async def _serve(self, task_status: trio.TaskStatus[None]) -> None:
        self._ended = trio.Event()
        with trio.CancelScope() as self._process:
            opening = open_runtime(self.disk.open(), obey, self._config, design=self._design)
            async with opening as self.root:
                with trio.CancelScope() as self._block:
                    task_status.started()
                    await trio.sleep_forever()
        self._ended.set()


@contextlib.asynccontextmanager
async def open_driver(config: Config, design: Design = DESIGN) -> AsyncIterator[Driver]:
    async with trio.open_nursery() as nursery:
        driver = Driver(nursery, config, design)
        await driver.boot()
        yield driver
        nursery.cancel_scope.cancel()


def _letters(mail: Iterable[Mail]) -> list[op.Letter]:
    return [op.Letter(one.sender, one.kind, one.text) for one in mail]
