"""A step that never ends, a budget in seconds and a signal all end the search."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from functools import partial

import pytest
import trio
from trio.lowlevel import checkpoint

import hocket

explore = partial(hocket.explore, seed=1, out=None)


async def spins():
    while True:
        pass


async def blocks():
    signal.pause()


async def swallows_the_interruption():
    with suppress(BaseException):
        signal.pause()
    await spins()


async def in_a_task(work):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(work, name="the worker")


@pytest.mark.parametrize("work", [spins, blocks, swallows_the_interruption])
def test_a_stuck_step_is_named_with_its_line_and_a_trace(work, tmp_path):
    result = explore(partial(in_a_task, work), step_seconds=0.5, out=tmp_path)
    assert result.verdict == "refused"
    assert "the worker is stuck at test_nothing_hangs.py:" in result.message
    (trace,) = tmp_path.glob("*.json")
    assert str(trace) in result.message


def test_a_failure_is_kept_if_shrinking_meets_a_stuck_step():
    async def program():
        first, second = hocket.choose([0, 1]), hocket.choose(range(50))
        if first and not second:
            await spins()
        assert not (first and second)

    assert explore(program, step_seconds=0.5).verdict == "failed"


def test_a_spin_is_ended_off_the_main_thread_too():
    results = []
    thread = threading.Thread(target=lambda: results.append(explore(spins, step_seconds=0.5)))
    thread.start()
    thread.join()
    assert "is stuck" in results[0].message


@pytest.mark.parametrize("search", [hocket.explore, hocket.prove])
def test_the_budget_holds_inside_a_run(search):
    async def counts():
        for _ in range(10**9):
            sum(range(20_000))
            await checkpoint()

    result = search(counts, seconds=0.05, max_steps=10**6, out=None)
    assert (result.verdict, "--seconds ran out" in result.message) == ("incomplete", True)


def test_the_budget_holds_inside_a_step():
    result = explore(spins, seconds=0.05, step_seconds=1000)
    assert (result.verdict, "is stuck at" in result.message) == ("incomplete", True)


def test_what_a_signal_handler_raises_ends_the_search_although_the_program_catches_it():
    def time_out(*_):
        raise TimeoutError

    async def program():
        with suppress(TimeoutError):
            os.kill(os.getpid(), signal.SIGALRM)
            await checkpoint()

    before = signal.signal(signal.SIGALRM, time_out)
    try:
        with pytest.raises(TimeoutError):
            explore(program)
        assert signal.getsignal(signal.SIGALRM) is time_out
    finally:
        signal.signal(signal.SIGALRM, before)


@pytest.mark.parametrize("command", ["run", "prove"])
def test_nothing_passes_with_asserts_switched_off(command, tmp_path):
    (tmp_path / "false.py").write_text("async def main():\n    assert False\n")
    arguments = [sys.executable, "-O", "-m", "hocket", command, "false.py:main"]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "asserts are switched off" in done.stderr) == (2, True)
