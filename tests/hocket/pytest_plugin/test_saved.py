"""Saved failures, and --hocket-replay."""

import json
import subprocess
import sys

import pytest

TEST = """
    @pytest.mark.hocket({options})
    @pytest.mark.parametrize("name", ["a::b [1]", "other"])
    async def test_count(name):
        total = await count_up(2, slow_path={slow_path})
        assert total == 2 or name == "other"
"""


@pytest.fixture
def trace(project):
    project.write(TEST.format(options="runs=50", slow_path=False))
    project.run().assert_outcomes(passed=1, failed=1)
    (path,) = project.traces()
    return path


def test_a_saved_failure_runs_first_and_names_its_test(project, trace):
    test = json.loads(trace.read_text())["test"]
    assert (test["node"], test["inputs"]) == ("test_it.py::test_count[a::b [1]]", "name='a::b [1]'")
    result = project.run("--hocket-runs=1")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*A saved failure still fails."])
    assert project.traces() == [trace]


def test_a_stale_failure_is_noted_but_its_explicit_replay_is_refused(project, trace):
    project.write(TEST.format(options="runs=50", slow_path=True))
    trace.with_name("damaged.json").write_text("{")
    result = project.run("-v")
    result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines(
        ["*Passed over*damaged.json*not JSON*", "*Passed over*at step*", "*: passed, * runs*"]
    )
    result = project.run("--hocket-replay", trace)
    result.assert_outcomes(failed=1, deselected=1)
    result.stdout.fnmatch_lines(["refused*", "*no longer fits*at step*"])


def test_a_livelock_is_forgotten_when_the_limit_is_raised(project):
    test = """
        @pytest.mark.hocket(runs=1, max_steps={})
        async def test_long():
            {}:
                await checkpoint()
    """
    project.write(test.format(50, "while True"))
    project.run().stdout.fnmatch_lines(["livelock: *"])
    project.write(test.format(1000, "for _ in range(200)"))
    result = project.run()
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["*found with other options*max_steps=50*"])


def test_a_replay_stops_in_pdb_with_the_failing_runs_variables(project, trace):
    moved = trace.rename(project.path / "from ci.json")
    finished = subprocess.run(
        [sys.executable, "-m", "pytest", "--pdb", "--hocket-replay", moved],
        input="p ('total', total)\nquit\n",
        capture_output=True,
        text=True,
    )
    assert "('total', 1)" in finished.stdout
    assert "1 failed, 1 deselected" in finished.stdout


def test_a_replay_that_cannot_begin_is_a_usage_error(project, trace):
    project.write("async def test_renamed(): pass")
    for path, message in [(trace, "no such test was found"), ("absent.json", "cannot be read")]:
        result = project.run(f"--hocket-replay={path}")
        assert result.ret == pytest.ExitCode.USAGE_ERROR
        assert message in result.stderr.str()
