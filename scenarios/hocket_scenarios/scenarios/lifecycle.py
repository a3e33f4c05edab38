"""Closing, resuming and the graph that remembers both (G1 to G7, V1 to V5, T1 to T5, M7)."""

import contextlib
from functools import partial

import trio

import hocket
from hocket_actors import Agent, AgentPath, Config, Design, Handle, ThreadId, Version, events
from hocket_actors.status import INTERRUPTED, SHUTDOWN
from hocket_actors.stores.memory import STALL_SECONDS, Fault
from hocket_actors.stores.storage import EdgeStatus, Operation
from hocket_scenarios.defining import require, scenario
from hocket_scenarios.faults import FaultInjected, Faults
from hocket_scenarios.flaws import registry, residency, storage, topology, turns, waiting
from hocket_scenarios.world import Call, World

ORPHAN = ThreadId("t0-9")


@scenario(
    "close-resume",
    "A running agent is closed and resumed at once",
    flaws=[residency.DYING_SESSION, turns.STOP_WITHOUT_DRAINING, storage.CLOSE_DELETES_HISTORY],
    isolated=True,
)
async def close_resume(design: Design | None) -> object:
    world = World(design, Config(version=hocket.choose((Version.V1, Version.V2), "version")))
    async with world.boot() as root:
        agent = await root.spawn("a", "block")
        waits = hocket.choose((False, True), "the resumer waits until it sees the agent stop")

        async def resume() -> None:
            if waits:
                await root.wait(agent)
            if (resumed := await root.resume(agent)).status == SHUTDOWN:
                world.expect("who came back, if it has been shut down", resumed.agents, (agent,))

        async with world.explored():
            outcomes = await world.race({"closer": partial(root.close, agent), "resumer": resume})
        back = world.count(events.SessionStarted) > 0
        waited = world.count(events.CallerWaited, behind="close")
        hocket.sometimes("the resume waited for the close", waited)
        hocket.sometimes("the resume came first", not back)
    return {**outcomes, "back": back}


@scenario(
    "stuck-close",
    "A V1 agent stalls while it is closed, and its parent tries again and then resumes it",
    flaws=[waiting.UNBOUNDED_WAIT, waiting.STUCK_SESSION_FORGOTTEN],
    isolated=True,
)
async def stuck_close(design: Design | None) -> object:
    stall = Faults(
        {Operation.ROLLOUT_APPEND: (Fault.STALL,), Operation.ROLLOUT_SYNC: (Fault.STALL,)},
        horizon=2,
    )
    world = World(design, Config(version=Version.V1, max_registered=1))
    async with world.boot() as root:
        agent = await root.spawn("a", "block")
        async with world.explored(stall):
            outcomes = [
                await world.call("parent", partial(call, agent))
                for call in (root.close, root.close, root.resume)
            ]
        hocket.sometimes("the close ended in time", outcomes[0] == "ok")
        hocket.sometimes("the outcome was unknown", outcomes[0] == "OutcomeUnknown")
    return outcomes


async def _after(seconds: float, call: Call) -> None:
    await trio.sleep(seconds)
    await call()


@scenario(
    "close-behind-senders",
    "A close waits for a sender whose write has stalled, and another sender comes meanwhile",
    flaws=[residency.CLOSE_STARVED],
    isolated=True,
)
async def close_behind_senders(design: Design | None) -> object:
    world = World(design, Config(patience=2 * STALL_SECONDS))
    async with world.boot() as root:
        agent = await world.spawn_idle("a")

        send = partial(root.send, agent, "note")
        async with world.explored(Faults({Operation.MAIL_PUT: (Fault.STALL,)}, horizon=1)):
            outcomes = await world.race(
                {
                    "first sender": send,
                    "closer": partial(_after, 1, partial(root.close, agent)),
                    "late sender": partial(_after, 2, send),
                }
            )
        world.expect("the outcomes", list(outcomes.values()), ["ok", "ok", "UnknownAgent"])
        waited = world.count(events.CallerWaited, behind="close")
        world.expect("whether a caller waited", bool(waited), bool(world.count(FaultInjected)))
        hocket.sometimes("the late sender waited", waited)
    return outcomes


@scenario(
    "subtree-races",
    "While a subtree is resumed or closed, rivals close, resume or spawn at its other levels",
    flaws=[topology.LISTING_TRUSTED, registry.NAME_GIVEN_AWAY],
    isolated=True,
)
async def subtree_races(design: Design | None, *, rivals: int = 2) -> object:
    """A stall holds the first caller at any one of its steps, for the rivals to come between."""
    require(1, rivals=rivals)
    version = hocket.choose((Version.V1, Version.V2), "version")
    config = Config(version=version, capacity=6, max_depth=3, idle_mail="parks")
    world = World(design, config)
    async with world.boot() as root:
        top = await world.spawn_idle("a")
        middle = await Handle(root.tree, top).spawn("b", "first task")
        leaves = [await Handle(root.tree, middle).spawn(name, "block") for name in "xy"]
        await world.rest()
        first: Call = partial(root.close, top)
        stall = Faults({Operation.ROLLOUT_SYNC: (Fault.STALL,)}, horizon=4)
        if hocket.choose((True, True, False), "the subtree starts closed"):
            await first()
            first = partial(root.resume, top)
            # A descendant's row is read just before its gate is taken, or just after.
            at = hocket.choose((Operation.INDEX_READ, Operation.GRAPH_LIST), "what stalls")
            stall = Faults({at: (Fault.STALL, Fault.LATE)}, horizon=5)

        moves: dict[str, list[Call]] = {
            "close the leaves": [partial(root.close, leaf) for leaf in leaves],
            "close the middle": [partial(root.close, middle)],
            "close the top": [partial(root.close, top)],
            "resume from below": [partial(root.resume, one) for one in (*leaves, middle, top)],
            "take the middle's name": [partial(Handle(root.tree, top).spawn, "b", "go")],
            "take a leaf's name": [partial(Handle(root.tree, middle).spawn, "y", "go")],
        }
        outcomes: dict[str, str] = {}

        async def make(name: str, calls: list[Call], late: bool) -> None:
            if late:
                await trio.sleep(1)
            for call in calls:
                outcomes[name] = await world.call(name, call)

        async with world.explored(stall), trio.open_nursery() as nursery:
            nursery.start_soon(make, "caller", [first], False, name="caller")
            for name in (f"rival {number + 1}" for number in range(rivals)):
                move = moves[hocket.choose(list(moves), "what a rival does")]
                late = hocket.choose((True, True, False), "it comes once the others are blocked")
                nursery.start_soon(make, name, move, late, name=name)
        hocket.sometimes("a resume found a child closed", world.count(events.ResumeSkipped))
        hocket.sometimes("a name was kept", "AlreadyRegistered" in outcomes.values())
    return dict(sorted(outcomes.items()))


@scenario(
    "namesakes",
    "A close takes another's child from below its path, while that child's own line is resumed",
    flaws=[registry.RESUMED_INTO_A_CLOSE],
    isolated=True,
)
async def namesakes(design: Design | None) -> object:
    """Two lines have had the paths `a` and `a/b`. The old leaf and the new `a/b` are back by id."""
    version = hocket.choose((Version.V1, Version.V2), "version")
    world = World(design, Config(version=version, capacity=4, max_depth=3, idle_mail="parks"))
    async with world.boot() as root:

        async def closed_line(names: str) -> list[Agent]:
            line = [root.agent]
            for name in names:
                line.append(await Handle(root.tree, line[-1]).spawn(name, "block"))
            await root.close(line[1])
            return line[1:]

        *old, leaf = await closed_line("abc")
        _, usurper = await closed_line("ab")
        await root.resume(leaf)
        await root.resume(usurper)
        wanted = hocket.choose(old, "who is resumed")

        async def resume() -> None:
            await root.wait(usurper)
            await root.resume(wanted)

        async with world.explored():
            outcomes = await world.race({"closer": partial(root.close, usurper), "resumer": resume})
        refused = world.count(events.ResumeSkipped) or outcomes["resumer"] != "ok"
        hocket.sometimes("the resume came too early", refused)
        hocket.sometimes("the whole line came back", not refused)
    return outcomes


@scenario(
    "left-out",
    "A failing graph leaves an agent out of a restart, and its name is wanted or it is resumed",
    flaws=[registry.NAME_GIVEN_AWAY],
    isolated=True,
)
async def left_out(design: Design | None) -> object:
    world = World(design, Config(version=hocket.choose((Version.V2, Version.V1), "version")))
    async with world.boot() as root:
        await root.close(closed := await world.spawn_idle("a"))
        agent = await world.spawn_idle("a")
    with contextlib.ExitStack() as outage:
        outage.enter_context(world.outage(Operation.GRAPH_LIST))
        async with world.boot() as root:
            if graph_back := hocket.choose((True, False), "the graph works again"):
                outage.close()
            others: dict[str, Call] = {
                "resume it": partial(root.resume, agent),
                "resume its namesake": partial(root.resume, closed),
                "close it": partial(root.close, "a"),
            }
            other = hocket.choose(list(others), "what the other caller does")
            async with world.explored():
                outcomes = await world.race(
                    {"spawner": partial(root.spawn, "a", "go"), "other": others[other]}
                )
            if graph_back and other != "close it":
                world.expect("the spawn", outcomes["spawner"], "AlreadyRegistered")
            if graph_back and other == "close it":
                is_open = await root.tree.graph.is_open(agent.thread)
                world.expect("the close and its edge", (outcomes["other"], is_open), ("ok", False))
            hocket.sometimes("a close freed the name", outcomes["spawner"] == "ok")
            hocket.sometimes("it came back without the graph", world.count(events.ResumeSkipped))
    return outcomes


@scenario(
    "graph-edits",
    "Two agents are moved under each other at once, and an edge that is missing is closed",
    flaws=[topology.FIRST_EDGE_WINS, topology.CYCLE_CHECKED_APART, topology.PHANTOM_EDGE],
    isolated=True,
)
async def graph_edits(design: Design | None) -> object:
    version = hocket.choose((Version.V2, Version.V1), "version")
    world = World(design, Config(version=version, max_depth=2))
    async with world.boot() as root:
        a, b = await world.spawn_idle("a"), await world.spawn_idle("b")
        await root.close(a)
        await root.close(b)
        graph = root.tree.graph
        async with world.explored():
            outcomes = await world.race(
                {
                    "b under a": partial(graph.upsert, a.thread, b.thread),
                    "a under b": partial(graph.upsert, b.thread, a.thread),
                    "missing": partial(graph.set_status, ThreadId("t9-9"), EdgeStatus.CLOSED),
                }
            )
        hocket.sometimes("a cycle was refused", "EdgeCycle" in outcomes.values())
        # A resume and a close go by the edges, which now differ from the paths.
        top = a if outcomes["b under a"] == "ok" else b
        for call in root.resume, root.close:
            await world.check()
            await world.call("caller", partial(call, top))
    return outcomes


async def _plant_tree(world: World) -> Agent:
    """Leaves `a` with a child, the closed `b`, and a rollout with no edge. Returns `a`."""
    async with world.boot() as root:
        a = await world.spawn_idle("a")
        await Handle(root.tree, a).spawn("child", "first task")
        b = await world.spawn_idle("b")
        await root.close(b)
        path, version = AgentPath("/root/orphan"), world.config.version
        orphan = Agent(ORPHAN, path, root.agent.thread, 1, version=version)
        await root.tree.store.create(orphan)
    return a


@scenario(
    "tree-resume",
    "A tree restarts with a Closed edge, an orphan, a damaged rollout or a failing graph",
    flaws=[
        topology.WALK_PAST_FAILURE,
        topology.ORPHANS_ADOPTED,
        topology.EDGES_INVENTED,
        topology.CLOSED_EDGES_WALKED,
        topology.EAGER_RESUME,
    ],
    isolated=True,
)
async def tree_resume(design: Design | None) -> object:
    version = hocket.choose((Version.V1, Version.V2), "version")
    world = World(design, Config(version=version, max_depth=2))
    a = await _plant_tree(world)
    damaged = hocket.choose((None, "missing", "corrupt"), "the rollout of a")
    if damaged:
        (world.remove_rollout if damaged == "missing" else world.corrupt_rollout)(a)
    with hocket.explored():
        async with world.boot(Faults({Operation.GRAPH_LIST: (Fault.FAIL,)}, horizon=3)) as root:
            back = [agent.path for agent in root.resumed.agents]
    graph_failed = world.count(FaultInjected)
    hocket.sometimes("the whole Open tree came back", len(back) == 3)
    hocket.sometimes("a failing graph left only the root", graph_failed and len(back) == 1)
    hocket.sometimes("a damaged child hid its subtree", not graph_failed and len(back) == 1)
    async with world.boot() as root:
        # Or else it could never be evicted.
        world.expect("an orphan that is resumed", (await root.resume(ORPHAN)).status, INTERRUPTED)
    return {"version": version.value, "back": back}


@scenario(
    "resume-by-id",
    "A closed V1 agent is resumed, with its own rollout or its child's missing",
    flaws=[topology.EDGE_OPENS_FIRST, topology.WALK_PAST_FAILURE],
    isolated=True,
)
async def resume_by_id(design: Design | None) -> object:
    world = World(design, Config(version=Version.V1, max_depth=3))
    async with world.boot() as root:
        top = await world.spawn_idle("a")
        child = await Handle(root.tree, top).spawn("child", "first task")
        await Handle(root.tree, child).spawn("grandchild", "first task")
        await root.close(top)
        await world.rest()
        if lost := hocket.choose((None, top, child), "the rollout that is missing"):
            world.remove_rollout(lost)
        async with world.explored():
            outcome = await world.call("resumer", partial(root.resume, top))
        loaded = world.count(events.SessionStarted)
        hocket.sometimes("all came back", loaded == 3)
        hocket.sometimes("a subtree was skipped", world.count(events.ResumeSkipped))
        hocket.sometimes("the agent stayed unknown", outcome == "MissingRollout")
    return {"resumer": outcome, "loaded": loaded}
