"""M5: the running limit also holds for turns that no sender asked for."""

import pytest

from hocket_actors import Mail, MailKind, RunningLimit, State, StoreError, events
from hocket_actors.registry import ListRunning
from hocket_actors.stores.storage import Operation


async def running(root):
    return await root.tree.registry.ask(ListRunning())


def turns_of(bench, agent):
    return [event.turn for event in bench.seen(events.TurnStarted) if event.agent == agent]


@pytest.fixture
async def left_over(bench):
    """A cold agent with trigger mail, as a crash leaves it."""
    async with bench.open():
        agent = await bench.spawn("a")
    bench.disk.mail.put(Mail("left over", "user", agent.thread, MailKind.TASK, "block"))
    return agent


async def test_a_recovered_turn_waits_for_a_permit_and_then_holds_it(bench, left_over):
    async with bench.open(max_running=1) as root:
        busy = await bench.spawn("b", "block")
        await root.load(left_over)
        await bench.rest()
        assert turns_of(bench, left_over) == [1]
        await root.interrupt(busy)
        await bench.rest()
        assert turns_of(bench, left_over) == [1, 2]
        with pytest.raises(RunningLimit):
            await root.follow_up(busy, "more")
        await root.interrupt(left_over)
        await bench.rest()
        assert await running(root) == ()


async def test_a_turn_that_waits_for_a_permit_can_be_closed(bench, left_over):
    async with bench.open(max_running=1) as root:
        busy = await bench.spawn("b", "block")
        await root.load(left_over)
        await root.close(left_over)
        await root.interrupt(busy)
        await bench.rest()
        assert (turns_of(bench, left_over), await running(root)) == ([1], ())


async def test_a_running_agent_takes_more_tasks_at_the_limit(bench):
    async with bench.open(max_running=1) as root:
        busy = await bench.spawn("a", "block")
        await root.follow_up(busy, "more")
        await root.interrupt(busy)
        await bench.rest()
        assert (await root.status(busy)).state is State.COMPLETED
        assert await running(root) == ()


async def test_a_failed_follow_up_returns_only_its_own_permit(bench):
    async with bench.open(max_running=1) as root:
        busy = await bench.spawn("a", "block")
        bench.fail(Operation.MAIL_PUT)
        with pytest.raises(StoreError):
            await root.follow_up(busy, "more")
        await bench.rest()
        assert await running(root) == (busy.thread,)


async def test_an_interrupt_does_not_lose_a_turn_that_waits_for_a_permit(bench, left_over):
    async with bench.open(max_running=1) as root:
        busy = await bench.spawn("b", "block")
        await root.load(left_over)
        await root.interrupt(left_over)
        await bench.rest()
        await root.interrupt(busy)
        await bench.rest()
        assert turns_of(bench, left_over) == [1, 2]
