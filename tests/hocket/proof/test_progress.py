"""`leads_to`, in programs that end and in those that do not."""

from functools import partial

import pytest
import trio
from trio.lowlevel import checkpoint

import hocket

prove = partial(hocket.prove, seed=1, out=None)
explore = partial(hocket.explore, seed=1, out=None, runs=20, max_steps=2_000)


def mutex(is_fair, pause=checkpoint, is_endless=True):
    """Two tasks take a lock again and again. One that spins for it may never get it."""

    async def main():
        lock, waiting = trio.Lock(), [False, False]

        async def work(me):
            while True:
                waiting[me] = True
                await (lock.acquire() if is_fair else spin())
                waiting[me] = False
                await pause()
                lock.release()
                await checkpoint()

        async def spin():
            while lock.locked():
                await pause()
            lock.acquire_nowait()

        if is_endless:
            hocket.endless()
        hocket.leads_to("it gets in", lambda: waiting[1], lambda: not waiting[1])
        async with trio.open_nursery() as nursery:
            nursery.start_soon(work, 0)
            nursery.start_soon(work, 1)

    return main


@pytest.mark.parametrize("pause", [checkpoint, partial(trio.sleep, 0.3)])
def test_a_task_that_can_starve_is_found_and_a_fair_lock_is_proved(pause, tmp_path):
    assert prove(mutex(True, pause)).verdict == "proved"
    assert explore(mutex(True, pause)).verdict == "passed"
    program = mutex(False, pause)
    failure = prove(program, out=tmp_path).failure
    assert failure.kind == "livelock" and failure.message.endswith("'it gets in' never comes true")
    assert hocket.replay(failure.trace, program).failure.message == failure.message


def test_any_loop_fails_a_program_that_is_meant_to_end():
    assert prove(mutex(True, is_endless=False)).failure.kind == "livelock"


def test_a_task_that_is_ready_gets_its_turn():
    async def main():
        served = []

        async def spin():
            while True:
                await checkpoint()

        async def serve():
            served.append(await checkpoint())

        hocket.endless()
        hocket.eventually("served", lambda: served)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(spin)
            nursery.start_soon(serve)

    assert prove(main).verdict == "proved"


def test_what_is_owed_again_at_once_has_been_paid():
    async def main():
        is_busy = False
        hocket.endless()
        hocket.leads_to("it rests", lambda: is_busy, lambda: not is_busy)
        while True:
            for is_busy in (False, True, True, True):  # noqa: B007
                await checkpoint()

    assert prove(main).verdict == "proved"


@pytest.mark.parametrize("search", [prove, explore])
def test_what_never_comes_is_found_by_sampling_too(search):
    async def main():
        hocket.endless()
        hocket.leads_to("an answer", lambda: True, lambda: False)
        while True:
            await trio.sleep(1)

    assert search(main).failure.message.endswith("'an answer' never comes true")


@pytest.mark.parametrize(("steps", "verdict"), [(2, "proved"), (3, "failed")])
def test_a_run_must_not_end_while_something_is_owed(steps, verdict):
    async def main():
        is_asked = False
        hocket.leads_to("an answer", lambda: is_asked, lambda: not is_asked)
        for _ in range(steps):
            is_asked = not is_asked
            await checkpoint()

    assert prove(main).verdict == verdict


def test_a_program_that_reads_the_clock_is_never_in_one_state_twice():
    async def main():
        hocket.endless()
        began = trio.current_time()
        while True:
            await trio.sleep(1)
            assert trio.current_time() - began < 20_000

    assert prove(main, max_steps=100).verdict == "incomplete"


def pipeline(beside=None, timeout=float("inf"), is_to_idle=False):
    """Two tasks that are never both blocked, so that the clock has no turn of its own."""

    async def main():
        hocket.endless()
        send, receive = trio.open_memory_channel(0)
        has_idled = False
        if is_to_idle:
            hocket.eventually("idle", lambda: has_idled)

        async def produce():
            while True:
                await send.send("job")

        async with trio.open_nursery() as nursery:
            nursery.start_soon(produce)
            if beside:
                nursery.start_soon(beside)
            while True:
                with trio.move_on_after(timeout) as idle:
                    await receive.receive()
                has_idled |= idle.cancelled_caught
                assert is_to_idle or not has_idled

    return main


async def broken_janitor():
    await trio.sleep(100)
    raise RuntimeError("broken")


@pytest.mark.parametrize(
    ("program", "verdict"),
    [
        (pipeline(broken_janitor), "failed"),
        (pipeline(partial(trio.sleep, 100)), "proved"),
        (pipeline(timeout=60), "proved"),
        (pipeline(timeout=60, is_to_idle=True), "failed"),
        (pipeline(broken_janitor, timeout=60), "incomplete"),
    ],
)
def test_a_timer_fires_during_a_busy_loop_only_if_it_outlasts_the_loop(program, verdict):
    assert prove(program, max_steps=400).verdict == verdict
