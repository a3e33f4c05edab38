"""Who gets a turn's result, and what a `wait` does with it (M1, M2)."""

import pytest
import trio

from hocket_actors import NoSlot, State, open_runtime
from hocket_actors.stores.memory import Fault
from hocket_actors.stores.storage import Operation


def texts(mail):
    return [one.text for one in mail]


async def wait_for_one(turn):
    await turn.wait(await turn.spawn("helper", "help"))


async def wait_for_a_failure(turn):
    await turn.wait(await turn.spawn("helper", "fail"))


async def wait_twice(turn):
    await wait_for_one(turn)
    await turn.follow_up("helper", "more")
    await turn.wait("helper")


async def wait_for_two_while_recording(turn):
    helpers = [await turn.spawn(name, "help") for name in "xy"]
    async with trio.open_nursery() as nursery:
        for helper in helpers:
            nursery.start_soon(turn.wait, helper)
        for _ in range(20):
            await turn.record(turn.step, "waiting")


async def wait_for_a_cold_one(turn):
    for name in "xyz":
        await turn.spawn(name, "help")
        while (await turn.status(name)).state is State.RUNNING or len(
            await turn.unread(turn.agent)
        ) <= "xyz".index(name):
            await trio.sleep(0.001)
    assert len(await turn.wait(*"xyz")) == 3


@pytest.mark.parametrize(
    "job",
    [
        wait_for_one,
        wait_for_a_failure,
        wait_twice,
        wait_for_two_while_recording,
        wait_for_a_cold_one,
    ],
)
async def test_a_job_that_waited_for_its_helpers_gives_up_its_slot(tmp_path, job):
    async def behave(turn):
        if turn.text == "fail":
            raise ValueError("no")
        return await job(turn) if turn.agent.depth == 1 else "done"

    async with open_runtime(tmp_path, behave) as root:
        for number in range(5):
            (status,) = (await root.wait(await root.spawn(f"job{number}", "go"))).values()
            assert status.state is State.COMPLETED, status
        assert await root.unread("/root") == ()


async def test_a_wait_takes_only_what_it_returns(bench):
    async with bench.open() as root:
        child, _ = await bench.spawn("a", "same"), await bench.spawn("b", "other")
        await bench.acting_as(child).send("/root", "note")
        await root.follow_up(child, "same")
        for _ in range(2):
            assert (await root.wait(child))[child].text == "SAME"
        assert [mail.id for mail in (await root.history("/root")).mail] == ["t1-1#2"]
        assert texts(await root.read_mail()) == ["SAME", "OTHER", "note"]


async def test_a_result_that_nobody_has_seen_still_holds_its_agent(bench):
    async with bench.open(capacity=2):
        await bench.spawn("b", "block", under=(await bench.chain("a", "x"))[0])
        with pytest.raises(NoSlot, match="/root/a has unread mail"):
            await bench.spawn("c")


@pytest.mark.parametrize("version", ["v1", "v2"])
async def test_a_wait_after_a_restart_takes_the_result_for_good(bench, version):
    async with bench.open(version=version):
        await bench.spawn("a")
    for unread in (["HELLO"], []):
        async with bench.open() as root:
            assert texts(await root.unread("/root")) == unread
            await root.wait("a")
            assert texts((await root.history("/root")).mail) == ["HELLO"]


async def test_a_wait_from_outside_a_turn_takes_its_result_once_that_turn_is_over(bench):
    over = trio.Event()

    async def behave(turn):
        return await over.wait() if turn.agent.depth == 0 else "done"

    async with bench.open(behave) as root:
        await root.prompt("go")
        await bench.rest()
        await root.wait(await root.spawn("a", "go"))
        assert texts(await root.unread("/root")) == ["done"]
        over.set()
        await bench.rest()
        assert await root.unread("/root") == ()


@pytest.mark.parametrize("fault", [Fault.FAIL, Fault.STALL])
async def test_a_wait_answers_in_time_although_the_store_does_not(bench, autojump_clock, fault):
    async with bench.open() as root:
        await bench.spawn("a")
        bench.fail(Operation.ROLLOUT_APPEND, fault)
        assert (await root.wait("a", timeout=10))["a"].text == "HELLO"
        assert trio.current_time() <= 10
        assert texts(await root.unread("/root")) == ["HELLO"]


async def test_a_result_goes_once_to_the_parent_and_to_each_who_asked(bench):
    go_on = trio.Event()

    async def behave(turn):
        if turn.text == "slow":
            await go_on.wait()
            await turn.next_step()
        return turn.text

    async with bench.open(behave, capacity=4) as root:
        (parent, child), other = await bench.chain("a", "b"), await bench.spawn("c")
        bystander = await bench.spawn("d")
        await root.follow_up(child, "slow")
        await bench.rest()
        for asker in other, other, parent, child:
            await bench.acting_as(asker).follow_up(child, "read in the same turn")
        await bench.acting_as(bystander).send(child, "no follow-up")
        go_on.set()
        await bench.rest()
        await bench.acting_as(parent).follow_up(child, "private")
        await bench.rest()
        assert {
            agent.path: [
                mail.text for mail in await root.unread(agent) if mail.sender == child.path
            ]
            for agent in (root.agent, parent, child, other, bystander)
        } == {
            "/root": ["slow"],
            "/root/a": ["hello", "slow", "private"],
            "/root/a/b": [],
            "/root/c": ["slow"],
            "/root/d": [],
        }


@pytest.mark.parametrize("version", ["v1", "v2"])
async def test_one_who_asked_gets_the_result_after_a_crash_and_only_once(
    bench, autojump_clock, version
):
    with trio.CancelScope() as process:
        async with bench.v1(version=version) as root:
            _, child = await bench.chain("a", "b")
            await root.read_mail()
            bench.fail(Operation.MAIL_PUT, Fault.STALL, after=1)
            await root.follow_up(child, "asked")
            await bench.rest()
            process.cancel()
    for expected in (["ASKED"], []):
        async with bench.v1() as root:
            assert texts(await root.read_mail()) == expected


@pytest.mark.parametrize("closed", [False, True])
async def test_mail_that_a_crash_left_in_both_places_is_not_unread(bench, autojump_clock, closed):
    async with bench.open(idle_mail="parks") as root:
        parent, child = await bench.chain("p", "a")
        await root.send(child, "note")
        await root.follow_up(child, "task")
        await bench.rest()
        read = (await root.history(child)).mail
        if closed:
            await root.close(parent)
    bench.disk.mail.put_all(read)
    async with bench.open(idle_mail="parks") as root:
        resumed = await root.resume(parent) if closed else root.resumed
        assert child in resumed.agents and not resumed.waiting
        assert "p/a" not in await bench.paths()
        assert await root.unread(child) == ()
        assert not await bench.acting_as(child).wait_for_mail()
    assert not set(read) & set(bench.disk.mail.unread())


async def test_read_mail_leaves_what_follows_a_task_in_its_senders_order(bench, autojump_clock):
    async with bench.open() as root:
        child, other = await bench.spawn("a"), await bench.spawn("b")
        await root.send(child, "before")
        # The store refuses the turn's start, so the task stays unread.
        bench.faults[Operation.ROLLOUT_APPEND] = [Fault.FAIL] * 6
        await root.follow_up(child, "task")
        await trio.sleep(60)
        await root.send(child, "after")
        await bench.acting_as(other).send(child, "another's")
        assert texts(await bench.acting_as(child).read_mail()) == ["before", "another's"]


async def test_a_turns_wait_ends_in_time_although_its_write_is_stuck(bench, autojump_clock):
    async def delegate(turn):
        if turn.text == "delegate":
            helper = await turn.spawn("helper", "help")
            await trio.sleep(1)
            bench.fail(Operation.ROLLOUT_APPEND, Fault.STALL)
            began = trio.current_time()
            waits.append((list(await turn.wait(helper, timeout=10)), trio.current_time() - began))

    waits = []
    async with bench.open(delegate) as root:
        await root.spawn("job", "delegate")
        await trio.sleep(20)
        assert waits == [([(await root.list_agents("job/helper"))[0].agent], 10)]
