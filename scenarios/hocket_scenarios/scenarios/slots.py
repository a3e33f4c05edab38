"""Loads and evictions that compete for slots (R1 to R9, M7)."""

from functools import partial

import trio

import hocket
from hocket_actors import Agent, Config, Design, Handle, NoSlot, events
from hocket_actors.stores.memory import Fault
from hocket_actors.stores.storage import Operation
from hocket_scenarios.defining import require, scenario
from hocket_scenarios.faults import FaultInjected, Faults
from hocket_scenarios.flaws import delivery, eviction, residency, waiting
from hocket_scenarios.model.workloads import POLICIES
from hocket_scenarios.world import Call, World


@scenario(
    "send-during-unload",
    "An agent is evicted while senders look for it",
    flaws=[delivery.EVICTED_TAKEN_FOR_DEAD, delivery.LOAD_THEN_SEND, eviction.REMOVE_BY_ID],
    isolated=True,
)
async def send_during_unload(design: Design | None, *, senders: int = 1) -> object:
    require(1, senders=senders)
    world = World(design, Config(capacity=1))
    async with world.boot() as root:
        agent = await world.spawn_idle("a")
        calls: dict[str, Call] = {"evictor": partial(root.unload, agent)}
        for number in range(1, senders + 1):
            calls[f"sender {number}"] = partial(root.send, agent, f"note {number}")
        async with world.explored():
            outcomes = await world.race(calls)
        reloaded = world.count(events.SessionStarted) > 0
        hocket.sometimes("the agent was evicted and loaded again", reloaded)
        hocket.sometimes("the mail came first", world.count(events.VictimSpared))
    return {**outcomes, "reloaded": reloaded}


@scenario(
    "rival-loads",
    "More cold agents are woken than there are slots",
    flaws=[residency.VICTIM_UNCOUNTED, residency.SLOT_NOT_HELD, residency.PINS_IGNORED],
    isolated=True,
)
async def rival_loads(design: Design | None, *, rivals: int = 2, capacity: int = 1) -> object:
    require(1, rivals=rivals, capacity=capacity)
    world = World(design, Config(capacity=capacity))
    async with world.boot() as root:
        cold = [await world.spawn_idle(f"cold_{n + 1}", cold=True) for n in range(rivals)]
        idle = [await world.spawn_idle(f"idle_{n + 1}") for n in range(capacity)]
        persistent = hocket.choose((False, True), "a refused rival makes room and tries again")

        async def wake(agent: Agent) -> None:
            try:
                await root.follow_up(agent, "go")
            except NoSlot:
                if not persistent:
                    raise
                await root.unload(idle[0])
                await root.follow_up(agent, "go")

        async with world.explored():
            outcomes = await world.race(
                {f"rival {n}": partial(wake, agent) for n, agent in enumerate(cold, 1)}
            )
        hocket.sometimes("a rival found no slot", "NoSlot" in outcomes.values())
        hocket.sometimes("a rival evicted another", world.count(events.ResidentRemoved) > capacity)
    return outcomes


@scenario(
    "touch-during-eviction",
    "Parked mail touches an agent that is being evicted, and then its slot is needed",
    flaws=[residency.LRU_GHOST],
    isolated=True,
)
async def touch_during_eviction(design: Design | None) -> object:
    world = World(design, Config(capacity=1, idle_mail="parks"))
    async with world.boot() as root:
        agent = await world.spawn_idle("a")
        async with world.explored():
            outcomes = await world.race(
                {"evictor": partial(root.unload, agent), "sender": partial(root.send, agent, "hi")}
            )
        touched = world.count(events.Touched) > 0
        hocket.sometimes("the touch found the agent in memory", touched)
        hocket.sometimes("the touch came after the eviction", not touched)
        outcomes["spawn"] = await world.call("spawner", partial(root.spawn, "b", "go"))
    return outcomes


@scenario(
    "cancelled-caller",
    "A caller is cancelled while its load evicts another agent",
    flaws=[waiting.CANCELLABLE_PROTOCOL],
    isolated=True,
)
async def cancelled_caller(design: Design | None, *, others: int = 0) -> object:
    """`others` more callers want the same agent, and are not cancelled."""
    require(0, others=others)
    world = World(design, Config(capacity=1))
    async with world.boot() as root:
        agent = await world.spawn_idle("a", cold=True)
        await world.spawn_idle("b")
        with trio.CancelScope() as cancelled_before:
            cancelled_before.cancel()
            await root.send(agent, "a call that never begins")
        await world.rest()
        world.expect("the mail of a call that never began", await root.unread(agent), ())
        scope = trio.CancelScope()

        async def impatient() -> None:
            with scope:
                await root.follow_up(agent, "task 0")

        async def cancel() -> None:
            scope.cancel()

        calls: dict[str, Call] = {"caller": impatient, "canceller": cancel}
        for number in range(1, others + 1):
            calls[f"other {number}"] = partial(root.follow_up, agent, f"task {number}")
        async with world.explored():
            await world.race(calls)
        cancelled, turns = scope.cancelled_caught, world.count(events.TurnStarted)
        hocket.sometimes("the load outlived its caller", cancelled and turns)
        hocket.sometimes("the cancellation came too late", not cancelled)
    return {"cancelled": cancelled, "turns": turns}


@scenario(
    "idle-mail",
    "Queue-only mail just misses a turn, and then the slot is needed: `blocks` against `parks`",
    flaws=[eviction.MAIL_PINS_RESIDENT, eviction.MAILBOX_UNCHECKED],
    isolated=True,
)
async def idle_mail(design: Design | None) -> object:
    policy = hocket.choose(POLICIES, "idle_mail")
    world = World(design, Config(capacity=1, idle_mail=policy))
    async with world.boot() as root:
        agent = await world.spawn_idle("a")
        async with world.explored():
            await world.race(
                {
                    "caller": partial(root.follow_up, agent, "task"),
                    "sender": partial(root.send, agent, "note"),
                }
            )
        await world.rest()
        unread = len(await root.unread(agent))
        spawn = await world.call("spawner", partial(root.spawn, "b", "go"))
        hocket.sometimes("the turn read the mail", not unread)
        hocket.sometimes("idle mail cost a spawn its slot", spawn == "NoSlot")
        hocket.sometimes("idle mail was parked", unread and spawn == "ok")
    return {"idle_mail": policy, "unread": unread, "spawn": spawn}


@scenario(
    "stuck-eviction",
    "A spawn's victim stalls or fails while its rollout is saved",
    flaws=[waiting.UNBOUNDED_WAIT, eviction.SAVE_ERROR_IGNORED, eviction.LATE_EVICTION],
    isolated=True,
)
async def stuck_eviction(design: Design | None, *, capacity: int = 2, faults: int = 2) -> object:
    require(1, capacity=capacity)
    trouble = Faults({Operation.ROLLOUT_SYNC: (Fault.STALL, Fault.FAIL)}, faults, horizon=1)
    world = World(design, Config(capacity=capacity))
    async with world.boot() as root:
        for number in range(capacity):
            await world.spawn_idle(f"idle_{number + 1}")
        async with world.explored(trouble):
            began = trio.current_time()
            outcome = await world.call("spawner", partial(root.spawn, "new", "go"))
            seconds = round(trio.current_time() - began)
        stalled = world.count(FaultInjected, fault=Fault.STALL)
        # Each stall costs a third of the caller's patience.
        if (struck := world.count(FaultInjected)) < 3:
            world.expect("the spawn", outcome, "ok" if struck < capacity else "NoSlot")
            world.expect("the time that it took", seconds, stalled * world.config.patience / 3)
        hocket.sometimes("the spawn passed over a stuck victim", stalled and outcome == "ok")
        hocket.sometimes(
            "a victim that could not be saved stayed", world.count(events.VictimSpared)
        )
        hocket.sometimes("no victim could go", outcome == "NoSlot")
        await world.rest()
        world.expect("why the first victim stays now", await root.unload("idle_1"), None)
    return outcome


@scenario(
    "wait-during-eviction",
    "A victim's wait takes a result as it is saved and stopped, and that write may stall",
    flaws=[eviction.REFUSED_TOO_LATE],
    isolated=True,
)
async def wait_during_eviction(design: Design | None) -> object:
    world = World(design, Config(capacity=2, idle_mail="parks"))
    async with world.boot() as root:
        victim = Handle(root.tree, await world.spawn_idle("a"))
        await victim.spawn("helper", "help")
        await world.rest()
        await root.unload("a/helper")
        await root.spawn("busy", "block")
        async with world.explored(Faults({Operation.ROLLOUT_APPEND: (Fault.STALL,)}, horizon=1)):
            outcomes = await world.race(
                {"waiter": partial(victim.wait, "helper"), "loader": partial(root.load, "a/helper")}
            )
        evicted = world.count(events.ResidentRemoved) > 0
        hocket.sometimes("the load gave up on its victim", outcomes["loader"] == "NoSlot")
        hocket.sometimes("it was too late to give up", outcomes["loader"] == "OutcomeUnknown")
    return {**outcomes, "evicted": evicted}
