"""`runtime=` puts a release of Codex under any scenario."""

from functools import partial

import pytest

import hocket
from hocket_scenarios.catalogue import RUNTIME_SCENARIOS

OLD, NEW = RELEASES = "codex-0.146", "codex-0.177"


def explore(scenario, runtime, **options):
    options = {"seed": 1, "shrink": False, "out": None, **options}
    return hocket.explore(scenario, parameters={"runtime": runtime}, **options)


@pytest.mark.parametrize(
    "scenario, runtime, invariant",
    [
        ("evict-pending-mail", OLD, "no-lost-mail"),
        ("concurrent-resume", OLD, "no-false-refusal"),
        ("concurrent-resume", NEW, "no-false-refusal"),
        ("rival-loads", OLD, "capacity"),
        ("send-during-unload", NEW, "known-agents"),
        ("cold-parent", OLD, "no-lost-mail"),
    ],
)
def test_a_fault_of_the_release_is_found(scenario, runtime, invariant):
    assert explore(scenario, runtime).failure.name == invariant


def test_the_newer_release_loses_no_mail_to_an_eviction():
    assert explore("evict-pending-mail", NEW, runs=200).verdict == "passed"


def test_a_failure_replays_on_the_same_runtime(tmp_path):
    found = explore("evict-pending-mail", OLD, out=tmp_path, shrink=True).failure
    assert hocket.replay(found.trace).failure.message == found.message


@pytest.mark.parametrize("runs", [3, pytest.param(40, marks=pytest.mark.soundness)])
@pytest.mark.parametrize("runtime", RELEASES)
def test_every_scenario_runs_and_only_invariants_fail(runtime, runs):
    search = partial(explore, runtime=runtime, runs=runs, keep_going=True, plain=False)
    results = {scenario.name: search(scenario) for scenario in RUNTIME_SCENARIOS}
    assert "not one of Codex" in results.pop("generated-race").message
    for result in results.values():
        assert result.verdict in ("passed", "failed"), result.report()
        assert all(failure.kind == "invariant" for failure in result.failures), result.report()


def test_an_unknown_runtime_is_refused():
    result = explore("concurrent-resume", "codex")
    assert result.verdict == "refused" and "hocket, codex-0.146, codex-0.177" in result.message


def test_a_sweep_varies_the_runtime():
    runtimes = {"runtime": ["hocket", OLD]}
    rows = hocket.sweep("concurrent-resume", parameters=runtimes, runs=20, out=None)
    assert [(row["set.runtime"], row["verdict"]) for row in rows] == [
        ("hocket", "passed"),
        (OLD, "failed"),
    ]
