"""What the engine cannot control is refused by name, and never reported as a pass or a race."""

import asyncio
import gc
import os
import signal
import sys
from contextlib import suppress

import anyio
import pytest
import trio

import hocket

pytestmark = pytest.mark.filterwarnings("error")


async def hides_the_refusal():
    with suppress(Exception):
        await runs_a_process()


async def waits_on_a_pipe():
    reading, writing = os.pipe()
    try:
        await trio.lowlevel.wait_readable(reading)
    finally:
        os.close(reading)
        os.close(writing)


async def runs_a_process():
    await trio.run_process([sys.executable, "-c", ""])


async def runs_a_process_through_anyio():
    await anyio.run_process([sys.executable, "-c", ""])


async def sleeps_in_asyncio():
    await asyncio.sleep(1)


async def yields_to_asyncio():
    await asyncio.sleep(0)


async def gathers_in_asyncio():
    asyncio.get_running_loop()


@pytest.mark.parametrize(
    ("program", "named"),
    [
        (hides_the_refusal, "subprocess"),
        (waits_on_a_pipe, "wait_readable"),
        (runs_a_process, "subprocess"),
        (runs_a_process_through_anyio, "subprocess"),
        (sleeps_in_asyncio, "asyncio"),
        (yields_to_asyncio, "asyncio"),
        (gathers_in_asyncio, "asyncio"),
    ],
)
def test_refused_by_name(program, named):
    result = hocket.explore(program, loop="trio", seed=1, out=None)
    gc.collect(1)  # A file left open would warn here.
    assert result.verdict == "refused", result.report()
    assert named in result.message


def test_trio_is_itself_again_after_a_refusal():
    async def talks():
        near, far = trio.socket.socketpair()
        with near, far:
            await near.send(b"hi")
            return await far.recv(2)

    assert hocket.explore(runs_a_process, out=None).verdict == "refused"
    assert trio.run(talks) == b"hi"


def test_a_search_inside_trio_is_refused():
    async def nested():
        return hocket.explore(trio.lowlevel.checkpoint, out=None)

    assert "not inside trio.run" in trio.run(nested).message


def test_waiting_for_a_signal_is_no_deadlock():
    async def program():
        with trio.open_signal_receiver(signal.SIGTERM) as signals:
            await anext(signals)

    result = hocket.explore(program, out=None)
    assert (result.verdict, "real signal" in result.message) == ("refused", True)


def test_opening_scopes_for_ever_is_still_a_livelock():
    async def program():
        while True:
            with trio.CancelScope():
                await trio.sleep(0)

    assert hocket.explore(program, max_steps=200, out=None).failure.kind == "livelock"
