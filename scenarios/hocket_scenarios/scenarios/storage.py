"""Failed writes, crashes and files that lag or come from another release (M2, F3, F4)."""

import json
from functools import partial

import hocket
from hocket_actors import Config, Design, State, events
from hocket_actors.stores.memory import Fault
from hocket_actors.stores.storage import Operation
from hocket_scenarios.defining import scenario
from hocket_scenarios.faults import CRASH, FaultInjected, Faults
from hocket_scenarios.flaws import storage
from hocket_scenarios.world import World


@scenario(
    "torn-write",
    "A turn's writes fail, tear or go unsynced, and so may their repair",
    flaws=[storage.TORN_TAIL_KEPT],
    isolated=True,
)
async def torn_write(design: Design | None, *, faults: int = 2) -> object:
    mishaps = {
        Operation.ROLLOUT_APPEND: (Fault.TEAR, Fault.UNSYNCED, Fault.FAIL),
        Operation.ROLLOUT_TRUNCATE: (Fault.FAIL,),
        Operation.MAIL_PUT: (Fault.FAIL,),
    }
    trouble = Faults(mishaps, faults, horizon=3)
    world = World(design, Config(capacity=1))
    async with world.boot() as root:
        agent = await world.spawn_idle("a")
        async with world.explored(trouble):
            outcome = await world.call("caller", partial(root.follow_up, agent, "task"))
        hocket.sometimes("a line was torn", world.count(FaultInjected, fault=Fault.TEAR))
        hocket.sometimes(
            "a repair failed", world.count(FaultInjected, operation="rollout truncate")
        )
        hocket.sometimes("the mail was refused", outcome == "StoreError")
    return outcome


@scenario(
    "crash-recovery",
    "The process dies at any write of a delivery and its turn, and restarts",
    flaws=[storage.NO_SYNC, storage.HAND_OVER_REPEATED, storage.RESULT_NOT_RESENT],
    isolated=True,
)
async def crash_recovery(design: Design | None) -> object:
    """The caller tries again under the same request id, whatever it had heard."""
    crash = Faults({each: (CRASH,) for each in Operation if each.writes}, horizon=5)
    world = World(design, Config(capacity=1))
    async with world.boot() as root:
        agent = await world.spawn_idle("a")
        async with world.explored(crash):
            await world.call("caller", partial(root.follow_up, agent, "task", request_id="once"))
    read, ended = world.count(events.MailRead), world.count(events.TurnEnded)
    hocket.sometimes("the crash came before the mail was read", world.crashed and not read)
    hocket.sometimes("the crash cut a turn short", world.crashed and read and not ended)
    hocket.sometimes("the crash came after the turn's end", world.crashed and ended)
    async with world.boot() as root:
        await root.follow_up(agent, "task", request_id="once")
        await world.rest()
        history = await root.history(agent)
    return {"turns": history.turns, "status": history.status.state.value}


@scenario(
    "lagging-index",
    "An agent works on after it was indexed, its next index write may fail, and all restarts",
    flaws=[storage.INDEX_TRUSTED],
    isolated=True,
)
async def lagging_index(design: Design | None) -> object:
    world = World(design, Config(capacity=1))
    async with world.boot() as root:
        agent = await world.spawn_idle("a", cold=True)
        await root.follow_up(agent, "fail")
        async with world.explored(Faults({Operation.INDEX_PUT: (Fault.FAIL, CRASH)}, horizon=1)):
            await world.call("evictor", partial(root.unload, agent))
    hocket.sometimes("the index lags", world.count(FaultInjected))
    hocket.sometimes("the index is current", not world.count(FaultInjected))
    async with world.boot() as root:
        return (await root.status(agent)).state.value


@scenario(
    "foreign-rollouts",
    "A send and a resume race for a rollout that an older or a newer release wrote",
    flaws=[storage.ORDINAL_REUSED, storage.VERSION_UNCHECKED],
    isolated=True,
)
async def foreign_rollouts(design: Design | None) -> object:
    world = World(design, Config(capacity=1))
    async with world.boot() as root:
        agent = await world.spawn_idle("a")
    files = world.disk.rollouts
    lines = [json.loads(line) for line in files.read(agent.thread).splitlines()]
    release = hocket.choose(("newer", "older"), "the release that wrote the rollout")
    if release == "older":
        del lines[0]["payload"]["agent"]["version"]
    else:
        lines.append({"ordinal": len(lines), "type": "compacted", "payload": {}})
    files.truncate(agent.thread, 0)
    files.append(agent.thread, "".join(json.dumps(line) + "\n" for line in lines).encode(), True)
    async with world.boot() as root:
        async with world.explored():
            outcomes = await world.race(
                {
                    "caller": partial(root.follow_up, agent, "task"),
                    "resumer": partial(root.resume, agent),
                }
            )
        ran = world.count(events.TurnEnded) and (await root.status(agent)).state is State.COMPLETED
        hocket.sometimes("a V1 history was not loaded", outcomes["caller"] == "NotV2History")
        hocket.sometimes("a V1 history ran after its resume", ran and release == "older")
        hocket.sometimes("a turn followed an unknown record", ran and release == "newer")
    return {"release": release, **outcomes}
