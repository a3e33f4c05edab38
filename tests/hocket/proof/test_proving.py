import math
import random
from functools import partial

import pytest
import trio
from trio.lowlevel import checkpoint

import hocket
from hocket._execute.harness import open_harness
from hocket._execute.settings import Settings
from hocket._execute.targets import Target
from hocket._search.proof import proving
from hocket._search.proof.coverage import Coverage
from hocket._search.proof.exhaustive import Exhaustive
from tests.hocket.proof.pieces import walk_in_pieces
from tests.outside import counter
from tools.benchmarks.programs import counts, races
from tools.benchmarks.programs.races import pause, together

prove = partial(hocket.prove, seed=1, out=None)

BEHAVIOURS = {
    "senders_3": 6,
    "senders_4": 24,
    "senders_5": 120,
    "private_5": 1,
    "two_phase_commit_3": 48,
    "readers_6": 64,
    "lastzero_5": 64,
}


@pytest.fixture
def little_sampling(monkeypatch):
    monkeypatch.setattr(proving, "_SAMPLED_RUNS", 50)


async def two_lists():
    """Two tasks of three steps: 20 interleavings."""
    order = []

    async def task(name):
        for _ in range(2):
            order.append(name)
            await checkpoint()
        order.append(name)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(task, "a")
        nursery.start_soon(task, "b")
    return "".join(order)


@pytest.mark.parametrize("name", BEHAVIOURS)
def test_one_run_per_published_behaviour(name, little_sampling):
    result = prove(getattr(counts, name), isolated=True)
    assert result.verdict == "proved"
    assert result.runs == len(result.outcomes) == BEHAVIOURS[name]
    assert "assuming that the program is isolated" in result.message


@pytest.mark.parametrize("name", ["readers_6", "lastzero_5"])
def test_the_order_of_spawning_does_not_matter(name, monkeypatch, little_sampling):
    monkeypatch.setattr(counts, "together", lambda *tasks: together(*reversed(tasks)))
    result = prove(getattr(counts, name), isolated=True)
    assert result.runs == len(result.outcomes) == BEHAVIOURS[name]


def test_without_isolation_every_interleaving_is_run():
    result = prove(two_lists)
    assert (result.verdict, len(result.outcomes)) == ("proved", math.comb(6, 3))
    assert "20 in all" in result.message


def test_an_unreduced_walk_in_pieces_runs_each_schedule_once():
    coverage = Coverage()
    with open_harness(Target("lists", two_lists), Settings(out=None)) as harness:
        assert walk_in_pieces(coverage, Exhaustive(), harness, 100)
    assert list(coverage.tally.outcomes.values()) == [1] * 20


@pytest.mark.parametrize("isolated", [False, True])
def test_hidden_sharing_fails_either_way(isolated):
    result = prove(counts.hidden_sharing, isolated=isolated)
    assert result.verdict == "failed"
    assert ("not isolated" in result.message) == isolated


def test_an_outcome_that_only_sampling_sees_is_refused():
    result = prove(two_lists, isolated=True)
    assert result.verdict == "refused"
    assert "not isolated" in result.message


@pytest.mark.parametrize("name", ["lost_update", "starved", "reorder", "lock_order"])
def test_shallow_bugs_come_early(name):
    result = prove(getattr(races, name), runs=300, shrink=False)
    assert result.verdict == "failed"


def test_a_failure_has_a_trace_that_replays(tmp_path):
    found = prove(races.lock_order, out=tmp_path).failure
    assert found.details.story.switches == 1
    assert hocket.replay(found.trace).failure.kind == "deadlock"


@pytest.mark.parametrize("isolated", [False, True])
def test_a_poller_is_proved(isolated):
    result = prove(races.poller, isolated=isolated, max_steps=500)
    assert result.verdict == "proved"
    assert not any(text.startswith("isolation") for text in result.assumes)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"runs": 5}, "Stopped at the budget. 5 runs"),
        ({"bound": 1}, "every schedule with at most 1 departure"),
        ({"max_steps": 3}, "cut off at 3 steps"),
    ],
)
def test_a_limited_search_says_what_it_covered(options, said):
    result = prove(two_lists, **options)
    assert result.verdict == "incomplete"
    assert said in result.message


def test_a_bound_that_excludes_nothing_still_proves():
    assert prove(two_lists, bound=6).verdict == "proved"


def test_a_budget_that_is_just_enough_still_proves(little_sampling):
    assert prove(counts.senders_3, isolated=True, runs=6).verdict == "proved"
    assert prove(counts.senders_3, isolated=True, runs=5).verdict == "incomplete"


def test_a_program_that_draws_random_numbers_is_not_proved():
    async def lucky():
        assert random.random() < 0.999

    result = prove(lucky)
    assert result.verdict == "incomplete"
    assert "hocket.choose" in result.message


@pytest.mark.parametrize("isolated", [False, True])
def test_only_the_marked_part_is_explored_but_every_choice_is(isolated, little_sampling):
    async def program():
        before = await two_lists(), hocket.choose("xy")
        with hocket.explored():
            inside = await counts.senders(2)
        return before, inside, await two_lists(), hocket.choose("xyz")

    result = prove(program, isolated=isolated)
    assert (result.verdict, len(result.outcomes)) == ("proved", 2 * 2 * 3)
    assert "Set-up and teardown" in result.message


@pytest.mark.parametrize("isolated", [False, True])
def test_an_early_timer_is_covered_only_on_request(isolated, little_sampling):
    async def program():
        with trio.fail_after(5):
            await pause(2)

    assert prove(program, isolated=isolated).verdict == "proved"
    assert prove(program, isolated=isolated, faults="timers").failure.name == "TooSlowError"


@pytest.mark.parametrize("key", [lambda cell: cell, id, lambda cell: ("cell", cell)])
def test_keys_that_change_from_run_to_run_are_safe(key, little_sampling):
    class Cell:
        pass

    async def program():
        cell, order = Cell(), []

        async def write(name):
            hocket.writes(key(cell))
            order.append(name)

        await together(*[partial(write, name) for name in "abc"])
        return order

    assert len(prove(program, isolated=True).outcomes) == 6


def test_keys_that_differ_under_one_schedule_are_refused():
    async def program():
        hocket.writes(str(numbers()))
        await counts.senders(2)

    numbers = counter()
    result = prove(program, isolated=True)
    assert result.verdict == "refused"
    assert "other keys than before" in result.message


def test_keep_going_counts_every_failing_behaviour(little_sampling):
    async def program():
        first, *_ = await counts.senders(3)
        hocket.always(f"not {first} first", first == 0)

    result = prove(program, isolated=True, keep_going=True, shrink=False)
    assert result.verdict == "failed"
    assert {found.name: found.count for found in result.failures} == {
        "not 1 first": 2,
        "not 2 first": 2,
    }


def test_progress_estimates_what_is_left(monkeypatch, little_sampling):
    monkeypatch.setattr("hocket._search.search._SECONDS_BETWEEN_PROGRESS", 0)
    seen = {}
    prove(counts.senders_5, isolated=True, on_progress=lambda now: seen.update([now[:2]]))
    assert seen[10] < seen[60] < seen[110] < seen[120] == 1
    assert 0.3 < seen[60] < 0.8


@pytest.mark.parametrize("isolated", [False, True])
def test_workers_reach_the_same_proof(isolated, monkeypatch, little_sampling):
    monkeypatch.setattr(proving, "_SECONDS_BEFORE_WORKERS", 0)
    monkeypatch.setattr(proving, "_RUNS_BEFORE_SAMPLING", 3)
    target = counts.lastzero_5 if isolated else counts.senders_3
    result = prove(target, isolated=isolated, workers=2)
    assert (result.verdict, len(result.outcomes)) == ("proved", 64 if isolated else 6)
