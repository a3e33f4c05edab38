"""One time budget for a suite. Its clock here gains a millisecond a run, so no test is timed."""

import os
import re

import pytest

from hocket._search import search
from hocket.pytest_plugin import budget, case, pacing

SUITE = """
    import os

    @pytest.fixture(autouse=True)
    def tick():
        os.write({ticks}, b".")

    async def test_rich(pytestconfig):
        await count_up(5, slow_path=True)
        round = pytestconfig.pluginmanager.get_plugin("hocket-budget").round
        assert round != {failing_round} or hocket.choose(range(20))

    async def test_iterates_a_set():
        list({{"a", "b"}})

    @pytest.mark.parametrize("n", range(10))
    async def test_single(n):
        pass
"""


@pytest.fixture
def run(project, monkeypatch, tmp_path):
    ticks = os.open(tmp_path / "ticks", os.O_WRONLY | os.O_CREAT)
    for module in (budget, case, pacing, search):
        monkeypatch.setattr(module, "real_seconds", lambda: os.fstat(ticks).st_size / 1000)

    def run(*arguments, failing_round=None, more=""):
        project.write(SUITE.format(ticks=ticks, failing_round=failing_round) + more)
        result = project.run(
            "-v", "-o", "trio_mode=true", "-o", f"hocket_allow={tmp_path}", *arguments
        )
        return result, os.fstat(ticks).st_size

    yield run
    os.close(ticks)


def runs_of(name, result):
    line = next(line for line in result.outlines if f"{name}: passed" in line)
    return sum(int(runs.replace(",", "")) for runs in re.findall(r"([\d,]+) runs?\b", line))


def test_a_named_budget_goes_to_the_test_that_shows_new_schedules(run):
    result, runs = run("--hocket-all", "--hocket-budget=0.6")
    result.assert_outcomes(passed=12)
    assert 590 <= runs <= 610
    assert runs_of("test_rich", result) > 450
    assert (runs_of("test_iterates_a_set", result), runs_of("test_single[9]", result)) == (51, 1)


def test_a_failure_in_the_second_round_fails_the_suite(run, project):
    result, _ = run("--hocket-all", "--hocket-budget=0.6", failing_round=1)
    assert result.ret == 1 and len(project.traces()) == 1
    result.stdout.fnmatch_lines(["E*Replay: pytest*", "12 tests explored*", "FAILED*test_rich*"])


def test_by_default_a_marked_test_keeps_its_runs_and_the_rest_share(run):
    marked = """
    @pytest.mark.hocket
    async def test_marked():
        list({"a", "b"})
    """
    result, _ = run("--hocket-all", more=marked)
    assert runs_of("test_marked", result) == 1_000
    assert 20 < runs_of("test_rich", result) < 500


def test_a_share_stays_within_a_tests_timeout(run):
    limited = """
    @pytest.mark.timeout(1000)
    async def test_limited():
        await count_up(5)
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(budget, "_SHARE_OF_A_TIMEOUT", 0.000_03)
        result, _ = run("--hocket-all", "-k", "limited", more=limited)
    assert runs_of("test_limited", result) == 29


def test_a_test_that_time_left_few_runs_is_not_counted_as_explored(run):
    result, _ = run("--hocket-all", "--hocket-budget=0.03", "-k", "rich or single")
    result.stdout.fnmatch_lines(
        [
            "Barely explored, as their time ran out*",
            "  test_it.py::test_rich: * run*",
            "10 tests explored, 10 on every schedule. Barely explored: 1, with under 50 runs each.",
        ]
    )


@pytest.mark.parametrize("limit", ["--hocket-runs=3", "--hocket-budget=0.15"])
def test_runs_that_were_asked_for_or_made_up_in_a_second_round_are_enough(run, limit):
    result, _ = run("--hocket-all", limit, "-k", "rich or single")
    result.stdout.fnmatch_lines(["11 tests explored, 10 on every schedule."])


def test_a_search_that_is_followed_by_an_ordinary_run_does_not_add_to_the_default_budget(run):
    more = """
    seen = []

    @pytest.mark.parametrize("n", range(5))
    async def test_leaves_a_change(n):
        seen.append(n)
        await count_up(5, slow_path=True)
    """
    result, runs = run("--hocket-all", "-k", "leaves_a_change", more=more)
    result.assert_outcomes(passed=5)
    assert 300 < runs < 600
