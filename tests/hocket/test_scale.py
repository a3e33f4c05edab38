"""Work and trace size grow in line with the run. Work is counted in calls, never in time."""

import cProfile
import gc
import json
import weakref
from functools import partial

import attrs
import pytest
import trio
from trio.lowlevel import checkpoint

import hocket
from hocket._data import trace as traces
from hocket._data.errors import Refused
from hocket._data.schedule import LONGEST_UNFOLDED, parent_path
from hocket._execute import garbage
from hocket._execute.harness import open_harness
from hocket._execute.settings import Settings
from hocket._execute.targets import resolve
from hocket._explain.oldest_first import OldestFirst
from hocket._explain.plans import Guide, Plan
from hocket._search.proof.exhaustive import _Departing
from hocket.view import render


async def crowd(size=300):
    async with trio.open_nursery() as nursery:
        for _ in range(size):
            nursery.start_soon(checkpoint)
    raise KeyError


async def chain(size=300):
    async def hop(left):
        if left % 2:
            nursery.start_soon(checkpoint)
        if left:
            nursery.start_soon(hop, left - 1)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(hop, size)
    raise KeyError


async def nested(size=300):
    if not size:
        await trio.Event().wait()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(nested, size - 1)


async def holders(size=300):
    semaphore = trio.Semaphore(size // 2)

    async def hold():
        async with semaphore:
            await trio.sleep_forever()

    async with trio.open_nursery() as nursery:
        for _ in range(size):
            nursery.start_soon(hold)


def failure_of(program, out, **parameters):
    return hocket.explore(program, parameters=parameters, seed=1, shrink=False, out=out).failure


def assert_replays_and_draws(path, program):
    assert hocket.replay(path, program).verdict == "failed"
    assert "<svg" in render(traces.read(path))


@pytest.mark.parametrize("program", [crowd, chain, nested, holders])
def test_a_trace_grows_in_line_with_the_run(program, tmp_path):
    small, large = (failure_of(program, tmp_path, size=size).trace for size in (150, 600))
    assert large.stat().st_size < 5 * small.stat().st_size
    assert_replays_and_draws(large, program)


@pytest.mark.parametrize(
    "scheduler", [lambda: Guide(Plan([], [], {})), OldestFirst, lambda: _Departing({})]
)
def test_a_pick_costs_no_more_among_many_ready_tasks(scheduler):
    def calls(size):
        target = resolve(partial(crowd, size))
        with open_harness(target, Settings(out=None)) as harness, cProfile.Profile() as profile:
            chosen = scheduler()
            with harness.begin(chosen, 0) as run:
                harness.drive(run, chosen, 10 * size)
        return sum(entry.callcount for entry in profile.getstats())

    assert calls(800) < 5 * calls(200)


def test_only_deep_paths_are_folded():
    lanes = failure_of(chain, None).details.story.lanes
    assert len(lanes) == 452
    assert "0.1.1.2.1.2.1.2.1.2.1.2.1.2.1.2.1.2.1.2.1.2.1.2.1.2.1.2.1.2" in lanes
    assert max(map(len, lanes)) <= LONGEST_UNFOLDED + 2
    assert all(parent_path(path) in lanes for path in lanes if path != "0")


def test_a_version_1_trace_with_long_paths_replays(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("hocket._engine.strand.LONGEST_UNFOLDED", 10**6)
        data = json.loads(failure_of(chain, tmp_path).trace.read_text())
    assert max(map(len, data["story"]["lanes"])) > 600
    data.pop("model", None)
    (old := tmp_path / "old.json").write_text(json.dumps(data | {"version": 1}))
    assert_replays_and_draws(old, chain)


def test_a_deep_descendant_may_enter_its_ancestors_marker():
    async def hop(left):
        if not left:
            with hocket.explored():
                await checkpoint()
            return
        async with trio.open_nursery() as nursery:
            nursery.start_soon(hop, left - 1)

    async def owner(left=2):
        async with trio.open_nursery() as nursery:
            if left:
                nursery.start_soon(owner, left - 1)
                return
            with hocket.explored():
                await hop(60)

    assert hocket.explore(owner, runs=2, out=None).verdict == "passed"


def test_a_trace_that_would_be_too_large_tells_less_and_still_replays(tmp_path, monkeypatch):
    whole = failure_of(crowd, tmp_path / "whole")
    monkeypatch.setattr(traces, "_MOST_BYTES_IN_FULL", 10_000)
    monkeypatch.setattr(traces, "_MOST_PLAIN_ENTRIES", 100)
    path = traces.save(whole.details, tmp_path)
    assert path.stat().st_size < 10_000 < whole.trace.stat().st_size
    assert traces.read(path).story.schedule == whole.details.story.schedule
    assert_replays_and_draws(path, crowd)
    monkeypatch.setattr(traces, "MOST_BYTES", 1_000)
    with pytest.raises(Refused, match=r"too large for a trace.*failed with KeyError"):
        traces.save(whole.details, tmp_path)


@pytest.mark.parametrize("damage", [{"order": "AAAA"}, {"entries": []}, {"order": 1}, {}])
def test_a_packed_schedule_that_is_damaged_or_too_long_is_refused(damage, monkeypatch):
    trace = failure_of(crowd, None, size=3).details
    story = attrs.evolve(trace.story, schedule=["0"] * 100_001)
    data = traces.to_data(attrs.evolve(trace, story=story))
    data["story"]["schedule"] |= damage
    if not damage:
        monkeypatch.setattr(traces, "MOST_SCHEDULE_ENTRIES", 50)
    with pytest.raises(Refused, match="is damaged: its schedule"):
        traces.from_data(data, "it")


def test_an_exception_too_deep_for_trio_is_refused_by_name():
    async def deep(left=3_000):
        assert left
        async with trio.open_nursery() as nursery:
            nursery.start_soon(deep, left - 1)

    result = hocket.explore(deep, shrink=False, runs=1, out=None)
    # Newer Pythons give a repr more stack, and Trio then copes.
    assert result.verdict == "failed" or "so many nurseries" in result.message


def test_large_runs_do_not_pile_up_as_garbage(monkeypatch):
    class Large:
        pass

    def leave_a_cycle():
        large = Large()
        large.itself = large
        gc.collect()  # It is now among the objects that are seldom looked at.
        return weakref.ref(large)

    clock = iter(range(100))
    monkeypatch.setattr(garbage, "real_seconds", clock.__next__)
    collector, left = garbage.Collector(), leave_a_cycle()
    for _ in range(3):
        assert left() is not None
        collector.before_run()
    assert left() is None
