"""The default design passes every scenario, and a general invariant catches every flaw."""

import os
from collections import Counter
from functools import cache, partial
from pathlib import Path

import pytest
import trio

import hocket
from hocket import Refused
from hocket._data.model import Model
from hocket._search.exploring import Exploration
from hocket._search.search import run_search
from hocket_scenarios import INVARIANTS
from hocket_scenarios.catalogue import RUNTIME_SCENARIOS as SCENARIOS

PAGE = (Path(__file__).parents[2] / "docs/scenarios.md").read_text()
FLAWS = {flaw.name: flaw for scenario in SCENARIOS for flaw in scenario.flaws}

explore = partial(hocket.explore, shrink=False, out=None)


@cache
def explore_flaw(scenario_name, flaw, seed):
    return explore(scenario_name, flaw=flaw, seed=seed)


def documented_catches():
    """From the page's table of invariants: the flaws that each one catches."""
    section = PAGE.split("## Invariants")[1].split("\n## ")[0]
    rows = [line.split("|") for line in section.splitlines() if line.startswith("| `")]
    return {row[1].strip(" `*"): [name.strip(" `") for name in row[3].split(",")] for row in rows}


CATCHES = documented_catches()


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.name)
def test_the_default_design_passes_and_every_race_arises(scenario):
    reached = Counter()
    for seed in range(1, 41):
        result = explore(scenario, runs=25, seed=seed)
        assert result.verdict == "passed", result.report()
        reached.update(result.sometimes)
        if all(reached.values()):
            break
    assert reached and all(reached.values()), reached


@pytest.mark.soundness
@pytest.mark.parametrize("faults", [(), "timers"])
@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.name)
def test_the_default_design_passes_many_runs(scenario, faults):
    result = explore(scenario, runs=50 if faults else 300, seed=100, faults=faults)
    assert result.verdict == "passed", result.report()


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.name)
def test_early_timers_raise_no_false_alarm(scenario):
    result = explore(scenario, runs=5, seed=1, faults="timers")
    assert result.verdict == "passed", result.report()


@pytest.mark.parametrize(
    "scenario, flaw",
    [
        pytest.param(scenario, flaw.name, id=f"{scenario.name}:{flaw.name}")
        for scenario in SCENARIOS
        for flaw in scenario.flaws
    ],
)
def test_an_invariant_catches_the_flaw_within_the_default_budget(scenario, flaw):
    for seed in range(1, int(os.environ.get("FLAW_SEEDS", "1")) + 1):
        result = explore_flaw(scenario.name, flaw, seed)
        assert result.verdict == "failed"
        assert result.failure.kind == "invariant", result.report()
        assert result.failure.name in CATCHES


@pytest.mark.parametrize("invariant", CATCHES)
def test_a_flaw_trips_the_invariant(invariant):
    flaw = FLAWS[CATCHES[invariant][0]]
    scenario = next(scenario for scenario in SCENARIOS if flaw in scenario.flaws)
    results = (explore_flaw(scenario.name, flaw.name, seed) for seed in range(1, 41))
    assert any(result.failure.name == invariant for result in results)


@pytest.mark.parametrize("value", [-1, 10**9])
def test_a_parameter_out_of_range_is_refused(value):
    for scenario in SCENARIOS:
        for name in scenario.parameters.keys() - {"runtime"}:
            with pytest.raises(Refused, match=f"^{name} must be from"):
                trio.run(partial(scenario.program, None, **{name: value}))


def test_the_page_lists_everything():
    names = dict.fromkeys(invariant.name for invariant in INVARIANTS)
    assert list(CATCHES) == [*names, "linearizable"]
    assert {name for names in CATCHES.values() for name in names} == set(FLAWS)
    counts = f"{len(SCENARIOS)} scenarios, {len(FLAWS)} flaws and {len(names)} invariants"
    assert counts in PAGE
    binding = {invariant.name for invariant in INVARIANTS if invariant.binds_codex}
    assert [name for name in CATCHES if (f"| `{name}` * |" in PAGE) == (name in binding)] == []
    for scenario in SCENARIOS:
        flaws = ", ".join(f"`{flaw.name}`" for flaw in scenario.flaws)
        assert f"| `{scenario.name}` | {scenario.summary} | {flaws} |" in PAGE
    for flaw in FLAWS.values():
        assert all(f"({url})" in PAGE for url in flaw.urls)


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.name)
def test_a_clock_that_ticks_raises_no_alarm(scenario):
    """A failure is tried again on such a clock, and another that came first would hide it."""
    model = Model(ticking=True)
    result = run_search(Exploration, scenario, runs=15, seed=1, model=model, out=None, shrink=False)
    assert result.verdict == "passed", result.report()
