"""Plays a script on one of Hocket's designs, under the explorer or on plain Trio."""

import contextlib
from collections.abc import AsyncIterator, Iterable
from functools import partial

import attrs
import trio
import trio.testing

import hocket_actors as runtime
from conformance import scripts
from conformance.scripts import IDLE, NOTHING, OK, USER, Call, Refusal, Script, Step, words
from hocket_actors import Config, Design, History, Runtime, Status, ThreadId, Turn, Version
from hocket_actors.codex.writers import WriterBusy
from hocket_actors.stores.rollout import decode
from hocket_scenarios import Invariant, World

_NO_THREAD = ThreadId("t999-999")

_REFUSALS: dict[type[runtime.AgentError], Refusal] = {
    runtime.LimitReached: "limit",
    runtime.UnknownAgent: "unknown",
    runtime.MissingRollout: "unknown",
    runtime.AlreadyRegistered: "taken",
    runtime.Stopped: "died",
    WriterBusy: "busy",
    runtime.InvalidRequest: "invalid",
}


@attrs.define
class _Order:
    call: Call
    target: str
    result: str = NOTHING


class Player:
    def __init__(
        self, design: Design | None, config: Config, invariants: Iterable[type[Invariant]] = ()
    ) -> None:
        self.world = World(design, config, self._puppet, invariants)
        self.running: dict[str, trio.MemorySendChannel[_Order]] = {}
        """Those that wait for their model."""
        self.seen: dict[str, list[str]] = {}
        self.root: Runtime
        self._boot = contextlib.AsyncExitStack()

    @contextlib.asynccontextmanager
    async def started(self) -> AsyncIterator[None]:
        async with self._boot:
            await self._start()
            yield

    async def _start(self) -> None:
        self.root = await self._boot.enter_async_context(self.world.boot())
        await self.root.prompt("go")
        await trio.testing.wait_all_tasks_blocked()

    @property
    def threads(self) -> dict[str, ThreadId]:
        """By name, the root and each agent that has an edge. A later one replaces its namesake."""
        known = {edge.child for edge in self.world.disk.edges.all()} | {self.root.agent.thread}
        agents = (self._history(it).agent for it in self.world.disk.rollouts.files if it in known)
        return {scripts.name_of(agent.path): agent.thread for agent in agents}

    async def step(self, step: Step) -> str:
        if step[0].actor == USER:
            return await self._look(step[0])
        if any(call.actor not in self.running for call in step):
            return IDLE
        orders = [_Order(call, self._target(call)) for call in step]
        # Only calls that are released together have schedules that differ.
        async with self.world.explored() if len(step) > 1 else contextlib.nullcontext():
            for order in orders:
                self.running.pop(order.call.actor).send_nowait(order)
            await self.world.rest()
        for order in orders:
            if order.call.verb in ("finish", "step"):
                continue
            # Codex reads mail after each call. It is done here, so that it adds nothing to a race.
            if await self.step((Call(order.call.actor, "step"),)) == IDLE:
                order.result = NOTHING
        return " || ".join(order.result for order in orders)

    async def _puppet(self, turn: Turn) -> str:
        name = scripts.name_of(turn.agent.path)
        address, orders = trio.open_memory_channel[_Order](1)
        self._note_request(turn)
        try:
            while True:
                self.running[name] = address
                order = await orders.receive()
                if order.call.verb == "finish":
                    order.result = OK
                    await trio.lowlevel.checkpoint()  # The answer is on its way.
                    return order.call.arguments[0]
                try:
                    order.result = await self._call(turn, order.call, order.target)
                except runtime.AgentError as error:
                    kinds = (why for kind, why in _REFUSALS.items() if isinstance(error, kind))
                    order.result = next(map(scripts.refused, kinds), repr(error))
        finally:
            self.running.pop(name, None)

    def _note_request(self, turn: Turn) -> None:
        """Codex would now send the history to the model."""
        texts = [it.text for it in self._history(turn.agent.thread).mail if it.sender != "user"]
        self.seen[scripts.name_of(turn.agent.path)] = texts

    def _history(self, thread: ThreadId) -> History:
        return decode(thread, self.world.disk.rollouts.read(thread))

    def _target(self, call: Call) -> str:
        name = call.arguments[0] if call.arguments else ""
        if self.world.config.version is Version.V1:
            return self.threads.get(name, _NO_THREAD)
        return scripts.path_of(name)

    async def _call(self, turn: Turn, call: Call, target: str) -> str:
        too_deep = turn.agent.depth >= self.world.config.max_depth
        if turn.agent.version is Version.V1 and too_deep and call.verb != "step":
            return scripts.refused("limit")  # Codex offers it none of the tools.
        match call.verb, *call.arguments:
            case "spawn", name, text:
                await turn.spawn(name.rpartition("/")[2], text)
            case "send", _, text:
                await turn.send(target, text)
            case "follow", _, text:
                await turn.follow_up(target, text)
            case "redirect", _, text:
                await turn.interrupt(target)
                await turn.follow_up(target, text)
            case "close", _:
                await turn.close(target)
            case "interrupt", _:
                return _status(await turn.interrupt(target))
            case "resume", _:
                return _status((await turn.resume(target)).status)
            case "wait", _:
                return words(map(_status, (await turn.wait(target, timeout=10)).values()))
            case ("mail",):
                return OK if await turn.wait_for_mail(10) else NOTHING
            case ("list",):
                rows = await turn.list_agents()
                shown = {scripts.name_of(row.agent.path): _status(row.status) for row in rows}
                return scripts.listing(shown)
            case ("step",):
                await turn.next_step()
                self._note_request(turn)
            case _:
                raise ValueError(f"unknown step: {call}")
        return OK

    async def _look(self, call: Call) -> str:
        match call.verb, *call.arguments:
            case "seen", name:
                return words(self.seen.get(name, ()))
            case ("running",):
                return words(sorted(self.running))
            case ("loaded",):
                loaded = {row.agent.thread for row in await self.root.list_agents()}
                return words(sorted(name for name, it in self.threads.items() if it in loaded))
            case ("edges",):
                names = {thread: name for name, thread in self.threads.items()}
                rows = map(attrs.astuple, self.world.disk.edges.all())
                return scripts.edges((names[up], names[down], state) for up, down, state in rows)
            case ("kill",):
                self.world.crash(power_may_fail=False)
                await self._boot.aclose()
                await self._start()
                return OK
        raise ValueError(f"unknown step: {call}")


def _status(status: Status) -> str:
    return scripts.status(status.state.value, status.text)


async def play(
    design: Design | None, script: Script, invariants: Iterable[type[Invariant]] = ()
) -> list[str]:
    player = Player(design, script.config, invariants)
    async with player.started():
        return [await player.step(step) for step in script.steps]


def play_on_hocket(design: Design, script: Script) -> list[str]:
    clock = trio.testing.MockClock(autojump_threshold=0)
    return trio.run(partial(play, design, script), clock=clock)
