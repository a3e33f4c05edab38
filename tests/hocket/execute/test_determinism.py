"""One seed gives one run, a trace replays exactly or not at all, and anything else is refused."""

import os
import random
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import trio
from trio.lowlevel import checkpoint

import hocket
from tests.outside import counter
from tools.benchmarks import replays
from tools.benchmarks.programs.races import lost_update, pause, together

ROOT = Path(__file__).parents[3]
explore = partial(hocket.explore, seed=1, runs=30, out=None)

SEARCH = """
import hocket
from tools.benchmarks.programs.crowd import crowd

result = hocket.explore(crowd, seed=5, runs=40, faults="cancel", keep_going=True, out=None)
print(result.outcomes, result.failure.details)
"""


def test_one_seed_gives_one_search_under_any_hash_seed_and_allocator():
    def search(**variables):
        command = [sys.executable, "-c", SEARCH]
        return subprocess.check_output(command, cwd=ROOT, env=os.environ | variables)

    assert search(PYTHONHASHSEED="1") == search(PYTHONHASHSEED="2", PYTHONMALLOC="malloc")


def test_traces_replay_step_for_step_in_a_new_process(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    paths = replays.record(16, tmp_path)
    doctored = tmp_path / "doctored.json"
    doctored.write_text(paths[0].read_text().replace("cake", "coal").replace("tea", "tar"))
    assert replays.mismatches([*paths, doctored]) == [str(doctored)]


@pytest.mark.soundness
def test_traces_with_threads_replay_step_for_step_in_a_new_process(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert replays.mismatches(replays.record(50, tmp_path, threads=True)) == []


def test_the_global_random_is_seeded_for_each_run():
    async def program():
        number = random.random()
        assert number < 0.9, number

    result = explore(program, runs=200)
    assert result.runs > 1
    assert hocket.replay(result.failure.details, program).failure.message == result.failure.message


@pytest.mark.parametrize(
    ("varies", "difference"),
    [
        ("steps", "at step "),
        ("value", ", and the next returned"),
        ("line", "in one run, and"),
        ("failure", "AssertionError"),
    ],
)
def test_a_program_that_differs_under_one_schedule_is_refused(varies, difference):
    calls = counter()

    async def program():
        call = calls()
        hocket.choose(range(30))
        if varies == "steps":
            await pause(call)
        elif varies == "line" and call % 2:
            await checkpoint()
        else:
            await checkpoint()
        assert varies != "failure" or call % 11 != 10
        return call if varies == "value" else None

    result = explore(program)
    assert result.verdict == "refused"
    assert "behaves differently" in result.message
    assert difference in result.message


@pytest.mark.parametrize("shrink", [True, False])
def test_state_that_builds_up_over_runs_is_not_reported_as_a_race(shrink):
    kept, key = pytest.Stash(), pytest.StashKey()  # Hocket does not look into pytest's objects.

    async def program():
        kept.setdefault(key, []).append(hocket.choose(range(30)))
        assert len(kept[key]) < 15

    result = explore(program, shrink=shrink)
    assert (result.verdict, result.runs, result.forked) == ("passed", 30, True)


async def two_tasks(first=3, second=3, options=2):
    done = []

    async def work(name, steps):
        await pause(steps)
        done.append(name)

    await together(partial(work, "a", first), partial(work, "b", second))
    assert (done, hocket.choose(range(options))) != (["b", "a"], 1)


async def other_tasks():
    await together(partial(trio.sleep, 0), partial(trio.sleep, 0))


@pytest.mark.parametrize(
    "changed",
    [
        partial(two_tasks, first=2),
        partial(two_tasks, second=4),
        partial(two_tasks, options=1),
        other_tasks,
        lost_update,
        checkpoint,
    ],
)
def test_a_stale_trace_is_refused_with_its_step(changed):
    trace = explore(two_tasks).failure.details
    assert hocket.replay(trace, two_tasks).verdict == "failed"
    result = hocket.replay(trace, changed)
    assert result.verdict == "refused"
    assert "diverged at step" in result.message


def test_a_fix_that_keeps_the_steps_replays_as_a_pass():
    async def program(broken=True):
        await checkpoint()
        assert not broken

    result = hocket.replay(explore(program).failure.details, partial(program, False))
    assert result.verdict == "passed"
    assert "this schedule failed" in result.message
