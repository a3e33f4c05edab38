"""Virtual time, ties between timers, pollers and the two kinds of fault."""

from functools import partial

import pytest
import trio
from trio.lowlevel import checkpoint

import hocket
from tools.benchmarks.programs.races import patient_timeout, pause, together

explore = partial(hocket.explore, seed=1, runs=60, out=None)


def test_sleepers_with_one_deadline_wake_in_every_order():
    async def program():
        log = []

        async def sleeper(name):
            await trio.sleep(3600)
            log.append(name)

        await together(*(partial(sleeper, name) for name in "abc"))
        return log

    assert len(explore(program).outcomes) == 6


@pytest.mark.parametrize(
    ("delay", "outcomes"), [(0.9, {"'reply'"}), (1, {"'reply'", "None"}), (1.1, {"None"})]
)
def test_without_slack_a_reply_races_a_timeout_only_at_the_same_instant(delay, outcomes):
    async def program():
        send, receive = trio.open_memory_channel(1)

        async def server():
            await trio.sleep(delay)
            send.send_nowait("reply")

        async with trio.open_nursery() as nursery:
            nursery.start_soon(server)
            with trio.move_on_after(1):
                return await receive.receive()

    assert set(explore(program, slack=0).outcomes) == outcomes


async def polls_for_a_timer(naps, work):
    ready = False

    async def waiter():
        while not ready:
            await checkpoint()

    async def worker():
        nonlocal ready
        for _ in range(naps):
            await trio.sleep(1)
        await pause(work)
        ready = True

    with trio.fail_after(naps + 5):
        await together(waiter, worker)


@pytest.mark.parametrize(("naps", "work"), [(1, 0), (1, 40), (100, 40)])
def test_a_poller_waiting_on_a_timer_is_no_failure(naps, work):
    result = explore(partial(polls_for_a_timer, naps, work), runs=10, max_steps=10_000)
    assert result.verdict == "passed", result.report()


def test_a_poller_whose_wait_never_ends_times_out():
    async def program():
        with trio.fail_after(5):
            while True:
                await checkpoint()

    assert explore(program, max_steps=500).failure.name == "TooSlowError"


def test_timers_fire_early_only_as_a_fault(tmp_path):
    assert explore(patient_timeout).verdict == "passed"
    failure = explore(patient_timeout, faults="timers", out=tmp_path).failure
    assert failure.name == "TooSlowError"
    assert hocket.replay(failure.trace).failure.name == "TooSlowError"


async def cancelled_somewhere():
    passed = 0
    with hocket.cancellable():
        for _ in range(3):
            await checkpoint()
            passed += 1
    return passed


def test_the_cancel_fault_reaches_every_checkpoint_and_is_off_by_default():
    assert set(explore(cancelled_somewhere).outcomes) == {"3"}
    assert set(explore(cancelled_somewhere, faults="cancel", runs=200).outcomes) == set("0123")
    assert trio.run(cancelled_somewhere) == 3


def test_a_leak_on_cancellation_shrinks_to_one_fault(tmp_path):
    async def leaks():
        slots = trio.Semaphore(1)
        for _ in range(3):
            with hocket.cancellable():
                await slots.acquire()
                await checkpoint()
                slots.release()
            assert slots.value == 1

    failure = explore(leaks, faults="cancel", out=tmp_path).failure
    assert failure.details.story.faults == 1
    assert hocket.replay(failure.trace, leaks).verdict == "failed"


async def polls_the_clock():
    began = trio.current_time()
    while trio.current_time() < began + 1:
        await trio.sleep(0)
    assert trio.current_time() < began + 3


async def token_bucket(rate=3.0):
    """Rounding leaves it a sleep too short to move the clock."""
    tokens, last = 0.0, trio.current_time()
    for _ in range(6):
        while (tokens := tokens + (trio.current_time() - last) * rate) < 1:
            last = trio.current_time()
            await trio.sleep((1 - tokens) / rate)
        tokens, last = tokens - 1, trio.current_time()


@pytest.mark.parametrize("program", [polls_the_clock, token_bucket])
def test_polling_the_clock_lets_time_pass(program, tmp_path):
    result = hocket.explore(program, runs=3, max_steps=2_000, save_passing=True, out=tmp_path)
    assert result.verdict == "passed", result.report()
    assert hocket.replay(result.passing_trace, program).verdict == "passed"


def test_a_timeout_may_strike_anywhere_in_a_busy_loop():
    async def program():
        with trio.move_on_after(0.01):
            while True:
                for phase in range(4):  # noqa: B007
                    await trio.lowlevel.checkpoint()
        return phase

    result = hocket.explore(program, seed=1, runs=30, max_steps=400, out=None)
    assert result.outcomes.keys() == {"0", "1", "2", "3"}
