"""Turns that race their own mail, interrupts and replies (M1 to M4, R5, R8)."""

import contextlib
from functools import partial

import trio

import hocket
from hocket_actors import (
    Config,
    Design,
    InvalidRequest,
    Policy,
    Settings,
    StaleStep,
    State,
    Step,
    Turn,
    Version,
    events,
)
from hocket_scenarios.defining import require, scenario
from hocket_scenarios.flaws import delivery, eviction, registry, turns
from hocket_scenarios.world import World


@scenario(
    "interrupt-completion",
    "An interrupt races the end of a turn, and then the slot is needed",
    flaws=[turns.INTERRUPT_ALWAYS_ENDS, eviction.INTERRUPTED_STAYS],
    isolated=True,
)
async def interrupt_completion(design: Design | None) -> object:
    world = World(design, Config(capacity=1))
    async with world.boot() as root:
        agent = await world.spawn_idle("a")
        async with world.explored():
            await world.call("caller", partial(root.follow_up, agent, "task"))
            found = (await root.interrupt(agent)).state
        await world.rest()
        ended = (await root.status(agent)).state
        hocket.sometimes("the interrupt won", ended is State.INTERRUPTED)
        hocket.sometimes(
            "the turn completed although the interrupt found it running",
            found is State.RUNNING and ended is State.COMPLETED,
        )
        spawn = await world.call("spawner", partial(root.spawn, "b", "go"))
    return {"found": found.value, "ended": ended.value, "spawn": spawn}


@scenario(
    "interrupted-step",
    "An interrupt or a close races a turn that takes mail into its history and records a reply",
    flaws=[delivery.HAND_OVER_INTERRUPTED],
    isolated=True,
)
async def interrupted_step(design: Design | None) -> object:
    async def step_on(turn: Turn) -> str:
        if turn.text == "step on":
            await turn.wait_for_mail()
            await turn.record(await turn.next_step(), "a reply")
        return "done"

    world = World(design, Config(), step_on)
    async with world.boot() as root:
        agent = await root.spawn("a", "step on")
        stop = root.close if hocket.choose((False, False, True), "close it") else root.interrupt
        async with world.explored():
            await world.call("caller", partial(root.send, agent, "note"))
            await world.call("caller", partial(stop, agent))
        read, replied = world.count(events.MailRead), world.count(events.ReplyRecorded)
        hocket.sometimes("the turn was stopped before it read the mail", not read)
        hocket.sometimes("it was stopped between the mail and the reply", read and not replied)
        await root.resume(agent)
        await root.follow_up(agent, "task")
    return {"read": read, "replied": replied}


@scenario(
    "mail-order",
    "A sender keeps writing while its recipient's turns start and end",
    flaws=[delivery.LOST_WAKE_UP, delivery.TASKS_FIRST, delivery.EVERY_WAKE_STARTS_A_TURN],
    isolated=True,
)
async def mail_order(design: Design | None, *, rounds: int = 1) -> object:
    require(1, rounds=rounds)
    world = World(design, Config(capacity=1))
    async with world.boot() as root:
        agent = await world.spawn_idle("a")
        async with world.explored():
            await world.call("sender", partial(root.follow_up, agent, "task 0"))
            for number in range(1, rounds + 1):
                await world.call("sender", partial(root.send, agent, f"note {number}"))
                await world.call("sender", partial(root.follow_up, agent, f"task {number}"))
        count = world.count(events.TurnStarted)
        hocket.sometimes("one turn read several tasks", count <= rounds)
        hocket.sometimes("each task had a turn of its own", count > rounds)
    return {"turns": count}


@scenario(
    "overlapping-retry",
    "A follow-up is tried again while its first try is under way, and each caller then waits",
    flaws=[delivery.RETRY_OVERTAKES],
    isolated=True,
)
async def overlapping_retry(design: Design | None) -> object:
    world = World(design, Config(capacity=1))
    async with world.boot() as root:
        agent = await world.spawn_idle("a")

        async def ask() -> None:
            await root.follow_up(agent, "fail", request_id="once")
            for status in (await root.wait(agent)).values():
                world.expect("what a wait gave after the follow-up", status.state, State.ERRORED)

        async with world.explored():
            outcomes = await world.race({"first try": ask, "second try": ask})
        hocket.sometimes("both tries had one turn", world.count(events.TurnStarted) == 1)
    return outcomes


async def move_on_without_the_reply(turn: Turn) -> None:
    async def reply_to(step: Step) -> None:
        await trio.lowlevel.checkpoint()
        with contextlib.suppress(StaleStep, InvalidRequest):
            await turn.record(step, "a slow reply")

    async with trio.open_nursery() as nursery:
        nursery.start_soon(reply_to, turn.step, name="model")
        await trio.lowlevel.checkpoint()
        with contextlib.suppress(InvalidRequest):
            await turn.next_step()


# Not isolated: the turn's two tasks share the Turn.
@scenario(
    "late-reply",
    "A model's reply arrives as its turn moves on to the next step",
    flaws=[turns.STEP_UNCHECKED],
)
async def late_reply(design: Design | None) -> object:
    world = World(design, Config(), move_on_without_the_reply)
    async with world.boot() as root:
        async with world.explored():
            await world.call("user", partial(root.prompt, "think"))
        recorded = world.count(events.ReplyRecorded)
        moved_on = world.count(events.StepBegan, step=2)
        hocket.sometimes("the reply came in time", recorded)
        hocket.sometimes("the reply was refused", not recorded)
    return {"recorded": recorded, "steps": 1 + moved_on}


# Not isolated: the task and the Worker share the Turn.
@scenario(
    "stray-task",
    "A task that a turn started outlives it, records a reply as the turn ends, and waits",
    flaws=[turns.TURN_LEFT_OPEN],
)
async def stray_task(design: Design | None) -> object:
    async def stray(turn: Turn) -> None:
        with contextlib.suppress(StaleStep):
            await turn.record(turn.step, "a slow reply")
        await trio.sleep(1)
        await world.call("model", partial(ask, turn))

    async def ask(turn: Turn) -> None:
        await turn.wait(await turn.spawn("helper", "help"))
        world.expect("the unread mail", await turn.unread(turn.agent), ())

    async def leave_a_task(turn: Turn) -> str:
        if turn.text == "think":
            nursery.start_soon(stray, turn, name="model")
            await trio.lowlevel.checkpoint()
        return "done"

    world = World(design, Config(), leave_a_task)
    async with world.boot() as root, trio.open_nursery() as nursery:
        async with world.explored():
            await world.call("user", partial(root.prompt, "think"))
        recorded = world.count(events.ReplyRecorded)
        hocket.sometimes("the reply came in time", recorded)
        hocket.sometimes("the reply was refused", not recorded)
    return {"recorded": recorded}


@scenario(
    "cold-parent",
    "A child finishes while its parent is being evicted",
    flaws=[delivery.COLD_PARENT_DROPPED],
    isolated=True,
)
async def cold_parent(design: Design | None) -> object:
    async def delegate(turn: Turn) -> str:
        if turn.text == "delegate":
            await turn.spawn("child", "first task")
        return "done"

    world = World(design, Config(capacity=2, idle_mail="parks"), delegate)
    async with world.boot() as root:
        parent = await root.spawn("parent", "delegate")
        await world.rest()
        async with world.explored():
            outcomes = await world.race(
                {
                    "caller": partial(root.follow_up, "parent/child", "task"),
                    "evictor": partial(root.unload, parent),
                }
            )
        unread = len(await root.unread(parent))
        cold = world.count(events.ResidentRemoved, agent=parent)
        hocket.sometimes("a result waits for a cold parent", cold and unread)
    return {**outcomes, "unread": unread}


@scenario(
    "short-lived-child",
    "A V1 child ends at once, and is closed as soon as it has",
    flaws=[delivery.LATE_WATCHER],
    isolated=True,
)
async def short_lived_child(design: Design | None) -> object:
    world = World(design, Config(version=Version.V1))
    async with world.boot() as root:
        async with world.explored():
            await world.call("parent", partial(root.spawn, "a", "fail"))
            await root.wait("a")
            await world.call("parent", partial(root.close, "a"))
        told = [mail.kind.value for mail in (await root.history(root.agent)).mail]
        hocket.sometimes("the parent heard of a child that is gone", told)
    return told


@scenario(
    "reload-status",
    "A finished agent is evicted and reloaded without a turn, and then the runtime restarts",
    flaws=[registry.RELOAD_FORGETS_STATUS, registry.EVICTION_ERASES_STATUS],
    isolated=True,
)
async def reload_status(design: Design | None) -> object:
    world = World(design, Config(capacity=1))
    async with world.boot() as root:
        agent = await root.spawn("a", hocket.choose(("work", "fail"), "task"))

        async def look_and_load() -> None:
            world.expect("the status", (await root.status(agent)).is_final, True)
            await root.load(agent)

        async with world.explored():
            await world.race({"evictor": partial(root.unload, agent), "loader": look_and_load})
        reloaded = world.count(events.SessionStarted) > 0
        hocket.sometimes("the agent was reloaded without a turn", reloaded)
        hocket.sometimes("the agent stayed cold", not reloaded)
    async with world.boot() as root:
        status = await root.status(agent)
    return {"reloaded": reloaded, "status": status.state.value}


@scenario(
    "policy-change",
    "The policy changes while a cold agent is woken",
    flaws=[registry.STALE_POLICY],
    isolated=True,
)
async def policy_change(design: Design | None) -> object:
    async def tell_policy(turn: Turn) -> str:
        return turn.step.policy.approval

    world = World(design, Config(capacity=1), tell_policy)
    async with world.boot() as root:
        agent = await world.spawn_idle("a", cold=True)
        async with world.explored():
            await world.race(
                {
                    "user": partial(root.configure, Settings(policy=Policy(approval="never"))),
                    "caller": partial(root.follow_up, agent, "task"),
                }
            )
        approval = (await root.status(agent)).text
        hocket.sometimes("the reload took the new policy", approval == "never")
        hocket.sometimes("the reload came first", approval != "never")
        await root.refresh(agent)
        await root.follow_up(agent, "task")
        await world.rest()
        world.expect("the policy after a refresh", (await root.status(agent)).text, "never")
    return approval
