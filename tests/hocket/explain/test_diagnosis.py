"""Finding the sample races, and what is then said of them."""

from functools import partial

import pytest
import trio
from trio.lowlevel import checkpoint

import hocket
from hocket.strategies import STRATEGIES
from tools.benchmarks.programs import races

explore = partial(hocket.explore, seed=1, out=None)


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize(
    ("program", "kind", "most_switches"),
    [
        (races.lost_update, "exception", 1),
        (races.starved, "exception", 2),
        (races.reorder, "exception", 1),
        (races.lock_order, "deadlock", 1),
    ],
)
def test_each_race_is_caught_shrunk_and_replayed(program, kind, most_switches, seed, tmp_path):
    failure = explore(program, seed=seed, out=tmp_path).failure
    assert failure.kind == kind
    assert failure.details.story.switches <= most_switches
    assert hocket.replay(failure.trace).failure.message == failure.message


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("program", [races.poller, races.patient_timeout])
def test_correct_programs_pass_under_every_strategy(program, strategy):
    result = explore(program, strategy=strategy, runs=20, max_steps=2_000)
    assert (result.verdict, result.runs) == ("passed", 20)


def test_shrinking_takes_a_noisy_schedule_down():
    found, shrunk = (
        explore(races.lost_update, strategy="random", shrink=shrink).failure.details.story
        for shrink in (False, True)
    )
    assert shrunk.switches <= 1 < found.switches
    assert shrunk.end.signature == found.end.signature


def test_shrinking_keeps_only_the_choice_that_matters_and_lowers_it():
    async def program():
        numbers = [hocket.choose(range(50)) for _ in range(6)]
        assert numbers[3] < 10, numbers

    assert "[0, 0, 0, 10, 0, 0]" in explore(program).failure.message


@pytest.mark.parametrize("program", [races.lost_update, races.lock_order])
def test_the_nearest_run_passes_and_agrees_up_to_the_deciding_step(program):
    trace = explore(program).failure.details
    failing, passing, step = trace.story, trace.nearest.story, trace.deciding_step
    assert passing.end.kind == "returned"
    assert passing.schedule[: step - 1] == failing.schedule[: step - 1]
    assert passing.schedule[step - 1] != failing.schedule[step - 1]
    assert trace.trio_failures == 0 < trace.trio_runs


def test_a_failure_under_every_schedule_has_no_nearest_pass():
    async def program():
        await races.together(checkpoint, checkpoint)
        raise OSError

    trace = explore(program).failure.details
    assert trace.nearest is None
    assert trace.trio_failures == trace.trio_runs == 20


def test_keep_going_gives_the_rate_of_each_distinct_failure():
    async def program():
        match hocket.choose(range(4)):
            case 0 | 1:
                raise KeyError(hocket.choose("texts that differ"))
            case 2:
                await trio.sleep_forever()

    result = explore(program, runs=400, keep_going=True, strategy="random")
    counts = {failure.kind: failure.count for failure in result.failures}
    assert len(result.failures) == 2
    assert counts == pytest.approx({"exception": 200, "deadlock": 100}, abs=40)
    assert sum(counts.values()) + result.outcomes["None"] == result.runs == 400


def test_a_deadlock_names_its_cycle_and_the_holders():
    story = explore(races.lock_order).failure.details.story
    assert sorted(map(story.name, story.cycle)) == ["backwards", "forwards"]
    waits = {story.name(w.lane): (w.waits_for, *map(story.name, w.holders)) for w in story.waits}
    assert waits["forwards"] == ("lock `right`", "backwards")
    assert waits["backwards"] == ("lock `left`", "forwards")


def test_a_livelock_names_the_limit_and_replays():
    async def spins():
        while True:
            await checkpoint()

    failure = explore(spins, max_steps=300).failure
    assert failure.kind == "livelock"
    assert "300" in failure.message
    assert "--max-steps" in failure.message
    assert hocket.replay(failure.details, spins).failure.kind == "livelock"
    assert explore(partial(races.pause, 290), max_steps=300, runs=3).verdict == "passed"
