"""Spawns and turns that compete for a name or for the last place under a limit (M5, M6)."""

from collections.abc import Awaitable, Callable
from functools import partial

import attrs

import hocket
from hocket_actors import Agent, Config, DepthLimit, Design, State, Turn, Version, events
from hocket_scenarios.defining import require, scenario
from hocket_scenarios.flaws import registry
from hocket_scenarios.world import Call, World


@scenario(
    "same-name",
    "Several spawns want one name, with or without a shared request id",
    flaws=[registry.PATH_UNRESERVED],
    isolated=True,
)
async def same_name(design: Design | None, *, spawners: int = 2) -> object:
    require(1, spawners=spawners)
    request_id = hocket.choose((None, "once"), "request id")
    world = World(design, Config())
    async with world.boot() as root:
        spawn = partial(root.spawn, "a", "block", request_id=request_id)
        async with world.explored():
            outcomes = await world.race({f"spawner {n + 1}": spawn for n in range(spawners)})
        results = sorted(outcomes.values())
        hocket.sometimes("the name was taken", "AlreadyRegistered" in results)
        hocket.sometimes("a retry came while the spawn was under way", "OutcomeUnknown" in results)
        hocket.sometimes("a retry got the same child", results.count("ok") > 1)
    return results


@scenario(
    "unknown-path",
    "Mail is sent to a path whose spawn is under way, and may find no slot",
    flaws=[registry.RESERVATION_RESOLVES],
    isolated=True,
)
async def unknown_path(design: Design | None) -> object:
    world = World(design, Config(capacity=1, idle_mail="parks"))
    async with world.boot() as root:
        if hocket.choose((False, True), "the slot is taken"):
            await root.spawn("busy", "block")
        async with world.explored():
            outcomes = await world.race(
                {
                    "spawner": partial(root.spawn, "a", "block"),
                    "sender": partial(root.send, "a", "note"),
                }
            )
        hocket.sometimes("the path was unknown", outcomes["sender"] == "UnknownAgent")
        hocket.sometimes("the path was known", outcomes["sender"] == "ok")
        hocket.sometimes("the spawn found no slot", outcomes["spawner"] == "NoSlot")
    return outcomes


@scenario(
    "registered-limit",
    "V1 spawns compete for the last place, while finished agents keep theirs",
    flaws=[registry.RESERVATIONS_UNCOUNTED],
    isolated=True,
)
async def registered_limit(design: Design | None, *, spawners: int = 2, limit: int = 2) -> object:
    require(1, spawners=spawners, limit=limit)
    world = World(design, Config(version=Version.V1, max_registered=limit))
    async with world.boot() as root:
        for number in range(1, limit):
            await world.spawn_idle(f"finished_{number}")
        async with world.explored():
            outcomes = await world.race(
                {f"spawner {n}": partial(root.spawn, f"new_{n}", "go") for n in range(spawners)}
            )
        hocket.sometimes("a spawn was refused", "RegisteredLimit" in outcomes.values())
    return outcomes


@scenario(
    "depth-limit",
    "A V1 agent at the greatest depth spawns a child, or resumes a closed agent",
    flaws=[registry.DEPTH_UNCHECKED],
    isolated=True,
)
async def depth_limit(design: Design | None, *, depth: int = 2) -> object:
    """It is then resumed by id, under a lower limit."""
    require(1, depth=depth)
    action = hocket.choose(("spawn", "resume"), "what the deepest agent does")

    async def descend(turn: Turn) -> str:
        if turn.text == "descend":
            if action == "resume" and turn.agent.depth == depth:
                await turn.resume(closed)
            else:
                await turn.spawn("deeper", "descend")
        return "done"

    config = Config(version=Version.V1, max_depth=depth, max_registered=depth + 1)
    world = World(design, config, descend)
    async with world.boot() as root:
        closed = await world.spawn_idle("closed")
        await root.close(closed)
        async with world.explored():
            await world.call("caller", partial(root.spawn, "deeper", "descend"))
        error = (await root.status("/".join(["deeper"] * depth))).text or ""
        refused = error.startswith(DepthLimit.__name__)
        hocket.sometimes("a spawn was too deep", refused and action == "spawn")
        hocket.sometimes("a resume was too deep", refused and action == "resume")
        deepest = (await root.list_agents())[-1].agent
    if depth > 1:
        world.config = attrs.evolve(config, max_depth=depth - 1)
        async with world.boot() as root:
            await world.call("resumer", partial(root.resume, deepest))
    return {"action": action, "refused": refused}


@scenario(
    "running-limit",
    "More idle agents are given tasks than may run at once",
    flaws=[registry.COUNTED_AT_START],
    isolated=True,
)
async def running_limit(design: Design | None, *, agents: int = 2, limit: int = 1) -> object:
    require(1, agents=agents, limit=limit)
    world = World(design, Config(capacity=agents, max_running=limit))
    async with world.boot() as root:
        idle = [await world.spawn_idle(f"idle_{number + 1}") for number in range(agents)]
        async with world.explored():
            outcomes = await world.race(
                {f"caller {n}": partial(root.follow_up, one, "go") for n, one in enumerate(idle, 1)}
            )
        hocket.sometimes("a task was refused", "RunningLimit" in outcomes.values())
        hocket.sometimes("all took turns", world.count(events.TurnStarted) == agents)
        # A retry takes a permit and gives it back, which must leave the turn its own.
        for agent in (*idle[:limit], idle[0], idle[-1]):
            await world.call("caller", partial(root.follow_up, agent, "block", request_id="once"))
            await world.rest()
    return outcomes


@scenario(
    "recovered-turns",
    "After a restart more agents have tasks than may run, and they are loaded at once",
    flaws=[registry.RECOVERY_UNLIMITED],
    isolated=True,
)
async def recovered_turns(design: Design | None, *, agents: int = 2) -> object:
    require(2, agents=agents)
    world = World(design, Config(capacity=agents))
    async with world.boot() as root:
        for name in (f"agent_{number + 1}" for number in range(agents)):
            await root.spawn(name, "block")
            await world.rest()
            await root.follow_up(name, hocket.choose(("work", "block"), "the task that is left"))
    world.config = Config(capacity=agents, max_running=1)
    async with world.boot() as root:
        first, *others = root.resumed.agents[1:]
        world.expect("who is waiting", root.resumed.waiting, (first, *others))
        meddles: dict[str, Callable[[Agent], Awaitable[object]]] = {
            "follow up": partial(root.follow_up, text="more"),
            "interrupt": root.interrupt,
            "close": root.close,
        }
        meddle = meddles[hocket.choose(list(meddles), "what the caller does next")]

        async def load_and_meddle() -> None:
            await root.load(first)
            await meddle(first)

        calls: dict[str, Call] = {f"loader of {one}": partial(root.load, one) for one in others}
        async with world.explored():
            outcomes = await world.race({"caller": load_and_meddle, **calls})
        hocket.sometimes("a task was refused", outcomes["caller"] == "RunningLimit")
        hocket.sometimes("a task waits for room", world.count(events.TurnStarted) < agents)
        # Each interrupt makes room for the next.
        for agent in (first, *others) * agents:
            await world.call("interrupter", partial(root.interrupt, agent))
            await world.rest()
        for one in await root.list_agents():
            world.expect(f"whether {one.agent} runs", one.status.state is State.RUNNING, False)
    return outcomes
