"""The checker, on objects and against trying every order."""

import itertools
from contextlib import suppress
from functools import partial

import pytest
import trio
import trio.testing
from hypothesis import given, settings
from hypothesis import strategies as st
from trio.lowlevel import checkpoint

import hocket
from tools.benchmarks.programs.races import together


async def tickets(locked):
    history = hocket.History(0, lambda count, _: (count + 1, count))
    lock, count = trio.Lock(), 0

    async def take():
        nonlocal count
        async with lock if locked else trio.Lock():
            mine = count
            await checkpoint()
            count = mine + 1
        await checkpoint()
        return mine

    async def client():
        with hocket.cancellable():
            await history.record("take", take)

    await together(client, client, client)
    history.check()


@pytest.mark.parametrize("faults", ["", "cancel"])
def test_a_right_object_passes_and_a_broken_one_fails(faults):
    explore = partial(hocket.explore, seed=1, runs=200, faults=faults, out=None)
    assert explore(partial(tickets, True)).verdict == "passed"
    failure = explore(partial(tickets, False)).failure
    assert failure.name == "linearizable"
    assert failure.message.count("'take' -> ") == 3


def register(value, operation):
    return (value, value) if operation == "read" else (operation, None)


def some_order_fits(calls):
    """Each call is (start, end, operation, result). One that raised has the end None."""
    for size in range(len(calls) + 1):
        for order in itertools.permutations(range(len(calls)), size):
            if any(call[1] and index not in order for index, call in enumerate(calls)):
                continue
            chosen = [calls[index] for index in order]
            if any(b[1] and b[1] < a[0] for a, b in itertools.combinations(chosen, 2)):
                continue
            value, fits = 0, True
            for _, end, operation, result in chosen:
                value, expected = register(value, operation)
                fits &= end is None or expected == result
            if fits:
                return True
    return False


@st.composite
def calls(draw):
    start, operation = draw(st.integers(0, 4)), draw(st.sampled_from(["read", "read", 1, 2]))
    end = draw(st.sampled_from([start + 0.5, start + 1.5, start + 3.5, None]))
    return start, end, operation, draw(st.integers(0, 2)) if operation == "read" else None


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(calls(), max_size=4))
def test_the_checker_agrees_with_trying_every_order(timeline):
    history = hocket.History(0, register)

    async def client(start, end, operation, result):
        async def call():
            if end is None:
                raise ConnectionError
            await trio.sleep_until(end)
            return result

        await trio.sleep_until(start)
        with suppress(ConnectionError):
            await history.record(operation, call)

    clock = trio.testing.MockClock(autojump_threshold=0)
    trio.run(together, *(partial(client, *call) for call in timeline), clock=clock)
    if some_order_fits(timeline):
        history.check()
    else:
        with pytest.raises(hocket.Violation):
            history.check()
