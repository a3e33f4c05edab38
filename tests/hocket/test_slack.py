"""Steps take time, so a timer may fire while tasks are at work."""

import queue
import threading
from functools import partial

import pytest
import trio
from trio.lowlevel import checkpoint

import hocket

explore = partial(hocket.explore, seed=1, out=None)
prove = partial(hocket.prove, seed=1, out=None)
SEARCHES = [explore, prove, partial(prove, isolated=True)]


def transfer(seconds):
    async def program():
        moved = []
        with trio.move_on_after(seconds):
            for half in ("out", "in"):
                await checkpoint()
                moved.append(half)
        assert len(moved) != 1

    return program


@pytest.mark.parametrize("search", SEARCHES)
def test_a_timeout_strikes_in_mid_work_if_it_is_within_the_slack(search):
    assert search(transfer(0.1)).verdict == "failed"
    assert search(transfer(0.11)).failure is None
    assert search(transfer(0.05), slack=0).failure is None
    assert search(transfer(3), slack=3).verdict == "failed"


def test_the_slack_is_for_the_whole_run():
    async def program():
        struck = 0
        for _ in range(4):
            with trio.move_on_after(0.04) as scope:
                await checkpoint()
            struck += scope.cancelled_caught
        return struck

    assert set(prove(program).outcomes) == {"0", "1", "2"}


@pytest.mark.parametrize("seed", range(6))
def test_a_failure_is_shrunk_to_the_least_delay_and_replays(seed, tmp_path):
    async def program():
        with trio.fail_after(0.08):
            await checkpoint()
            await trio.sleep(0.075)
            await checkpoint()

    result = explore(program, seed=seed, out=tmp_path)
    assert "It takes a delay of 5 ms" in result.report()
    assert result.to_json()["failure"]["delay"] == pytest.approx(0.005)
    assert hocket.replay(result.failure.trace, program).verdict == "failed"


def test_a_failure_that_needs_no_delay_names_none():
    async def program():
        with trio.move_on_after(0.01):
            await checkpoint()
        assert hocket.choose(range(9)) != 7

    assert all(explore(program, seed=seed).failure.details.story.delay == 0 for seed in range(4))


@pytest.mark.parametrize("search", SEARCHES)
def test_a_pass_names_the_shortest_timeout_that_never_struck(search):
    async def program():
        with trio.move_on_after(0.3):
            pass  # It never could.
        with trio.move_on_after(0.5):
            await trio.sleep(1)
        with trio.fail_after(30), trio.fail_after(2):
            await trio.sleep(1.5)

    message = search(program).message
    assert "never struck is 2 s, at test_slack.py:" in message
    assert "--slack 0.5 would reach it" in message
    assert search(program, slack=0.5).verdict == "failed"
    assert search(program, slack=0.49).failure is None


def test_a_threads_timed_wait_may_lose_to_a_thread_that_only_computes():
    async def program():
        inbox = queue.SimpleQueue()
        threading.Thread(target=inbox.put, args=[1]).start()
        return inbox.get(timeout=0.05)

    assert prove(program).failure.name == "Empty"
    assert "never struck is 50 ms" in explore(program, slack=0.01).message


def test_reduction_loses_no_outcome_of_an_early_timer():
    async def program():
        send, receive = trio.open_memory_channel(0)
        got = []

        async def client(name):
            await checkpoint()
            with trio.move_on_after(0.06):
                await send.send(name)

        async with trio.open_nursery() as nursery:
            for name in "ab":
                nursery.start_soon(client, name)
            with trio.move_on_after(5):
                while True:
                    got.append(await receive.receive())
        return "".join(got)

    wanted = {repr(it) for it in ("a", "b", "ab", "ba")}
    assert set(prove(program).outcomes) == set(prove(program, isolated=True).outcomes) == wanted


@pytest.mark.parametrize("slack", [-1, float("nan"), float("inf"), "1", None])
def test_a_slack_that_is_no_time_is_refused(slack):
    assert "slack must be seconds" in explore(transfer(1), slack=slack).message
