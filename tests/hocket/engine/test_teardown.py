"""A run that fails or is interrupted leaves nothing behind."""

import gc
import random
import signal
import sys
from contextlib import suppress

import pytest
import sniffio
import trio
from trio.lowlevel import Abort, checkpoint

import hocket
from hocket import Violation
from tests.outside import counter
from tools.benchmarks.programs.races import lost_update

pytestmark = pytest.mark.filterwarnings("error")


async def shielded_for_ever():
    with trio.CancelScope(shield=True):
        await trio.sleep_forever()


async def shielded_spinner():
    with trio.CancelScope(shield=True):
        while True:
            await checkpoint()


async def swallows_cancellation():
    while True:
        with suppress(trio.Cancelled):
            await trio.sleep(1)


async def cannot_be_aborted():
    async with trio.open_nursery() as nursery:
        nursery.start_soon(trio.lowlevel.wait_task_rescheduled, lambda _: Abort.FAILED)


async def waits_on_a_condition_whose_lock_is_held():
    condition = trio.Condition()

    async def hog():
        async with condition:
            await shielded_for_ever()

    async with trio.open_nursery() as nursery, condition:
        nursery.start_soon(hog)
        await condition.wait()


async def waits_inside_a_generator():
    async def stuck():
        try:
            yield await shielded_for_ever()
        finally:
            await checkpoint()

    async for _ in stuck():
        pass


async def raises_while_cleaning_up():
    try:
        await trio.sleep_forever()
    finally:
        raise OSError


@pytest.mark.parametrize(
    "stubborn",
    [
        shielded_for_ever,
        shielded_spinner,
        swallows_cancellation,
        cannot_be_aborted,
        waits_on_a_condition_whose_lock_is_held,
        waits_inside_a_generator,
        raises_while_cleaning_up,
    ],
)
def test_every_task_is_ended_in_silence(stubborn, capfd, caplog):
    live = set()

    async def tracked():
        live.add(task := trio.lowlevel.current_task())
        try:
            await stubborn()
        finally:
            live.remove(task)

    async def program():
        assert not live
        async with trio.open_nursery() as nursery:
            nursery.start_soon(tracked)
            for _ in range(8):
                await checkpoint()
            nursery.start_soon(tracked)  # Never gets its first step.
            with suppress(Violation):
                hocket.always("stop here", False)
            await trio.sleep_forever()

    result = hocket.explore(program, runs=5, keep_going=True, shrink=False, seed=1, out=None)
    assert [(failure.name, failure.count) for failure in result.failures] == [("stop here", 5)]
    del result
    gc.collect(1)
    assert not live
    assert not trio._core._parking_lot.GLOBAL_PARKING_LOT_BREAKER
    assert (*capfd.readouterr(), caplog.text) == ("", "", "")


def surroundings():
    return (
        random.getstate(),
        sys.get_asyncgen_hooks(),
        signal.getsignal(signal.SIGINT),
        gc.isenabled(),
        sniffio.thread_local.name,
        trio.lowlevel.in_trio_run(),
        [dict(vars(kind)) for kind in (trio.Event, trio.CancelScope, trio.MemorySendChannel)],
    )


def test_the_process_is_left_as_it_was():
    before = surroundings()
    assert hocket.explore(lost_update, seed=1, out=None).verdict == "failed"
    assert surroundings() == before


@pytest.mark.parametrize("caught", [(), KeyboardInterrupt])
def test_ctrl_c_stops_a_task_that_never_yields_and_reports_what_was_covered(caught):
    calls = counter()

    async def spin():
        with suppress(caught):
            signal.raise_signal(signal.SIGINT)
            while True:
                pass

    async def program():
        hocket.choose(range(30))
        async with trio.open_nursery() as nursery:
            nursery.start_soon(trio.sleep, 1)
            nursery.start_soon(spin if calls() == 19 else checkpoint)

    result = hocket.explore(program, out=None)
    assert (result.verdict, result.interrupted, calls()) == ("incomplete", True, 20)
    assert 0 < result.runs < 20
    assert f"{result.runs} runs had no failure" in result.message
    assert not trio.lowlevel.in_trio_run()
