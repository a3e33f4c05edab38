"""The default design passes every scenario, and a general invariant catches every flaw."""

import os
import re
import subprocess
import sys
from collections import Counter
from functools import cache, partial
from pathlib import Path

import pytest
import trio
import trio.testing

import hocket
from hocket import Refused
from hocket._data.model import Model
from hocket._execute.targets import resolve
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


# The flaws that each invariant catches. The first of them is tested to trip it.
CATCHES = {
    "one-session": "stuck-session-forgotten",
    "capacity": "victim-uncounted",
    "no-false-refusal": "double-load slot-not-held lru-ghost late-eviction refused-too-late",
    "no-aborted-turn": "unpinned-eviction",
    "safe-eviction": "pins-ignored mailbox-unchecked save-error-ignored",
    "sound-rollouts": (
        "turn-left-open waits-write-at-once ordinal-reused close-deletes-history phantom-edge "
        "torn-tail-kept"
    ),
    "no-lost-mail": (
        "cold-parent-dropped late-watcher result-to-parent-only result-not-resent "
        "owed-write-forgotten"
    ),
    "no-doubled-mail": "hand-over-repeated hand-over-interrupted history-before-mailbox",
    "durable": (
        "no-sync end-unsynced recovery-unsynced answered-before-commit edges-invented "
        "torn-tail-kept edge-before-task sync-assumed"
    ),
    "fresh-ids": "ids-start-again",
    "mail-in-order": "tasks-first",
    "no-stranded-mail": "lost-wake-up unpinned-eviction",
    "no-leak": "remove-by-id cancellable-protocol remembers-the-closed wait-never-withdrawn",
    "turn-ends-once": "interrupt-always-ends",
    "no-empty-turn": "turn-per-task",
    "no-stale-step": "step-unchecked",
    "no-late-write": "stop-without-draining",
    "current-settings": "stale-policy",
    "sound-graph": "first-edge-wins cycle-checked-apart",
    "actors-agree": (
        "evicted-taken-for-dead dying-session listing-trusted closed-edges-walked "
        "edge-opens-first resumed-into-a-close edge-opens-unpinned"
    ),
    "status-kept": "reload-forgets-status eviction-erases-status index-trusted",
    "bounded-wait": "unbounded-wait",
    "no-missed-wake-up": "mail-wakes-nobody cold-target-forgotten spared-in-silence",
    "no-needless-sparing": "mail-pins-resident interrupted-stays",
    "one-identity": "path-unreserved name-given-away",
    "known-agents": "load-then-send reservation-resolves",
    "depth-limit": "depth-unchecked",
    "registered-limit": "reservations-uncounted",
    "running-limit": "counted-at-start recovery-unlimited",
    "follows-edges": "walk-past-failure orphans-adopted",
    "quiet-restart": "eager-resume",
    "v1-needs-resume": "version-unchecked",
    "index-kept-up": "index-forgets-turns",
    "events-agree": "silent-touch",
    "matches-model": (
        "retry-overtakes wait-leaves-result damage-taken-for-torn close-starved silent-resume "
        "exit-awaits-turns cascade-skipped woken-before-the-walk name-given-away "
        "siblings-always-listed commit-per-post task-left-behind"
    ),
    "linearizable": "early-acknowledgement",
}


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
    flaw = FLAWS[CATCHES[invariant].split()[0]]
    scenario = next(scenario for scenario in SCENARIOS if flaw in scenario.flaws)
    results = (explore_flaw(scenario.name, flaw.name, seed) for seed in range(1, 41))
    assert any(result.failure.name == invariant for result in results)


@pytest.mark.parametrize("value", [-1, 10**9])
def test_a_parameter_out_of_range_is_refused(value):
    for scenario in SCENARIOS:
        for name in scenario.parameters.keys() - {"runtime"}:
            with pytest.raises(Refused, match=f"^{name} must be from"):
                trio.run(partial(scenario.program, None, **{name: value}))


def test_the_page_lists_every_invariant():
    names = dict.fromkeys(invariant.name for invariant in INVARIANTS)
    assert list(CATCHES) == [*names, "linearizable"]
    assert {name for flaws in CATCHES.values() for name in flaws.split()} == set(FLAWS)
    counts = f"{len(SCENARIOS)} scenarios, {len(FLAWS)} flaws and {len(names)} invariants"
    assert counts in " ".join(PAGE.split())
    terms = " ".join(re.findall(r"^- (`.*?): ", PAGE, re.MULTILINE))
    binding = {invariant.name for invariant in INVARIANTS if invariant.binds_codex}
    marks = {name: "" if name in binding else "†" for name in CATCHES}
    assert dict(re.findall(r"`([\w-]+)`(†?)", terms)) == marks


def test_hocket_list_has_every_scenario_flaw_and_report():
    listed = subprocess.check_output([sys.executable, "-m", "hocket", "list"], text=True)
    entries = {entry.partition(":")[0]: entry for entry in re.split(r"\n(?=\S)", listed)}
    for scenario in SCENARIOS:
        entry = entries[scenario.name]
        assert entry.startswith(f"{scenario.name}: {scenario.summary}\n")
        assert re.findall(r"--flaw ([\w-]+):", entry) == [flaw.name for flaw in scenario.flaws]
        assert all(url in entry for flaw in scenario.flaws for url in flaw.urls)


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.name)
def test_a_clock_that_ticks_raises_no_alarm(scenario):
    """A failure is tried again on such a clock, and another that came first would hide it."""
    model = Model(ticking=True)
    result = run_search(Exploration, scenario, runs=15, seed=1, model=model, out=None, shrink=False)
    assert result.verdict == "passed", result.report()


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.name)
def test_steps_that_take_time_raise_no_alarm_under_plain_trio(scenario):
    """As they do in the runs against which a proof is held."""
    clock = trio.testing.MockClock(autojump_threshold=0)

    class Slow(trio.abc.Instrument):
        def after_task_step(self, task):
            clock.jump(1e-4)

    trio.run(resolve(scenario).program, clock=clock, instruments=[Slow()])
    assert clock.current_time() > 0
