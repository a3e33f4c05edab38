"""A run that outlasts its steps is a livelock only if its state recurs."""

import itertools
import random
from functools import partial

import pytest
import trio
from trio.lowlevel import checkpoint

import hocket

explore = partial(hocket.explore, seed=1, max_steps=400, out=None)
LONG = 50_000
COUNTED = {"steps": 0}


async def stream():
    send, receive = trio.open_memory_channel(0)

    async def produce():
        async with send:
            for item in range(LONG):
                await send.send(item)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(produce)
        async for _ in receive:
            pass


async def stream_with_a_timeout():
    with trio.fail_after(60):
        await stream()


async def only_an_iterator_moves():
    for _ in itertools.repeat(None, LONG):
        await checkpoint()


async def only_a_global_moves():
    while COUNTED["steps"] < LONG:
        COUNTED["steps"] += 1
        await checkpoint()


async def only_a_deadline_nears():
    with trio.move_on_after(LONG):
        while True:
            await trio.sleep(1)


async def only_the_clock_moves():
    end = trio.current_time() + LONG
    while trio.current_time() < end:
        await trio.sleep(1)


async def only_chance_moves():
    while random.random() > 1e-9:
        await checkpoint()


async def only_a_sleeper_moves():
    async with trio.open_nursery() as nursery:
        nursery.start_soon(spin)
        for _ in range(LONG):
            await trio.sleep(1)
        nursery.cancel_scope.cancel()


async def spin():
    while True:
        await checkpoint()


async def heartbeats():
    async def beat(seconds):
        while True:
            await trio.sleep(seconds)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(beat, 0.3)
        nursery.start_soon(beat, 0.7)


async def ping_pong():
    send, receive = trio.open_memory_channel(0)
    lock = trio.Lock()

    async def play(move):
        while True:
            for _ in range(3):
                async with lock:
                    COUNTED["steps"] ^= 1
            with trio.move_on_after(5):
                await move()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(play, partial(send.send, "ball"))
        nursery.start_soon(play, receive.receive)


async def spins_in_a_generator():
    async def ticks():
        while True:
            yield await trio.sleep(0)

    async for _ in ticks():
        pass


@pytest.mark.parametrize(
    "program",
    [
        stream,
        stream_with_a_timeout,
        only_an_iterator_moves,
        only_a_global_moves,
        only_a_deadline_nears,
        only_the_clock_moves,
        only_chance_moves,
        only_a_sleeper_moves,
    ],
)
def test_a_run_that_makes_progress_is_incomplete(program):
    result = explore(program)
    assert (result.verdict, result.runs) == ("incomplete", 1), result.report()
    assert "making progress" in result.message


@pytest.mark.parametrize("program", [spin, heartbeats, ping_pong, spins_in_a_generator])
def test_a_run_that_only_spins_is_a_livelock_and_replays(program):
    result = explore(program)
    assert result.verdict == "failed", result.report()
    assert result.failure.kind == "livelock"
    assert hocket.replay(result.failure.details, program).failure.kind == "livelock"
