"""Raft's election and two-phase commit, on the simulated network."""

import os
from functools import partial

import pytest

import hocket
from hocket_scenarios.catalogue import NETWORK_SCENARIOS

explore = partial(hocket.explore, out=None)
each_scenario = pytest.mark.parametrize("scenario", NETWORK_SCENARIOS, ids=lambda s: s.name)

CULPRITS = {
    ("raft-election", "vote-forgotten"): "crashes and restarts",
    ("raft-election", "duplicates-counted"): "the network duplicates",
    ("two-phase-commit", "abort-on-timeout"): "the network",
    ("two-phase-commit", "decision-unstored"): "coordinator crashes",
}


@each_scenario
def test_the_correct_design_passes_and_all_that_should_happen_does(scenario):
    result = explore(scenario, runs=100, seed=1)
    assert result.verdict == "passed", result.report()
    assert len(result.sometimes) == 3 and all(result.sometimes.values())


@each_scenario
def test_early_timers_raise_no_false_alarm(scenario):
    result = explore(scenario, runs=20, seed=1, faults="timers")
    assert result.verdict == "passed", result.report()


@pytest.mark.parametrize(("scenario", "flaw"), CULPRITS)
def test_a_flaw_shrinks_to_its_faults_and_replays(scenario, flaw, tmp_path):
    for seed in range(1, int(os.environ.get("FLAW_SEEDS", "1")) + 1):
        result = explore(scenario, flaw=flaw, runs=400, seed=seed, out=tmp_path)
        assert result.failure.kind == "invariant"
        assert result.failure.details.story.faults in (1, 2)
        assert hocket.replay(result.failure.trace).verdict == "failed"
        if seed == 1:
            blamed = " ".join(result.report().split()).partition("that mattered")[2]
            assert CULPRITS[scenario, flaw] in blamed


@pytest.mark.parametrize(("scenario", "flaw"), CULPRITS)
def test_a_flaw_needs_a_fault(scenario, flaw):
    assert (
        explore(scenario, flaw=flaw, parameters={"faults": 0}, runs=30, seed=1).verdict == "passed"
    )


def test_a_proof_covers_one_participant_and_finds_each_flaw():
    prove = partial(hocket.prove, "two-phase-commit", parameters={"participants": 1}, out=None)
    assert prove(seed=1).verdict == "proved"
    for flaw in "abort-on-timeout", "decision-unstored":
        assert prove(flaw=flaw, shrink=False).verdict == "failed"


@pytest.mark.soundness
def test_two_participants_and_one_fault_are_proved():
    assert hocket.prove("two-phase-commit", seed=1, out=None).verdict == "proved"
