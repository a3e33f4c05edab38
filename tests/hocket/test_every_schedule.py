"""Sampling stops once it has seen every schedule, and only then."""

import random
from functools import partial

import pytest
import trio
from trio.lowlevel import checkpoint

import hocket
from tests.hocket.oracle.comparison import under_trio
from tests.hocket.oracle.programs import generate, interpret
from tests.outside import counter
from tools.benchmarks.programs.races import pause, together

explore = partial(hocket.explore, seed=1, out=None)


async def arrivals(tasks=3, steps=0):
    order = []

    async def arrive(name):
        await pause(steps)
        order.append(name)

    await together(*(partial(arrive, name) for name in range(tasks)))
    return order


def test_one_schedule_takes_one_run_and_three_checks():
    calls = counter()

    async def program():
        calls()
        await trio.sleep(1)

    result = explore(program, seconds=60)
    assert (result.verdict, result.runs, result.every_schedule) == ("passed", 1, True)
    assert "Every schedule was seen: 1 in all." in result.report()
    assert calls() == 4


async def timeouts():
    with trio.move_on_after(1) as scope, hocket.cancellable() as given_up:
        await checkpoint()
        await trio.sleep(1)
    return scope.cancelled_caught, given_up.cancelled_caught, hocket.choose("ab")


async def marked():
    await arrivals(2)
    with hocket.explored():
        order = await arrivals(3)
    return order, hocket.choose("ab")


@pytest.mark.parametrize(
    ("program", "faults"),
    [(arrivals, ""), (partial(arrivals, 2, 2), ""), (timeouts, "cancel,timers"), (marked, "")],
)
def test_each_schedule_of_a_proof_is_run_once(program, faults):
    result, proof = explore(program, faults=faults), hocket.prove(program, faults=faults, out=None)
    assert result.every_schedule
    assert result.outcomes == proof.outcomes


def test_a_search_that_stops_has_seen_all_that_real_trio_does():
    stopped = 0
    for number in range(40):
        program = generate(random.Random(number), False)
        result = explore(partial(interpret, program), runs=100, shrink=False)
        if result.every_schedule:
            stopped += 1
            assert set().union(*under_trio(program, False)) <= result.outcomes.keys(), number
    assert stopped >= 3


def test_the_one_failing_schedule_among_hundreds_is_always_found():
    async def program():
        assert (await arrivals(4), hocket.choose(range(12))) != ([2, 0, 3, 1], 5)

    for seed in range(3):
        assert explore(program, seed=seed, shrink=False).verdict == "failed"


async def draws():
    await checkpoint()
    return random.random() < 0.1


async def iterates_a_set():
    return next(iter({"a", "b"}))


async def starts_a_thread():
    await trio.to_thread.run_sync(int)


async def polls():
    done = []

    async def poll():
        while not done:
            await checkpoint()

    async def finish():
        done.append(True)

    await together(poll, finish)


@pytest.mark.parametrize("program", [draws, iterates_a_set, starts_a_thread, polls, arrivals])
def test_a_search_goes_on_while_more_could_be_seen(program):
    runs = 5 if program is arrivals else 60
    result = explore(program, runs=runs)
    assert (result.verdict, result.runs, result.every_schedule) == ("passed", runs, False)
    assert "Every schedule" not in result.message


def test_a_number_that_only_one_schedule_draws_keeps_the_search_going():
    async def program():
        assert await arrivals() != [2, 0, 1] or random.random() < 0.9

    assert explore(program).verdict == "failed"


def test_a_named_strategy_is_not_steered_beyond_its_own_schedules():
    assert explore(partial(arrivals, 2), strategy="trio").every_schedule
    result = explore(arrivals, strategy="trio", runs=100)
    assert (result.runs, len(result.outcomes), result.every_schedule) == (100, 2, False)


def test_keep_going_still_measures_a_failures_rate():
    async def program():
        assert await arrivals(2) == [0, 1]

    assert explore(program, keep_going=True, shrink=False, runs=50).runs == 50
