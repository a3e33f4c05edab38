"""Entering and leaving `open_runtime` while the store is slow, or work is under way (M7)."""

import contextlib
from functools import partial

import trio

import hocket
from hocket_actors import AgentError, Config, Design, OutcomeUnknown, Turn, Version, events
from hocket_actors.stores.memory import STALL_SECONDS, Fault
from hocket_actors.stores.storage import Operation
from hocket_scenarios.defining import scenario
from hocket_scenarios.flaws import topology, turns, waiting
from hocket_scenarios.invariants.base import timers_fire_early
from hocket_scenarios.world import World, answer


@scenario(
    "slow-opening",
    "Each of a resume's listings of one store stalls, for less than the patience or for more",
    flaws=[waiting.SILENT_RESUME],
    isolated=True,
)
async def slow_opening(design: Design | None) -> object:
    world = World(design, Config(version=Version.V1))
    async with world.boot():
        for name in "abc":
            await world.spawn_idle(name)
    patient = hocket.choose((True, False), "the patience outlasts a stall")
    world.config = Config(patience=STALL_SECONDS * (3.5 if patient else 0.5), max_depth=2)
    listing = hocket.choose((Operation.GRAPH_LIST, Operation.MAIL_LIST), "what stalls")
    back, began = 0, trio.current_time()
    with hocket.explored(), contextlib.suppress(OutcomeUnknown), contextlib.ExitStack() as slow:
        slow.enter_context(world.outage(listing, Fault.STALL))
        async with world.open() as root:
            # The limit is on the resume alone, whatever is registered later.
            slow.close()
            await root.spawn("d", "task")
            await trio.sleep(2 * world.config.patience)
            back = len(await root.list_agents())
    world.expect("the number of agents", back, 5 if patient else 0)
    if not patient:
        seconds = round(trio.current_time() - began)
        world.expect("the time until it gave up", seconds, world.config.patience)
    hocket.sometimes("a slow resume was let finish", back)
    hocket.sometimes("a stuck resume was given up", not back)
    return back


@scenario(
    "resumed-turn",
    "A restart finds a task for /root, whose turn looks for the agents that are being resumed",
    flaws=[topology.WOKEN_BEFORE_THE_WALK],
    isolated=True,
)
async def resumed_turn(design: Design | None) -> object:
    async def count_agents(turn: Turn) -> str:
        if turn.text == "count":
            return str(len(await turn.list_agents(cold=True)))
        return await answer(turn)

    version = hocket.choose((Version.V2, Version.V1), "version")
    world = World(design, Config(version=version), count_agents)
    async with world.boot() as root:
        await world.spawn_idle("a")
        await root.prompt("block")
        await world.rest()
        await root.prompt("count")
    with hocket.explored():
        async with world.boot() as root:
            await world.rest()
            found = (await root.status(root.agent)).text
    world.expect("the number of agents that the turn found", found, "2")
    hocket.sometimes("the task ran after the restart", found)
    return found


@scenario(
    "leaving",
    "The user's block ends or raises while a turn runs and a call is under way, or is stuck",
    flaws=[turns.EXIT_AWAITS_TURNS],
)
async def leaving(design: Design | None) -> object:
    raises = hocket.choose((False, True), "the block raises")
    stuck = hocket.choose((None, Operation.MAIL_PUT, Operation.ROLLOUT_SYNC), "what is stuck")
    world, raised = World(design, Config()), False
    outcomes: dict[str, str] = {}

    async def send() -> None:
        outcomes["sender"] = await world.call("sender", partial(root.send, "a", "note"))

    with hocket.explored(), contextlib.ExitStack() as outage:
        async with trio.open_nursery() as nursery:
            try:
                async with world.open() as root:
                    await root.spawn("a", "block")
                    await world.rest()
                    if stuck:
                        outage.enter_context(world.outage(stuck, Fault.STALL))
                    nursery.start_soon(send, name="sender")
                    began = trio.current_time()
                    if raises:
                        raise LookupError
            except LookupError:
                raised = True
            except AgentError:
                if not timers_fire_early():
                    raise
                return None
    waited = world.config.patience if stuck is Operation.ROLLOUT_SYNC else 0
    world.expect("whether the error came out", raised, raises)
    world.expect("the time that leaving took", round(trio.current_time() - began), waited)
    for call in root.status, root.close:
        world.expect("a later call", await world.call("user", partial(call, "a")), "Stopped")
    world.expect("the turns that were ended", world.count(events.TurnEnded), 1)
    saved = 0 if stuck is Operation.ROLLOUT_SYNC else 2
    world.expect("the rollouts that were saved", world.count(events.RolloutSaved), saved)
    hocket.sometimes("the call was cut off", outcomes["sender"] == "OutcomeUnknown")
    hocket.sometimes("the call was acknowledged", outcomes["sender"] == "ok")
    async with world.boot():
        return outcomes
