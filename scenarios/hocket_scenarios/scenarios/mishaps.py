"""Each kind of call meets one mishap, at any one of its store operations (F1, F2, M2, M6)."""

from collections.abc import Sequence

import hocket
from hocket_actors import Config, Design, StoreError, Version
from hocket_actors.stores.memory import Fault
from hocket_actors.stores.storage import Operation
from hocket_scenarios.defining import scenario
from hocket_scenarios.faults import CRASH, POWER_CUT, FaultInjected, Faults, Mishap
from hocket_scenarios.flaws import storage, topology
from hocket_scenarios.model import operations as op
from hocket_scenarios.scenarios.generated import Workload

SET_UP = (
    op.Spawn("/root", "b", "one"),
    op.Spawn("/root/b", "a", "one"),
    op.Close("/root/b"),
    op.Spawn("/root", "a", "one"),
    op.Spawn("/root/a", "a", op.BLOCK),
    op.Spawn("/root", "c", "one"),
)
"""Under V2 it leaves `a` cold, and `c` as the victim of any load."""

CALLS: dict[op.Operation, int] = {
    op.Spawn("/root", "d", "one", request_id="once"): 9,
    op.FollowUp("/root/a", "one", "once", caller="/root/c"): 8,
    op.Send("/root/a/a", "two"): 2,
    op.Close("/root/a"): 5,
    op.Resume(1): 16,
    op.ReadMail(): 2,
    op.Wait(("/root/c",)): 2,
}
"""With about how many store operations each makes, those of any turn that it starts included."""


def _workload(design: Design | None) -> Workload:
    version = hocket.choose((Version.V2, Version.V1), "version")
    return Workload(design, Config(version=version, capacity=2, max_depth=2, idle_mail="parks"))


async def _set_up(workload: Workload, mishaps: Sequence[Mishap]) -> tuple[op.Operation, Faults]:
    for operation in SET_UP:
        await workload.operator.apply(operation)
    call = hocket.choose([one for one in CALLS for _ in range(CALLS[one] // 2)], "the call")
    hocket.note(call)
    return call, Faults(dict.fromkeys(Operation, mishaps), horizon=CALLS[call])


async def _try_again(workload: Workload, call: op.Operation) -> None:
    await workload.catch_up()
    await workload.follow(call)


@scenario(
    "failed-call",
    "One store operation of a call fails. A call that is refused must have changed nothing",
    flaws=[storage.TASK_LEFT_BEHIND],
    isolated=True,
)
async def failed_call(design: Design | None) -> object:
    workload = _workload(design)
    world = workload.world

    async def lasting() -> object:
        snapshot = await world.check()
        # A load is not taken back (F1), but parked mail needs none.
        order = snapshot.occupancy.residents if isinstance(call, op.Send) else ()
        return snapshot.statuses, snapshot.edges, snapshot.stored_mail, order

    async with workload.boot():
        call, failure = await _set_up(workload, [Fault.FAIL])
        before = await lasting()
        async with world.explored(failure):
            result = await workload.operator.call(call)
        if refused := isinstance(result, type):
            world.expect(f"the tree after {result.__name__}", await lasting(), before)
        leaves = hocket.choose((False, True), "shut down instead of trying again")
        await (world.shut_down() if leaves else _try_again(workload, call))
    hocket.sometimes("the call was refused", result is StoreError)
    hocket.sometimes("it outlasted the failure", world.count(FaultInjected) and not refused)
    return None


@scenario(
    "crashed-call",
    "The process dies at one store operation of a call, which is made again after the restart",
    flaws=[topology.EDGE_BEFORE_TASK],
    isolated=True,
)
async def crashed_call(design: Design | None) -> object:
    workload = _workload(design)
    world = workload.world
    async with workload.boot():
        call, crash = await _set_up(workload, [CRASH, POWER_CUT])
        async with world.explored(crash):
            await workload.operator.call(call)
    hocket.sometimes("the process died", world.crashed)
    async with workload.boot():
        await _try_again(workload, call)
    return None
