"""The benchmarks count rightly. Nothing here depends on how fast anything is."""

import csv
import json
from math import inf
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "tools")


def test_a_figure_is_a_median_with_quartiles_and_a_miss_is_saved_as_nothing(tmp_path):
    from benchmarks.figures import Figure, save

    figure = Figure.of("runs", "program", "tool", [inf, 1, 3, 2, inf])
    assert str(figure) == "3 (2-miss)"
    save([figure], "machine", tmp_path)
    (saved,) = json.loads((tmp_path / "figures.json").read_text())["figures"]
    assert (saved["median"], saved["high"], saved["samples"]) == (3, None, 5)
    (row,) = csv.DictReader((tmp_path / "figures.csv").read_text().splitlines())
    assert (row["median"], row["high"]) == ("3", "")


def test_a_trial_counts_the_runs_that_explore_reports():
    import hocket
    from benchmarks import finding

    (case,) = [case for case in finding.programs() if case.name == "lock_order"]
    tools = finding.strategy_tools(["pos", "trio"])
    trials = finding.try_all([case], tools, finding.Budget(seeds=4, runs=100, seconds_per_cell=inf))
    options = {"strategy": "pos", "shrink": False, "out": None}
    expected = [hocket.explore(case.target, seed=seed, **options).runs for seed in range(4)]
    assert [trial.runs for trial in trials[case.name, "pos"]] == expected
    assert trials[case.name, "trio"] == [finding.MISS] * 4


@pytest.mark.parametrize("peer", ["trio.run", "hypothesis"])
def test_a_peer_is_credited_with_a_deadlock_but_not_with_a_race_that_it_misses(peer):
    from benchmarks import finding

    cases = {case.name: case for case in finding.programs()}
    assert finding.PEERS[peer](cases["deadlock01"], 0, 20).runs == 1
    assert finding.PEERS[peer](cases["starved"], 0, 20) == finding.MISS


def test_a_timed_report_is_the_whole_text(tmp_path):
    from benchmarks import finding

    (case,) = [case for case in finding.programs() if case.name == "lock_order"]
    assert "deadlock" in finding.hocket_report(case, 0, 100, None)
    assert "Replay:" in finding.hocket_report(case, 0, 100, str(tmp_path))
