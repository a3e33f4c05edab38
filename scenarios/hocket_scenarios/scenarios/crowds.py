"""Callers crowd round one agent, with any of the calls that matter in its state.

`generated` spreads its calls over a whole tree, so two of them seldom meet in a narrow window.
"""

from collections.abc import Sequence
from functools import partial

import hocket
from hocket_actors import Config, Design, Version, events
from hocket_actors.stores.memory import Fault
from hocket_actors.stores.storage import Operation
from hocket_scenarios.defining import require, scenario
from hocket_scenarios.faults import Faults
from hocket_scenarios.flaws import delivery, eviction, residency, topology
from hocket_scenarios.model import operations as op
from hocket_scenarios.model import workloads
from hocket_scenarios.scenarios.generated import Workload, maybe
from hocket_scenarios.snapshot import held_by

# The agent is thread 1, and its child is thread 2.
AGENT, CHILD = "/root/a", "/root/a/a"
SEND, FOLLOW_UP, CLOSE = op.Send(1, "two"), op.FollowUp(AGENT, "one"), op.Close(1)
NEEDS_A_SLOT = op.Spawn("/root", "b", "one")


async def _crowd(
    design: Design | None,
    callers: int,
    versions: Sequence[Version],
    set_up: Sequence[op.Operation],
    *calls: op.Operation,
) -> None:
    """The invariants judge the race, and the model what follows. A repeat must leave no more."""
    require(1, callers=callers)
    config = Config(
        version=hocket.choose(versions, "version"),
        capacity=2,
        max_running=hocket.choose((None, None, 1), "max_running"),
        max_depth=2,
        idle_mail=hocket.choose(workloads.POLICIES, "idle_mail"),
    )
    workload = Workload(design, config)
    world = workload.world
    mishaps = (Fault.STALL, Fault.LATE, Fault.FAIL) if maybe("faults") else ()
    async with workload.boot():
        for operation in op.Spawn("/root", "a", "one"), op.Spawn(AGENT, "a", "one"), *set_up:
            await workload.operator.apply(operation)
        trouble = Faults(dict.fromkeys(Operation, mishaps), horizon=8)
        await workload.race(callers, 2, trouble, partial(hocket.choose, calls, "call"))
        hocket.sometimes("a caller waited at a gate", world.count(events.CallerWaited))
        await workload.catch_up()
        held = []
        for _ in range(2):
            for operation in FOLLOW_UP, op.ReadMail():
                await workload.follow(operation)
            held.append(held_by(workload.operator.root))
        if not workload.operator.blocked:
            workload.check_no_more(held[1], held[0])


@scenario(
    "crowd-idle",
    "Callers evict, write to, close and act as an idle agent",
    flaws=[eviction.SPARED_IN_SILENCE],
)
async def crowd_idle(design: Design | None, *, callers: int = 3) -> None:
    set_up = (op.ReadMail(AGENT), op.Load(CHILD)) if maybe("it has read its mail") else ()
    own = op.ReadMail(AGENT), op.Wait((2,), AGENT)
    calls = SEND, FOLLOW_UP, CLOSE, op.Unload(1), op.Unload(1), NEEDS_A_SLOT, op.Wait((1,))
    await _crowd(design, callers, [Version.V2], set_up, *calls, *own)


@scenario(
    "crowd-cold",
    "Callers load, resume, close and spawn below a cold agent",
    flaws=[residency.DOUBLE_LOAD],
)
async def crowd_cold(design: Design | None, *, callers: int = 3) -> None:
    set_up = op.ReadMail(AGENT), op.Unload(1)
    calls = SEND, FOLLOW_UP, CLOSE, op.Unload(1), op.Resume(1), NEEDS_A_SLOT
    below = op.Spawn(AGENT, "b", "one"), op.FollowUp(CHILD, "one", "once")
    await _crowd(design, callers, [Version.V2], set_up, *calls, *below)


@scenario(
    "crowd-running",
    "Callers interrupt, write to, wait for and close an agent, while its turn steps and ends",
    flaws=[delivery.HAND_OVER_INTERRUPTED],
)
async def crowd_running(design: Design | None, *, callers: int = 3) -> None:
    set_up = op.FollowUp(AGENT, op.BLOCK), SEND
    calls = FOLLOW_UP, CLOSE, op.Interrupt(1), op.Interrupt(1), op.Unload(1), op.Wait((1,))
    own = op.Finish(AGENT), op.Finish(AGENT), op.NextStep(AGENT)
    await _crowd(design, callers, [*Version], set_up, *calls, *own)


@scenario(
    "crowd-closed",
    "Callers resume, close and replace a closed agent and its child, while results are read",
    flaws=[topology.EDGE_OPENS_UNPINNED],
)
async def crowd_closed(design: Design | None, *, callers: int = 3) -> None:
    set_up = (op.FollowUp(AGENT, op.BLOCK), FOLLOW_UP) if maybe("it has a task left") else ()
    calls = op.Resume(1), op.Resume(1), op.Resume(2), CLOSE, op.Close(2), op.ReadMail()
    rivals = op.Spawn("/root", "a", "one"), op.Spawn(AGENT, "a", "one")
    await _crowd(design, callers, [*Version], [*set_up, CLOSE], *calls, *rivals)
