"""Waits that race their causes, and results on their way to those who asked (M1, M3)."""

from functools import partial

import trio
import trio.testing

import hocket
from hocket_actors import Config, Design, Handle, State, Turn, Version, events
from hocket_actors.status import SHUTDOWN
from hocket_actors.stores.memory import Fault
from hocket_actors.stores.storage import Operation
from hocket_scenarios.defining import require, scenario
from hocket_scenarios.faults import CRASH, FaultInjected, Faults
from hocket_scenarios.flaws import delivery, storage, waiting
from hocket_scenarios.world import Call, World


@scenario(
    "follow-up-result",
    "An agent follows up one that is not its child, and the process may die as that one answers",
    flaws=[delivery.RESULT_TO_PARENT_ONLY],
    isolated=True,
)
async def follow_up_result(design: Design | None) -> object:
    world = World(design, Config())
    async with world.boot() as root:
        child = await Handle(root.tree, await world.spawn_idle("a")).spawn("b", "first task")
        await root.read_mail()

        async def ask() -> None:
            await root.follow_up(child, "task")
            if await root.wait_for_mail():
                world.expect("who has answered", (await root.status(child)).state, State.COMPLETED)

        async with world.explored(Faults({Operation.MAIL_PUT: (CRASH,)}, horizon=2)):
            await world.call("requester", ask)
    crashed, ended = world.crashed, world.count(events.TurnEnded)
    async with world.boot() as root:
        told = [mail.sender for mail in await root.read_mail()]
    hocket.sometimes("the requester got the result", told and not crashed)
    hocket.sometimes("recovery sent it the result", told and crashed and ended)
    return told


@scenario(
    "wait-for-cause",
    "Callers wait for mail and for an interrupted agent, which is evicted, and revived or closed",
    flaws=[waiting.MAIL_WAKES_NOBODY, waiting.COLD_TARGET_FORGOTTEN],
    isolated=True,
)
async def wait_for_cause(design: Design | None) -> object:
    world = World(design, Config(capacity=1))
    async with world.boot() as root:
        agent = await root.spawn("a", "block")
        await root.interrupt(agent)
        await world.rest()
        evicted = hocket.choose(("never", "before", "meanwhile"), "when the agent is evicted")
        if evicted == "before":
            await root.unload(agent)
        late = hocket.choose((False, True), "the cause comes once the waiter is blocked")
        closed = hocket.choose((False, True), "the agent is closed")
        waits: dict[str, Call] = {
            "for the agent": partial(root.wait, agent),
            "for either": partial(root.wait, "/root", agent),
            "for mail": root.wait_for_mail,
        }
        wait = hocket.choose(list(waits), "the wait")

        answers: list[object] = []

        async def waiter() -> None:
            answers.append(await waits[wait]())

        async def cause() -> None:
            if late:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(waits[wait], name="waiter who gives up")
                    await trio.testing.wait_all_tasks_blocked()  # Never, if a waiter polls.
                    nursery.cancel_scope.cancel()
            if evicted == "meanwhile":
                await root.unload(agent)
            await (root.close(agent) if closed else root.follow_up(agent, "task"))

        async with world.explored():
            await world.race({"waiter": waiter, "cause": cause})
        timed_out = world.count(events.WaitTimedOut) > 0
        world.expect("whether it timed out", timed_out, closed and wait == "for mail")
        if late and closed and evicted == "never" and wait != "for mail":
            world.expect("what a blocked waiter was told", answers, [{agent: SHUTDOWN}])
        hocket.sometimes("a wait outlasted an eviction", evicted == "meanwhile" and not timed_out)
        hocket.sometimes("no mail ever came", timed_out)
    return {"wait": wait, "timed out": timed_out}


# Not isolated: the turn's tasks share the Turn.
@scenario(
    "delegation",
    "A turn waits for several helpers at once while it records a reply, and may be interrupted",
    flaws=[waiting.WAITS_WRITE_AT_ONCE],
)
async def delegation(design: Design | None, *, helpers: int = 2) -> object:
    require(1, helpers=helpers)

    async def delegate(turn: Turn) -> str:
        if turn.text == "delegate":
            async with trio.open_nursery() as nursery:
                for number in range(helpers):
                    nursery.start_soon(turn.wait, await turn.spawn(f"helper_{number}", "help"))
                for _ in range(helpers + 2):
                    await turn.record(turn.step, "waiting")
        return "done"

    world = World(design, Config(capacity=helpers + 1), delegate)
    async with world.boot() as root:
        interrupts = hocket.choose((False, True), "interrupt the job")
        async with world.explored():
            await world.call("user", partial(root.spawn, "job", "delegate"))
            if interrupts:
                await world.call("user", partial(root.wait, "job/helper_0"))
                await world.call("user", partial(root.interrupt, "job"))
        await world.rest()
        status, unread = await root.status("job"), len(await root.unread("job"))
        if not interrupts:
            world.expect("the job's answer and unread mail", (status.text, unread), ("done", 0))
        hocket.sometimes("the job's waits took every result", not unread)
    return {"status": status.state.value, "unread": unread}


@scenario(
    "wait-beside-turn",
    "The user waits for a child as /root, while a turn of /root itself starts or is under way",
    flaws=[delivery.WAIT_LEAVES_RESULT],
    isolated=True,
)
async def wait_beside_turn(design: Design | None) -> object:
    async def think(turn: Turn) -> str:
        await trio.sleep(5 if turn.text == "think" else 0)
        return "done"

    world = World(design, Config(), think)
    async with world.boot() as root:

        async def ask() -> None:
            await root.wait(await root.spawn("a", "task"))
            world.expect("the wait in whole seconds", int(trio.current_time() - began), 0)

        began = trio.current_time()
        async with world.explored():
            await world.race({"waiter": ask, "user": partial(root.prompt, "think")})
        world.expect("the unread mail", await root.unread(root.agent), ())
        first = (await root.history(root.agent)).mail[0]
        hocket.sometimes("the result came before the turn", first.is_result)
        hocket.sometimes("the turn came first", not first.is_result)
    return first.kind.value


@scenario(
    "result-in-transit",
    "A resume looks for a child's last result just as the parent reads it",
    flaws=[storage.HISTORY_BEFORE_MAILBOX],
    isolated=True,
)
async def result_in_transit(design: Design | None) -> object:
    world = World(design, Config(version=Version.V1))
    async with world.boot() as root:
        await root.close(agent := await world.spawn_idle("a"))

        async def read() -> None:
            await trio.testing.wait_all_tasks_blocked()
            await root.read_mail()

        slow = Faults({Operation.ROLLOUT_READ: (Fault.LATE, Fault.STALL)}, horizon=4)
        async with world.explored(slow):
            await world.race({"resumer": partial(root.resume, agent), "reader": read})
        hocket.sometimes("the read fell within the resume", world.count(FaultInjected))
        return len(await root.read_mail())
