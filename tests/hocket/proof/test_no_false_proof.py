"""Programs that can fail, or that check nothing, and so must never be called proved."""

import math
import random
from functools import partial

import pytest
import trio
from trio.lowlevel import checkpoint

import hocket
from tests.outside import counter
from tools.benchmarks.programs.races import together

prove = partial(hocket.prove, seed=1, out=None, shrink=False)


async def marker_entered_again():
    send, receive = trio.open_memory_channel(math.inf)

    async def other():
        for _ in range(2):
            await send.send("b")

    async with trio.open_nursery() as nursery:
        nursery.start_soon(other)
        for _ in range(2):
            with hocket.explored():
                await checkpoint()
                await send.send("a")
    return [receive.receive_nowait() for _ in range(4)]


def test_races_across_a_marker_are_kept():
    reduced = prove(marker_entered_again, isolated=True)
    assert reduced.verdict == "proved"
    assert reduced.outcomes.keys() == prove(marker_entered_again).outcomes.keys()


async def marker_in_each_child():
    async def client():
        with hocket.explored():
            await checkpoint()

    await together(client, client)


async def marker_around_the_spawns():
    async with trio.open_nursery() as nursery:
        with hocket.explored():
            nursery.start_soon(checkpoint)


async def marker_in_one_branch():
    if hocket.choose([True, False]):
        with hocket.explored():
            await checkpoint()


def differs_by_line():
    calls = counter()

    async def program():
        if calls() % 2:
            await checkpoint()
        else:
            await checkpoint()

    return program


async def never_true():
    return False


async def async_condition():
    hocket.always("checked", never_true)


async def async_goal():
    hocket.eventually("checked", never_true)


async def arguments_in_the_order_of_assert():
    hocket.always(1 == 2, "message")


@pytest.mark.parametrize(
    ("program", "said"),
    [
        (marker_in_each_child, "two tasks enter"),
        (marker_around_the_spawns, "no step inside"),
        (marker_in_one_branch, "no step inside"),
        (differs_by_line(), "behaves differently"),
        (async_condition, "is async"),
        (async_goal, "is async"),
        (arguments_in_the_order_of_assert, "name comes first"),
    ],
)
def test_it_is_refused(program, said):
    result = prove(program)
    assert result.verdict == "refused"
    assert said in result.message


def test_a_marker_may_be_nested_in_a_child():
    async def program():
        with hocket.explored():
            await marker_in_each_child()

    assert prove(program).verdict == "proved"


def test_a_generator_of_the_programs_own_is_seeded_and_noticed(tmp_path):
    async def program():
        assert random.Random().random() < 0.95

    assert prove(program).verdict != "proved"
    failure = hocket.explore(program, seed=1, out=tmp_path).failure
    assert hocket.replay(failure.trace, program).verdict == "failed"


def test_a_choice_on_import_is_refused(tmp_path):
    (tmp_path / "early.py").write_text("import hocket\nSIZE = hocket.choose([1, 2])\n")
    assert "on import" in prove(f"{tmp_path / 'early.py'}:main").message


def test_a_proof_with_no_time_for_its_cross_check_is_incomplete(monkeypatch):
    clock = iter(range(10**9, 2 * 10**9))
    for module in ("search", "proof.proving"):
        monkeypatch.setattr(f"hocket._search.{module}.real_seconds", lambda: next(clock))
    result = prove(checkpoint, isolated=True, seconds=20)
    assert result.verdict == "incomplete"
    assert "while sampling" in result.message


def test_rates_count_each_schedule_once():
    async def program():
        order = []

        async def task(name):
            order.append(name)
            await checkpoint()

        await together(partial(task, "a"), partial(task, "b"))
        assert order == ["a", "b"]

    assert "3 of 6 runs (50.0%)" in prove(program, keep_going=True).report()
