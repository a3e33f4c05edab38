"""However a turn ends, only that turn is affected."""

import pytest
import trio

from hocket_actors import InvalidRequest, State, events
from hocket_actors.status import NOT_FOUND
from hocket_actors.stores.memory import Fault
from hocket_actors.stores.storage import Operation
from hocket_actors.worker import RETRY_PAUSES


async def fail_while_cleaning_up(turn):
    async def tool():
        try:
            await trio.sleep_forever()
        finally:
            raise ValueError("no clean-up")

    async with trio.open_nursery() as nursery:
        nursery.start_soon(tool)
        await trio.sleep_forever()


@pytest.mark.parametrize("ending", ["interrupt", "close", "leave"])
async def test_an_error_beside_the_cancellation_errors_the_turn(bench, ending):
    async with bench.open(fail_while_cleaning_up) as root:
        child = await bench.spawn("a")
        if ending != "leave":
            await getattr(root, ending)(child)
            await bench.rest()
    (ended,) = bench.seen(events.TurnEnded)
    assert (ended.status.state, ended.status.text) == (State.ERRORED, "ValueError: no clean-up")
    assert len(bench.seen(events.TurnAborted)) == (ending != "interrupt")


@pytest.mark.parametrize(
    "answer, status",
    [(None, "completed"), (7, "errored('InvalidRequest: expected text, not int')")],
)
async def test_an_answer_is_text_or_nothing(bench, answer, status):
    async def behaviour(turn):
        return answer

    async with bench.open(behaviour) as root:
        assert repr(await root.status(await bench.spawn("a"))) == status


async def test_only_a_turn_reads_the_mail_of_a_running_agent(bench):
    async with bench.open():
        child = await bench.spawn("a", "block")
        with pytest.raises(InvalidRequest, match="is in a turn"):
            await bench.acting_as(child).read_mail()


@pytest.mark.parametrize("failures", [0, len(RETRY_PAUSES) + 1])
async def test_a_turns_end_is_synced_before_its_parent_hears(bench, autojump_clock, failures):
    async with bench.open() as root:
        bench.faults[Operation.ROLLOUT_APPEND] = [None] + [Fault.FAIL] * failures
        child = await root.spawn("a", "go")
        status = (await root.wait(child, timeout=60))[child]
        if failures:  # The end is owed, and is written before the next turn's first line.
            bench.fail(Operation.ROLLOUT_APPEND, Fault.STALL, after=1)
            await root.follow_up(child, "more")
            assert await root.wait_for_mail()
        bench.disk.lose_power()
        assert (await root.history(child)).status == status


async def test_a_close_starts_no_further_turn_and_leaves_no_task(bench):
    async with bench.open() as root:
        tasks = len(root.tree.nursery.child_tasks)
        child = await bench.spawn("a", "block")
        await root.follow_up(child, "more")
        await root.close(child)
        await bench.rest()
        assert len(root.tree.nursery.child_tasks) == tasks
        assert len(bench.seen(events.TurnStarted)) == 1


async def test_a_wait_on_a_cold_agent_ends_when_it_is_closed(bench, autojump_clock):
    async def wait():
        assert await root.wait(child) == {child: NOT_FOUND}

    async with bench.open() as root, trio.open_nursery() as nursery:
        child = await bench.spawn("a", "block")
        await root.interrupt(child)
        await bench.rest()
        assert await root.unload(child) is None
        nursery.start_soon(wait)
        await bench.rest()
        await root.close(child)
