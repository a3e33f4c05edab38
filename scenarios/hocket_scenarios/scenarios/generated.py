"""Workloads that the explorer makes up, and that the sequential model checks."""

import contextlib
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import trio

import hocket
from hocket_actors import (
    DESIGN,
    AgentError,
    Config,
    Design,
    Handle,
    Settings,
    StoreError,
    Turn,
    Version,
    events,
)
from hocket_actors.stores.memory import Fault
from hocket_actors.stores.storage import Operation
from hocket_scenarios.defining import require, scenario
from hocket_scenarios.faults import CRASH, MAX_FAULTS, POWER_CUT, FaultInjected, Faults, Mishap
from hocket_scenarios.flaws import delivery, registry, residency, storage, topology, waiting
from hocket_scenarios.happenings import Crashed
from hocket_scenarios.invariants.base import timers_fire_early
from hocket_scenarios.invariants.slots import NoLeak
from hocket_scenarios.model import operations as op
from hocket_scenarios.model import workloads
from hocket_scenarios.model.catching_up import catch_up, undo_failed_reads
from hocket_scenarios.model.driver import Operator
from hocket_scenarios.model.linearizable import calls_of, check_race
from hocket_scenarios.model.publishing import events_of
from hocket_scenarios.model.sequential import ROOT, Model
from hocket_scenarios.snapshot import held_by
from hocket_scenarios.world import CrashedWhileBooting, World

T = TypeVar("T")

ACT, STEPS = "act", "steps"
MISHAPS: tuple[Mishap, ...] = (*Fault, CRASH, POWER_CUT)
WAITS = (op.Wait, op.WaitForMail)
LIFECYCLE = (op.Close, op.Resume, op.Spawn, op.Close, op.Resume)


def maybe(name: str) -> bool:
    return hocket.choose((False, True), name)


def some_of(options: Sequence[T], kind: str) -> list[T]:
    return [one for one in options if maybe(f"{kind} {getattr(one, '__name__', one)}")]


def few_kinds() -> list[type]:
    """Leaving most operations out lets the rest meet, which a mix of all seldom achieves."""
    return [hocket.choose(workloads.KINDS, "use") for _ in range(4)]


def _has_a_model(design: Design | None) -> bool:
    if design is None or design.release is None:
        return True
    hocket.assume("model", "results are not compared with it, as it is of Hocket's own design")
    return False


class Workload:
    def __init__(self, design: Design | None, config: Config | None = None) -> None:
        self.model = Model(config or workloads.any_config(hocket.choose))
        self.world = World(design, self.model.config, self.behave)
        self.operator = Operator(self.world.disk)
        self.trusts_model = _has_a_model(design)
        self.pick: Callable[[], op.Operation]
        self.steps_last = False
        # Turns may start turns, so something must run out.
        self.nested_calls_left = 0

    @contextlib.asynccontextmanager
    async def boot(self) -> AsyncIterator[None]:
        async with self.world.boot() as root:
            self.operator.attach(root)
            yield

    async def behave(self, turn: Turn) -> Any:
        if self.nested_calls_left and ACT in turn.text:
            self.nested_calls_left -= 1
            await self.act(turn.agent.path, turn)
        if STEPS in turn.text:
            await turn.record(await turn.next_step(), "reply")
        answer = await self.operator.behave(turn)
        if self.steps_last:
            await turn.record(await turn.next_step(), "reply")
        return answer

    async def act(self, name: str, caller: Handle | None = None) -> None:
        operation = self.pick()
        hocket.note(operation)
        call = partial(self.operator.perform, operation, caller)
        if isinstance(operation, op.NextStep | op.ReadMail):
            # In a turn these are its own writes, which wait for as long as the disk does.
            with contextlib.suppress(AgentError):
                await call()
        else:
            await self.world.call(name, call)

    async def follow_model(self, operations: int, kinds: Sequence[type] = ()) -> None:
        """One at a time, each compared with the model."""
        if not kinds:
            kinds = few_kinds() if maybe("use only a few operations") else workloads.KINDS
        for _ in range(operations):
            await self.follow(workloads.next_operation(hocket.choose, self.model, kinds))

    async def follow(self, operation: op.Operation) -> None:
        world, blocked = self.world, self.operator.blocked
        before, began, in_turns = len(world.events), trio.current_time(), len(blocked)
        held = held_by(self.operator.root) if isinstance(operation, WAITS) else None
        threads = world.disk.rollouts.threads()
        result = await self.operator.apply(operation)
        if isinstance(result, type):
            self.expect(f"the rollouts after {operation}", world.disk.rollouts.threads(), threads)
        if held is not None and not timers_fire_early():
            self.check_no_more(held_by(self.operator.root), held)
        seconds, expected = round(trio.current_time() - began), 0.0
        if isinstance(operation, WAITS) and not result:
            expected = workloads.TIMEOUTS[operation.timeout]
        self.expect(f"the time that {operation} took", seconds, expected)
        counts = events_of(operation, result)
        if isinstance(operation, op.Close) and not self.model.queued:
            counts[events.TurnAborted] = in_turns - len(blocked)
        published = [type(event) for event in world.events[before:]]
        counts[events.RolloutSaved] = published.count(events.SessionStopped)
        await self.compare(operation, result)
        if self.model.undecided:
            await self.catch_up()
        else:
            for kind, count in counts.items():
                self.expect(f"the count of {kind.__name__}", published.count(kind), count)

    @contextlib.asynccontextmanager
    async def life(self, restart: op.Restart | None) -> AsyncIterator[None]:
        """A boot after `go_down`, which is compared with the model too."""
        if restart is not None:
            if restart.lose is not None:
                self.world.remove_rollout(self.operator.agents[restart.lose])
            self.world.config = restart.config or self.world.config
        async with self.boot():
            if restart is not None:
                await self.world.rest()
                await self.compare(restart, self.operator.report(self.operator.root.resumed))
                if self.model.undecided:
                    await self.catch_up()
            yield

    async def go_down(self) -> op.Restart:
        if timers_fire_early():
            await self.catch_up()
        restart = workloads.any_restart(hocket.choose, self.model)
        await (self.world.check() if restart.crash else self.world.shut_down())
        self.world.crash()
        return restart

    async def weigh_idle(self) -> dict[str, int]:
        """What the actors hold once /root has read its mail, and had a last turn with one task."""
        for operation in op.Prompt("one"), op.Finish("/root"), op.Prompt("one"):
            await self.operator.apply(operation)
        return held_by(self.operator.root)

    async def compare(self, operation: op.Operation, result: object) -> None:
        for compared in await self.operator.compare(self.model, operation, result):
            self.expect(*compared)

    def expect(self, subject: object, actual: object, expected: object) -> None:
        if self.trusts_model:
            self.world.expect(subject, actual, expected)

    async def catch_up(self) -> None:
        snapshot = await self.world.check()
        if not self.trusts_model:
            return
        if await undo_failed_reads(self.operator, snapshot):
            snapshot = await self.world.check()
        await catch_up(self.model, self.operator, snapshot)

    def any_of(self, kinds: Sequence[type]) -> Callable[[], op.Operation]:
        tasks = some_of(("one", ACT, op.BLOCK, STEPS, op.FAIL), "use the task") or ["one"]
        return partial(workloads.any_operation, hocket.choose, self.model, kinds, tasks)

    async def race(
        self, callers: int, calls: int, trouble: Faults, pick: Callable[[], op.Operation]
    ) -> None:
        self.pick, self.nested_calls_left = pick, calls
        self.steps_last = maybe("turns take a last step")
        cancels = maybe("cancel callers")

        async def call_repeatedly(name: str) -> None:
            for _ in range(calls):
                async with trio.open_nursery() as nursery:
                    if cancels and hocket.choose((False, False, True), "cancel this call"):
                        nursery.start_soon(_cancel, nursery.cancel_scope, name="canceller")
                    await self.act(name)

        try:
            async with self.world.explored(trouble), trio.open_nursery() as nursery:
                for name in (f"caller {number + 1}" for number in range(callers)):
                    nursery.start_soon(call_repeatedly, name, name=name)
        finally:
            self.nested_calls_left, self.steps_last = 0, False

    def check_no_more(self, held: Mapping[str, int], needed: Mapping[str, int]) -> None:
        for name, size in held.items() if self.trusts_model else ():
            hocket.always(NoLeak.name, size <= needed.get(name, 0), f"{name} has entries left over")


async def _cancel(scope: trio.CancelScope) -> None:
    scope.cancel()


# None is isolated: callers and turns share the Operator.
@scenario(
    "generated",
    "Random callers use a random few of the operations, under a random few of the faults",
    flaws=[storage.NO_SYNC, storage.TORN_TAIL_KEPT, registry.RELOAD_FORGETS_STATUS],
)
async def generated(
    design: Design | None, *, callers: int = 3, calls: int = 2, faults: int = 2
) -> object:
    """The model checks the calls that lead up to the race, and those after it and a restart."""
    require(1, callers=callers, calls=calls)
    require(0, MAX_FAULTS, faults=faults)
    workload = Workload(design)
    world, model = workload.world, workload.model
    mishaps = some_of(MISHAPS, "inject") if maybe("faults") else []
    trouble = Faults(dict.fromkeys(Operation, mishaps), faults, horizon=2 * callers * calls)
    async with workload.boot():
        await workload.follow_model(hocket.choose((2, 4, 6), "calls before the race"))
        await workload.race(callers, calls, trouble, workload.any_of(few_kinds()))
        await workload.catch_up()
        await workload.follow_model(2)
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
    async with workload.boot():
        await workload.catch_up()
        expected = model.resume_below(ROOT).agents
        back = workload.operator.report(workload.operator.root.resumed).agents
        workload.expect("what the restart brought back", back, expected)
        await workload.follow_model(3)
    hocket.sometimes("the restart crashed too", world.count(Crashed) > 1)
    return None


@scenario(
    "generated-sequence",
    "One caller makes random calls, between restarts that may change limits or lose a rollout",
    flaws=[
        delivery.WAIT_LEAVES_RESULT,
        storage.IDS_START_AGAIN,
        topology.CASCADE_SKIPPED,
        residency.SILENT_TOUCH,
        waiting.WAIT_NEVER_WITHDRAWN,
    ],
)
async def generated_sequence(design: Design | None, *, lives: int = 4, calls: int = 10) -> object:
    require(1, lives=lives, calls=calls)
    workload = Workload(design)
    world, restart = workload.world, None
    for _ in range(lives):
        async with workload.life(restart):
            await workload.follow_model(calls)
            restart = await workload.go_down()
    hocket.sometimes("a resume skipped an agent", world.count(events.ResumeSkipped))
    hocket.sometimes("a wait timed out", world.count(events.WaitTimedOut))
    hocket.sometimes("a load found no slot", world.count(events.SlotRefused))
    return None


@scenario(
    "generated-tree",
    "Random calls close, resume and spawn at all levels of a deep tree, in turn and then at once",
    flaws=[registry.REMEMBERS_THE_CLOSED],
)
async def generated_tree(design: Design | None, *, callers: int = 3, calls: int = 2) -> object:
    """With every agent closed again, the actors must hold no more than after a restart."""
    require(1, callers=callers, calls=calls)
    config = Config(
        version=hocket.choose((Version.V2, Version.V1), "version"),
        capacity=hocket.choose((4, 2, 1), "capacity"),
        max_depth=3,
        idle_mail="parks",
        settings=workloads.SETTINGS[0],
    )
    workload = Workload(design, config)
    world, restart = workload.world, None
    if maybe("restart first"):
        async with workload.life(None):
            await _grow(workload)
            restart = await workload.go_down()
    async with workload.life(restart):
        if restart is None:
            await _grow(workload)
        if maybe("drop a role"):
            await workload.follow(op.Configure(Settings()))
        await workload.follow_model(4, LIFECYCLE)
        trouble = Faults(
            dict.fromkeys(Operation, (Fault.STALL, Fault.LATE, Fault.FAIL)), horizon=16
        )
        await workload.race(callers, calls, trouble, workload.any_of([*LIFECYCLE, *few_kinds()]))
        await workload.catch_up()
        await workload.follow_model(2, LIFECYCLE)
        for agent in workload.operator.agents[1:]:
            closed = await world.call("closer", partial(workload.operator.root.close, agent))
            workload.expect(f"the close of {agent}", closed, "ok")
        held = await workload.weigh_idle()
    hocket.sometimes("a resume skipped an agent", world.count(events.ResumeSkipped))
    hocket.sometimes(
        "a caller waited for a close", world.count(events.CallerWaited, behind="close")
    )
    async with workload.boot():
        workload.check_no_more(held, await workload.weigh_idle())
    return None


async def _grow(workload: Workload) -> None:
    for parent in "/root", "/root/a", "/root/a/a":
        await workload.follow(op.Spawn(parent, "a", "one", hocket.choose(workloads.ROLES, "role")))
    await workload.follow_model(2, LIFECYCLE)


@scenario(
    "generated-race",
    "Random concurrent calls must give results that some order of them gives in the model",
    flaws=[delivery.EARLY_ACKNOWLEDGEMENT],
)
async def generated_race(design: Design | None, *, callers: int = 3, calls: int = 2) -> object:
    require(2, 4, callers=callers)
    require(1, 3, calls=calls)
    race = workloads.any_race(hocket.choose, callers, calls)
    made = [call for caller in race.callers for call in caller]
    hocket.sometimes("a close raced a resume", {op.Close, op.Resume} <= {*map(type, made)})
    # The model has no timeouts.
    if timers_fire_early():
        return None
    if _has_a_model(design):
        await check_race(race, design or DESIGN)
    else:
        await calls_of(race, design or DESIGN).misfit()
    return None
