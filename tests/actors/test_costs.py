"""What mail costs in commits and in space, counted and never timed."""

import pytest
import trio
import trio.testing

from hocket_actors import MemoryDisk, StoreError, open_runtime
from hocket_actors.stores.memory import STALL_SECONDS, Fault
from hocket_actors.stores.storage import Operation
from hocket_scenarios.snapshot import held_by
from tools.benchmarks import runtime_growth


async def test_concurrent_sends_share_commits_and_none_returns_before_its_own(tmp_path):
    async def send(number):
        await root.send("a", str(number))
        assert any(f'"text": "{number}"' in statement for statement in committed)

    def trace(statement):
        statements.append(statement)
        if statement == "COMMIT":
            committed[:] = statements

    statements, committed = [], []
    async with open_runtime(tmp_path, runtime_growth.behave) as root:
        await root.wait(await root.spawn("a", "go"))
        root.tree.store.storage.mail.connection.set_trace_callback(trace)
        async with trio.open_nursery() as nursery:
            for number in range(200):
                nursery.start_soon(send, number)
        assert 0 < statements.count("COMMIT") <= 20
        assert len(await root.unread("a")) == 200


async def test_a_failed_commit_refuses_its_whole_group_and_no_other(bench, autojump_clock):
    async def refused():
        with pytest.raises(StoreError):
            await root.send("a", "in the group")

    async with bench.open(patience=2 * STALL_SECONDS) as root:
        await bench.spawn("a")
        bench.faults[Operation.MAIL_PUT] = [Fault.STALL, Fault.FAIL]
        async with trio.open_nursery() as nursery:
            nursery.start_soon(root.send, "a", "before")
            await bench.rest()
            for _ in range(5):
                nursery.start_soon(refused)
        await root.send("a", "after")
        assert [mail.text for mail in await root.unread("a")] == ["before", "after"]


async def test_the_mail_table_does_not_grow_with_the_turns(tmp_path):
    sizes = await runtime_growth.measure(tmp_path, 100)
    assert [size.mail_rows for size in sizes] == [1] * 4


async def test_what_the_actors_hold_does_not_grow_with_the_turns():
    held = []
    async with open_runtime(MemoryDisk(), runtime_growth.behave) as root:
        await root.wait(await root.spawn("steady", "start"))
        for _ in range(10):
            await runtime_growth.one_round(root)
            await trio.testing.wait_all_tasks_blocked()
            held.append(held_by(root))
    assert held[0] and held == held[:1] * 10
