"""Each strategy does what its paper claims, and one that lacks the idea does not."""

from collections import Counter
from functools import partial
from statistics import median

import pytest
from trio.lowlevel import checkpoint

import hocket
from hocket._execute.determinism import rehearse
from hocket._execute.harness import open_harness
from hocket._execute.sampler import WARM_UP_RUNS, Sampler
from hocket._execute.settings import Settings
from hocket._execute.targets import resolve
from hocket.strategies import PCT, STRATEGIES, SURW, Priorities, Strategy
from tools.benchmarks.programs import races, sctbench
from tools.benchmarks.programs.races import pause, together


def search(program, strategy, runs, **options):
    options = {"seed": 0, "keep_going": True, "shrink": False, "out": None, **options}
    result = hocket.explore(program, strategy=strategy, runs=runs, **options)
    assert result.verdict != "refused", result.message
    return result


def failure_rate(program, strategy, runs):
    return sum(failure.count for failure in search(program, strategy, runs).failures) / runs


async def narrow_window():
    """Of depth two: `look` must step after `work` opens the window, and before it closes it."""
    is_open = False

    async def work():
        nonlocal is_open
        await pause(14)
        is_open = True
        await checkpoint()
        is_open = False

    async def look():
        assert not is_open

    await together(work, look)


class DepthTwo(PCT):
    demotions = (1,)


def test_pct_hits_a_bug_of_depth_one_in_one_run_of_n():
    assert failure_rate(races.starved, Priorities, 200) >= 1 / 3
    assert failure_rate(races.starved, "random", 200) == 0


def test_pct_hits_a_bug_of_depth_two_in_one_run_of_n_times_k():
    tasks, steps = 3, 19
    assert failure_rate(narrow_window, DepthTwo, 2_000) >= 1 / (tasks * steps)
    assert failure_rate(narrow_window, Priorities, 300) == 0
    assert failure_rate(narrow_window, "random", 300) == 0


def test_pos_delays_a_step_past_k_others_in_one_run_of_k_not_of_two_to_the_k():
    # Thirty-one steps of `slow` must pass one of the two steps of `quick`.
    assert failure_rate(races.starved, "pos", 500) >= 1 / 32
    assert failure_rate(races.starved, "random", 500) == 0


async def interleaving():
    """Two tasks of three steps each, which interleave in 20 ways."""
    order = []

    async def task(name):
        order.append(name)
        for _ in range(2):
            await checkpoint()
            order.append(name)

    await together(partial(task, "a"), partial(task, "b"))
    return "".join(order)


class Unselective(SURW):
    selective_share = 0


@pytest.mark.parametrize(("strategy", "uniform"), [(Unselective, True), ("random", False)])
def test_surw_samples_interleavings_uniformly(strategy, uniform):
    counts = search(interleaving, strategy, 2_000).outcomes
    assert len(counts) == 20
    chi_squared = sum((count - 100) ** 2 / 100 for count in counts.values())
    assert (chi_squared < 43.8) == uniform  # The 99.9th percentile, for 19 degrees of freedom.


def test_identical_tasks_dilute_pos_but_not_hold():
    assert failure_rate(sctbench.twostage_100, "hold", 150) > 0.05
    assert failure_rate(sctbench.twostage_100, "pos", 150) < 0.02


@pytest.mark.parametrize("name", ["lost_update", "starved", "reorder", "lock_order"])
def test_trios_own_batches_miss_the_sample_races(name):
    assert failure_rate(getattr(races, name), "trio", 100) == 0


@pytest.mark.parametrize("first_seed", [0, 10**6])
@pytest.mark.parametrize(
    ("name", "most"), [("lost_update", 4), ("starved", 4), ("lock_order", 15), ("reorder", 150)]
)
def test_auto_finds_the_sample_races_in_few_runs(name, most, first_seed):
    results = [
        search(getattr(races, name), "auto", 1_000, seed=seed, keep_going=False)
        for seed in range(first_seed, first_seed + 30)
    ]
    assert {result.verdict for result in results} == {"failed"}
    assert median(result.runs for result in results) <= most


@pytest.mark.parametrize("name", sctbench.PROGRAMS)
def test_auto_finds_every_sctbench_bug(name):
    assert search(sctbench.PROGRAMS[name], "auto", 300, keep_going=False).verdict == "failed"


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("program", [races.poller, races.patient_timeout])
def test_no_strategy_raises_a_false_alarm(program, strategy):
    assert search(program, strategy, 40).verdict == "passed"


class Newest(Strategy):
    def select(self, ready):
        return len(ready) - 1


def test_a_failure_of_the_fixed_order_counts_for_auto_alone():
    async def first_come_fails():
        assert await interleaving() != "ababab"

    assert search(first_come_fails, "auto", 1, keep_going=False).verdict == "failed"
    assert search(first_come_fails, Newest, 20, keep_going=False).verdict == "passed"


def test_a_strategy_of_ones_own_can_be_named_by_its_file():
    assert search(interleaving, f"{__file__}:Newest", 5).outcomes == {"'bbbaaa'": 5}


def test_a_run_depends_only_on_the_seed_its_number_and_the_profile():
    numbers = range(WARM_UP_RUNS, 60)
    with open_harness(resolve(races.poller), Settings(seed=3)) as harness:
        rehearse(harness)
        sampler = Sampler(harness)
        in_order = [sampler.run(number).recording.schedule for number in range(60)][WARM_UP_RUNS:]
        apart = [
            Sampler(harness, profile=sampler.profile).run(n).recording.schedule
            for n in numbers[::-1]
        ]
    assert apart[::-1] == in_order
    assert len(Counter(map(tuple, in_order))) > 20


def test_the_profile_counts_only_the_explored_part():
    async def program():
        await pause(50)
        with hocket.explored():
            await interleaving()
        await pause(50)

    with open_harness(resolve(program), Settings()) as harness:
        rehearse(harness)
        profile = Sampler(harness).profile
    assert profile.steps < 10
    assert profile.spans["interleaving.<locals>.task"] == range(3)
