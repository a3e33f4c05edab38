"""A workload that the explorer makes up, from a different few operations and faults each run.

Leaving most of them out lets the rest meet often, which a mix of everything seldom achieves.
"""

import contextlib
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Literal, TypeVar

import trio

import hocket
from hocket_actors import (
    Agent,
    Config,
    Design,
    Handle,
    Policy,
    Runtime,
    Settings,
    StoreError,
    Turn,
    Version,
    events,
)
from hocket_actors.stores.memory import Fault
from hocket_actors.stores.storage import Operation
from hocket_scenarios.defining import require, scenario
from hocket_scenarios.faults import CRASH, MAX_FAULTS, FaultInjected, Faults, Mishap
from hocket_scenarios.flaws import registry, storage
from hocket_scenarios.happenings import Crashed
from hocket_scenarios.world import CrashedWhileBooting, World

T = TypeVar("T")

TASKS = ("work", "act", "block", "steps", "fail")
MISHAPS: tuple[Mishap, ...] = (*Fault, CRASH)


def maybe(name: str) -> bool:
    return hocket.choose((False, True), name)


def some_of(options: Sequence[T], kind: str) -> list[T]:
    return [option for option in options if maybe(f"{kind} {option}")]


def any_config() -> Config:
    policies: tuple[Literal["blocks", "parks"], ...] = ("blocks", "parks")
    return Config(
        version=hocket.choose((Version.V2, Version.V2, Version.V1), "version"),
        capacity=hocket.choose((1, 2, 3), "capacity"),
        max_running=hocket.choose((None, None, 1, 2), "max_running"),
        max_registered=3,
        max_depth=2,
        idle_mail=hocket.choose(policies, "idle_mail"),
    )


class Workload:
    def __init__(self, design: Design | None, calls: int) -> None:
        self.world = World(design, any_config(), self.behave)
        self.calls = calls
        self.agents: list[Agent] = []
        # Turns may start turns, so something must run out.
        self.nested_calls_left = calls
        self.root: Runtime
        self.operations: dict[str, Callable[[Handle, Agent], Awaitable[object]]] = {
            "spawn": lambda caller, _: self.spawn(caller),
            "send": lambda caller, to: caller.send(to, "note", request_id=self.request_id()),
            "follow_up": lambda caller, to: caller.follow_up(
                to, self.task(), request_id=self.request_id()
            ),
            "close": Handle.close,
            "resume": Handle.resume,
            "interrupt": Handle.interrupt,
            "wait": lambda caller, target: caller.wait(target, timeout=10),
            "list": lambda caller, _: caller.list_agents(cold=True),
            "read_mail": lambda caller, _: caller.read_mail(),
            "load": lambda _, target: self.root.load(target),
            "unload": lambda _, target: self.root.unload(target),
            "prompt": lambda *_: self.root.prompt(self.task()),
            "configure": lambda *_: self.root.configure(Settings(policy=Policy(cwd="elsewhere"))),
        }
        self.enabled = some_of(list(self.operations), "use") or ["spawn"]
        self.tasks = some_of(TASKS, "use the task") or ["work"]
        self.cancels = maybe("cancel callers")

    def task(self) -> str:
        return hocket.choose(self.tasks, "task")

    def request_id(self) -> str | None:
        return hocket.choose((None, None, "again"), "request id")

    async def spawn(self, parent: Handle) -> None:
        name = hocket.choose("abc", "name")
        self.agents.append(await parent.spawn(name, self.task(), request_id=self.request_id()))

    async def act(self, caller: Handle) -> None:
        if not self.agents:
            await self.spawn(caller)
            return
        operation = self.operations[hocket.choose(self.enabled, "operation")]
        await operation(caller, hocket.choose(self.agents, "target"))

    async def behave(self, turn: Turn) -> str:
        if "act" in turn.text and self.nested_calls_left:
            self.nested_calls_left -= 1
            await self.act(turn)
        if "steps" in turn.text:
            await turn.record(await turn.next_step(), "reply")
        if "block" in turn.text:
            await trio.sleep_forever()
        if "fail" in turn.text:
            raise RuntimeError("told to fail")
        return "done"

    async def call_repeatedly(self, name: str) -> None:
        for _ in range(self.calls):
            async with trio.open_nursery() as nursery:
                if self.cancels and hocket.choose((False, False, True), "cancel this call"):
                    nursery.start_soon(_cancel, nursery.cancel_scope, name="canceller")
                await self.world.call(name, partial(self.act, self.root))

    async def plant(self) -> None:
        """Start with agents to work on, one of them perhaps below another."""
        parent: Handle = self.root
        for _ in range(hocket.choose((1, 2, 3), "agents to start with")):
            await self.world.call("set-up", partial(self.spawn, parent))
            await self.world.rest()
            if self.agents and maybe("go one deeper"):
                parent = Handle(self.root.tree, self.agents[-1])


async def _cancel(scope: trio.CancelScope) -> None:
    scope.cancel()


# Not isolated: callers and turns share the Workload.
@scenario(
    "generated",
    "Random callers use a random few of the operations, under a random few of the faults",
    flaws=[storage.NO_SYNC, storage.TORN_TAIL_KEPT, registry.RELOAD_FORGETS_STATUS],
)
async def generated(
    design: Design | None, *, callers: int = 3, calls: int = 2, faults: int = 2
) -> object:
    require(1, callers=callers, calls=calls)
    require(0, MAX_FAULTS, faults=faults)
    workload = Workload(design, calls)
    world = workload.world
    mishaps = some_of(MISHAPS, "inject")
    trouble = Faults(dict.fromkeys(Operation, mishaps), faults, horizon=2 * callers * calls)
    async with world.boot() as workload.root:
        await workload.plant()
        async with world.explored(trouble), trio.open_nursery() as nursery:
            for name in (f"caller {number + 1}" for number in range(callers)):
                nursery.start_soon(workload.call_repeatedly, name, name=name)
        if maybe("shut down cleanly"):
            await world.shut_down()
    for mishap in MISHAPS:
        hocket.sometimes(f"a fault struck: {mishap!r}", world.count(FaultInjected, fault=mishap))
    hocket.sometimes("a caller waited at a gate", world.count(events.CallerWaited))
    hocket.sometimes("an agent was evicted", world.count(events.SessionStopped, cause="eviction"))
    hocket.sometimes("a load found no slot", world.count(events.SlotRefused))
    hocket.sometimes("an agent was closed", world.count(events.Unregistered))
    if mishaps and maybe("faults during the restart"):
        with contextlib.suppress(CrashedWhileBooting, StoreError):
            async with world.boot(trouble):
                pass
    async with world.boot() as workload.root:
        for agent in workload.root.resumed.waiting:
            await world.call("recovery", partial(workload.root.load, agent))
    hocket.sometimes("the restart crashed too", world.count(Crashed) > 1)
    return None
