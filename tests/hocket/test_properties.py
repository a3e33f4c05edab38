"""What a program can say to the explorer."""

from contextlib import suppress
from functools import partial

import pytest
import trio
from trio.lowlevel import checkpoint

import hocket
from tools.benchmarks.programs.races import pause, together

explore = partial(hocket.explore, seed=1, runs=60, out=None)


async def transfer(atomic):
    accounts = [1, 0]
    hocket.always("money is conserved", lambda: sum(accounts) == 1)
    accounts[0] -= 1
    if not atomic:
        await checkpoint()
    accounts[1] += 1


def test_a_callable_invariant_is_checked_after_every_step():
    assert explore(partial(transfer, True)).verdict == "passed"
    failure = explore(partial(transfer, False)).failure
    assert (failure.kind, failure.name) == ("invariant", "money is conserved")


def test_a_broken_invariant_cannot_be_caught():
    async def program():
        with suppress(Exception):
            hocket.always("positive", False, "it is -1")

    assert explore(program).failure.message == "positive: it is -1"


@pytest.mark.parametrize(
    ("otherwise", "name"), [(lambda: 1 / 0, "ZeroDivisionError"), (pytest.fail, "Failed")]
)
def test_a_condition_that_raises_fails_the_run(otherwise, name):
    async def program():
        items = [1]
        hocket.always("not empty", lambda: items or otherwise())
        items.clear()
        await checkpoint()

    assert explore(program).failure.name == name


def test_sometimes_counts_runs_and_names_what_never_happened():
    async def program():
        side = hocket.choose(["heads", "tails"])
        for name in ("heads", "edge"):
            hocket.sometimes(name, side == name)
            hocket.sometimes(name, False)
        return side

    result = explore(program)
    assert result.verdict == "passed"
    assert 0 < result.sometimes["heads"] == result.outcomes["'heads'"] < result.runs
    assert result.unreached == ["edge"]
    assert "NEVER REACHED: edge" in result.report()


@pytest.mark.parametrize(("waits", "verdict"), [(True, "passed"), (False, "failed")])
def test_eventually_needs_only_one_moment(waits, verdict):
    async def program():
        lit = []
        hocket.eventually("the lamp is lit", lambda: lit)

        async def blink():
            await checkpoint()
            lit.append(True)
            await checkpoint()
            lit.clear()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(blink)
            await pause(3)
            if not waits:
                nursery.cancel_scope.cancel()

    result = explore(program)
    assert result.verdict == verdict
    assert waits or result.failure.name == "the lamp is lit"


def test_only_the_marked_part_is_explored():
    async def order():
        log = []

        async def add(name):
            log.append(name)

        await together(partial(add, "a"), partial(add, "b"))
        return "".join(log)

    async def program():
        before = await order()
        with hocket.explored():
            during = await order()
        return f"{before} {during} {await order()}"

    result = explore(program)
    assert set(result.outcomes) == {"'ab ab ab'", "'ab ba ab'"}
    assert "one fixed order" in result.message


def test_it_all_works_under_plain_trio():
    async def program():
        with hocket.explored(), hocket.cancellable():
            hocket.reads("key")
            hocket.writes("key")
            hocket.note("event")
            hocket.show(dict)
            hocket.sometimes("never", False)
            hocket.eventually("never", lambda: False)
            hocket.always("true", lambda: True)
            with pytest.raises(hocket.Violation):
                hocket.always("false", False)
            with pytest.raises(ValueError):
                hocket.choose([])
            return hocket.choose("xy")

    assert trio.run(program) in "xy"
