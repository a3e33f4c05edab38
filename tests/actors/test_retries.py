"""A retry of what has been done succeeds, whatever would now refuse a new request (M6, M7)."""

import pytest
import trio

import hocket
from hocket_actors import (
    NoSlot,
    Role,
    RunningLimit,
    Settings,
    StoreError,
    UnknownAgent,
    UnknownRole,
)
from hocket_actors.stores.memory import Fault
from hocket_actors.stores.storage import Operation


async def fill_the_slots(bench):
    for name in "bc":
        await bench.spawn(name, "block")


async def use_up_the_turns(bench):
    await bench.spawn("b", "block")


async def close_it(bench):
    await bench.root.close("a")


async def remove_its_role(bench):
    await bench.root.unload("a")
    await bench.root.configure(Settings())


async def break_the_store(bench):
    bench.faults[Operation.MAIL_PUT] = [Fault.FAIL] * 2


@pytest.mark.parametrize("by_path", [False, True])
@pytest.mark.parametrize(
    "change, refusal",
    [
        (fill_the_slots, NoSlot),
        (use_up_the_turns, RunningLimit),
        (close_it, UnknownAgent),
        (remove_its_role, UnknownRole),
        (break_the_store, StoreError),
    ],
)
async def test_a_delivered_request_is_acknowledged_again(bench, change, refusal, by_path):
    limit = 1 if refusal is RunningLimit else None
    async with bench.open(capacity=2, max_running=limit, settings=Settings({"r": Role()})) as root:
        agent = await bench.spawn("a", role="r")
        target = "a" if by_path else agent
        await root.follow_up(target, "job", request_id="r1")
        await bench.rest()
        await change(bench)
        await root.follow_up(target, "job", request_id="r1")
        with pytest.raises(refusal):
            await root.follow_up(target, "job", request_id="r2")
        with pytest.raises(UnknownAgent):
            await root.follow_up("nobody", "job", request_id="r1")
        assert [mail.text for mail in (await root.history(agent)).mail] == ["hello", "job"]


@pytest.mark.hocket(runs=300, seed=1)
async def test_a_retry_is_not_refused_for_a_namesake_that_comes_meanwhile(bench):
    async with bench.open() as root:
        await bench.spawn("a")
        await root.follow_up("a", "job", request_id="r1")
        await root.close("a")
        with hocket.explored():
            async with trio.open_nursery() as nursery:
                nursery.start_soon(root.spawn, "a", "hello")
                await root.follow_up("a", "job", request_id="r1")


@pytest.mark.hocket(runs=500, seed=1)
async def test_no_try_is_refused_while_another_is_delivered(bench):
    answers = set()

    async def send():
        try:
            await root.send("a", "note", request_id="r1")
        except UnknownAgent:
            answers.add("refused")
        else:
            answers.add("delivered")

    async with bench.open(idle_mail="parks") as root:
        await bench.spawn("a")
        await root.unload("a")
        with hocket.explored():
            async with trio.open_nursery() as nursery:
                nursery.start_soon(send)
                await root.close("a")
                await send()
    assert len(answers) == 1


async def test_a_spawn_is_known_again_although_its_role_has_gone(bench):
    async with bench.open(settings=Settings({"r": Role()})) as root:
        agent = await bench.spawn("a", role="r", request_id="once")
        await root.configure(Settings())
        assert await bench.spawn("a", role="r", request_id="once") == agent


async def test_a_second_close_succeeds_and_spares_a_new_namesake(bench):
    async with bench.open() as root:
        old, _ = await bench.chain("a", "b")
        for target in (old, old, "a", "a/b"):
            await root.close(target)
        await bench.chain("a", "b")
        await root.close(old)
        assert await bench.paths(cold=True) == ["a", "a/b"]
        for never in ("t9-9", "z", "a/z"):
            with pytest.raises(UnknownAgent):
                await root.close(never)
