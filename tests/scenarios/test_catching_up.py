"""The model takes over the actors' state after a fault, without a false alarm."""

from functools import partial

import pytest

import hocket
from hocket_actors import Config, StoreError
from hocket_actors.stores.memory import Fault
from hocket_actors.stores.storage import Operation
from hocket_scenarios import POWER_CUT, Faults, World
from hocket_scenarios.model import operations as op
from hocket_scenarios.scenarios.generated import Workload


@pytest.mark.parametrize("task", [op.BLOCK, "one"])
def test_mail_of_a_failed_append_is_not_taken_for_read(task, monkeypatch):
    monkeypatch.setattr("hocket_scenarios.model.workloads.any_config", lambda _: Config())

    async def program():
        workload = Workload(None)
        operator = workload.operator
        async with workload.boot():
            await operator.apply(op.Spawn("/root", "a", task))
            await operator.apply(op.Send("/root/a", "two"))
            failing = workload.world.outage(Operation.ROLLOUT_APPEND, Fault.UNSYNCED)
            with failing, pytest.raises(StoreError):
                await operator.perform(op.ReadMail("/root/a"))
            await workload.catch_up()
            await workload.compare(op.Close("/root/a"), await operator.apply(op.Close("/root/a")))

    result = hocket.explore(program, runs=10, seed=1, out=None)
    assert result.verdict == "passed", result.report()


def test_a_turn_whose_start_outlives_a_crash_unannounced_is_not_taken_for_finished():
    async def program():
        world = World(None, Config())
        async with world.boot() as root:
            agent = await world.spawn_idle("a")
            async with world.explored(Faults({Operation.ROLLOUT_APPEND: [POWER_CUT]}, horizon=1)):
                await world.call("caller", partial(root.follow_up, agent, "task"))
        async with world.boot() as root:
            return bool(await root.wait(agent))

    result = hocket.explore(program, runs=40, seed=1, out=None)
    assert result.verdict == "passed" and len(result.outcomes) == 2, result.report()
