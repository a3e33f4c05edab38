"""The baseline, warnings, what fails a session, and what it leaves for CI."""

import json
import subprocess
import sys

import pytest

from hocket.pytest_plugin.memory import Memory

ALL = ("--hocket-all", "-o", "trio_mode=true", "--hocket-runs=100", "-o", "hocket_plain=false")
GATE = (*ALL, "--hocket-baseline=known.json")
RACE = """
    async def test_race():
        order = []

        async def note(name):
            order.append(name)

        async with trio.open_nursery() as nursery:
            nursery.start_soon(note, "a")
            nursery.start_soon(note, "b")
        assert await count_up(2, slow_path={mended}) == 2 or order[0] == "a"
        {more}
"""
BEHIND = """
    async def test_behind():
        count = 0

        async def add(lag):
            nonlocal count
            for _ in range(lag):
                await checkpoint()
            {edit}
            seen = count
            await checkpoint()
            count = seen + 1

        async with trio.open_nursery() as nursery:
            nursery.start_soon(add, 0)
            nursery.start_soon(add, 8)
        assert count == 2
"""


def race(more="", mended=False):
    return RACE.format(more=more, mended=mended)


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_a_baseline_accepts_known_failures_and_no_new_one(project, workers):
    project.write(race())
    project.run(*GATE, workers, "--hocket-accept").stdout.fnmatch_lines(["*1 added, 0 removed."])
    project.write("\n\n" + race())
    result = project.run(*GATE, workers, "--hocket-fail-on=unused")
    assert result.ret == 0
    result.stdout.fnmatch_lines(
        ["Failures that the baseline accepts:", "*test_race: exception Ass*"]
    )
    project.write(race("assert hocket.choose([1, 2]) == 1"))
    result = project.run(*GATE, workers)
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["E *assert 2 == 1", "E *Replay: pytest*"])


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_an_entry_or_exemption_that_matches_nothing_can_fail_the_session(project, workers):
    project.write(race())
    project.run(*GATE, "--hocket-accept")
    (project.path / "test_other.py").write_text("def test_other(): pass")
    strict = (*GATE, workers, "--hocket-fail-on=unused", "-o", "hocket_exempt=test_it.py::test_old")
    assert project.run(*strict, "test_other.py").ret == 0
    project.write("async def test_renamed(): pass")
    result = project.run(*strict)
    assert result.ret == 1
    result.stdout.fnmatch_lines(["The session fails*test_old matches no test*test_race is gone*"])
    project.run(*GATE, "--hocket-accept").stdout.fnmatch_lines(["*0 added, 1 removed."])


def test_a_baseline_does_not_excuse_a_test_that_now_always_fails(project):
    test = "async def test_it():\n    assert await count_up({}) == 2"
    project.write(f"TASKS = 2\n{test.format('TASKS')}")
    project.run(*GATE, "--hocket-accept").assert_outcomes(passed=1)
    project.write(f"TASKS = 1\n{test.format('TASKS')}")
    project.run(*GATE).assert_outcomes(failed=1)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (None, "cannot be read*--hocket-accept"),
        ("{", "is not JSON"),
        ("[]", "is no baseline"),
        ('{"format": "hocket-baseline", "version": 2}', "has version 2"),
        (
            '{"format": "hocket-baseline", "version": 1, "failures": [{"test": 1}]}',
            "is no baseline",
        ),
    ],
)
def test_a_bad_baseline_is_a_usage_error_and_is_not_written_over(project, text, said):
    if text is not None:
        (project.path / "known.json").write_text(text)
    project.run(*GATE, *["--hocket-accept"] * bool(text)).stderr.fnmatch_lines([f"*{said}*"])
    assert text is None or (project.path / "known.json").read_text() == text


def test_a_stored_baseline_is_read_as_an_editor_may_save_it(project, pytestconfig):
    stored = (pytestconfig.rootpath / "tests/fixtures/baseline-v1.json").read_bytes()
    (project.path / "known.json").write_bytes(b"\xef\xbb\xbf" + stored.replace(b"\n", b"\r\n\r\n"))
    project.write("async def test_it():\n    assert await count_up(2) == 2")
    project.run(*GATE).assert_outcomes(passed=1)


def test_a_failure_that_needs_a_task_to_fall_behind_is_a_warning_unless_asked(project):
    project.write(BEHIND.format(edit=""))
    for _ in "first", "saved":
        result = project.run(*ALL)
        assert result.ret == 0
        result.stdout.fnmatch_lines(
            ["Warnings of * fall behind:", "*test_behind: Assert*Replay: *"]
        )
    project.run(*ALL, "--hocket-fail-on=order").assert_outcomes(failed=1)
    project.write("\n    @pytest.mark.hocket" + BEHIND.format(edit=""))
    project.run(*ALL).assert_outcomes(failed=1)


def test_a_warning_hides_no_failure(project):
    project.write(BEHIND.format(edit=""))
    project.run(*ALL)
    project.write(BEHIND.format(edit="") + "        assert await count_up(2) == 2\n")
    project.run(*ALL).assert_outcomes(failed=1)


@pytest.mark.parametrize(("seconds", "outcome"), [(0.005, "failed"), (0.05, "passed")])
def test_only_a_long_delay_is_a_warning(project, seconds, outcome):
    project.write(f"""
        async def test_it():
            with trio.fail_after({seconds}):
                for _ in range(3):
                    await checkpoint()
    """)
    result = project.run(*ALL)
    result.assert_outcomes(**{outcome: 1})
    assert ("delay of over 10 ms" in result.stdout.str()) is (outcome == "passed")


@pytest.mark.parametrize("edit", ["await checkpoint()", "await checkpoint(); await checkpoint()"])
def test_a_saved_failure_guides_the_search_after_an_edit(project, edit):
    project.write(BEHIND.format(edit=""))
    project.run(*ALL, "--hocket-fail-on=order").assert_outcomes(failed=1)
    project.write(BEHIND.format(edit=edit))
    result = project.run(*ALL, "--hocket-fail-on=order", "--hocket-runs=1")
    result.stdout.fnmatch_lines(["*a schedule like that of a saved failure fails."])


def test_a_sometimes_that_is_never_reached_can_fail_the_session(project):
    project.write("async def test_it():\n    hocket.sometimes('it rains', False)")
    assert [project.run(*ALL, f"--hocket-fail-on={it}").ret for it in ("none", "unreached")] == [
        0,
        1,
    ]
    project.run("--hocket-fail-on=unreachd").stderr.fnmatch_lines(["*Did you mean 'unreached'?"])


def test_a_session_leaves_json_junit_and_annotations(project, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.delenv("GITHUB_WORKSPACE", raising=False)
    project.write(race() + BEHIND.format(edit="") + "\n    async def test_nothing(): pass")
    result = project.run(*ALL, "--hocket-json=out/all.json", "--junitxml=all.xml")
    result.stdout.fnmatch_lines(
        [
            "::warning file=test_it.py,line=*::test_it.py::test_behind: *",
            "::error file=*test_race: *%0AReplay*",
        ]
    )
    session = json.loads((project.path / "out/all.json").read_text())
    assert session["totals"] == {"warned": 1, "every schedule": 1, "failed": 1}
    assert (project.path / session["tests"][-1]["trace"]).is_file()
    assert '<property name="hocket_runs" value="1"' in (project.path / "all.xml").read_text()


def test_sessions_add_up_until_the_code_changes(project):
    def run(seed):
        return project.pytester.runpytest(*ALL, f"--hocket-seed={seed}", "-v").stdout.str()

    project.write("async def test_it():\n    await count_up(5)")
    assert "% of further runs would be new.\n" in run(1)
    assert "has had 200 runs in all" in run(2)
    project.write("async def test_it():\n    await count_up(6)")
    assert "in all" not in run(3)


def test_a_budget_goes_first_to_tests_that_are_new_changed_or_have_failed(pytester):
    (file := pytester.path / "code.py").write_text("")
    memory = Memory(pytester.parseconfigure())
    memory.remember("spent", [], 100, 0.0, False, 1)
    memory.remember("finding", [], 100, 0.9, False, 1)
    memory.remember("failed", [], 100, 0.0, True, 1)
    memory.remember("changed", [str(file)], 100, 0.0, False, 1)
    file.write_text("x = 1")
    weight = Memory(pytester.parseconfigure()).weight
    assert weight("spent") < weight("finding") < min(map(weight, ["new", "failed", "changed"]))


def test_a_test_with_one_schedule_is_run_once_beside_a_large_library(project, monkeypatch):
    monkeypatch.setattr("hocket.pytest_plugin.case._OBJECTS_WORTH_A_FIRST_LOOK", 0)
    monkeypatch.delitem(sys.modules, "numpy.random", raising=False)
    project.write("""
        from sortedcontainers import SortedList
        left = SortedList()

        async def test_leaves():
            left.add(1)

        def test_finds():
            assert list(left) == [1]

        async def test_races():
            assert await count_up(2) == len(SortedList("ab"))
    """)
    result = project.run(*ALL)
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["2 tests explored, 1 on every schedule."])


def test_the_command_replays_a_tests_trace_and_stops_at_a_step(project):
    project.write("@pytest.mark.hocket\nasync def test_it():\n    assert await count_up(2) == 2")
    project.run()
    (trace,) = project.traces()
    steps = json.loads(trace.read_text())["story"]["steps"]
    step = next(it["number"] for it in steps if "seen" in str(it.get("accesses")))
    finished = subprocess.run(
        [sys.executable, "-m", "hocket", "replay", trace, "--steps", f"--break={step}"],
        input="p ('at', total, trio.lowlevel.current_task().name[-3:])\ncontinue\n",
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 1
    assert "('at', 0, 'add')" in finished.stdout
    assert f"{len(steps)} of {len(steps)} steps" in finished.stdout


@pytest.mark.parametrize("why", ["--ignore=test_it.py", "importorskip", "--hocket-slack=0"])
def test_an_entry_is_kept_if_its_test_was_not_looked_at(project, why):
    project.write(race())
    project.run(*GATE, "--hocket-accept")
    (project.path / "test_other.py").write_text("def test_other(): pass")
    is_option = why.startswith("-")
    project.write("async def test_race(): pass" if is_option else "pytest.importorskip('absent')")
    result = project.run(*GATE, "--hocket-accept", *[why] * is_option)
    result.stdout.fnmatch_lines(["*0 added, 0 removed."])


def test_the_summary_is_not_written_over_the_baseline(project):
    project.run(*GATE, "--hocket-json=./known.json").stderr.fnmatch_lines(["*would overwrite*"])


@pytest.mark.parametrize(
    "top", ["pytest.mark.hocket", "pytest.mark.hocket(prove=True)", "given(n=st.just(0))"]
)
def test_no_kind_of_test_is_excused_once_it_always_fails(project, top):
    imports = "from hypothesis import given, strategies as st"
    drawn = "n" * ("given" in top)
    test = f"@{top}\nasync def test_it({drawn}):\n    assert await count_up(TASKS) == 2"
    project.write(f"{imports}\nTASKS = 2\n{test}")
    project.run(*GATE, "--hocket-accept").assert_outcomes(passed=1)
    project.run(*GATE).assert_outcomes(passed=1)
    project.write(f"{imports}\nTASKS = 1\n{test}")
    project.run(*GATE).assert_outcomes(failed=1)


def test_a_warning_hides_no_failing_input(project):
    test = BEHIND.format(edit="").replace("test_behind()", "test_behind(n)")
    top = "\n    from hypothesis import given, strategies as st\n    @given(st.integers(0, 20))"
    project.write(f"{top}{test}        assert n < 10\n")
    for _ in "first", "with the warning saved":
        project.run(*ALL, "--hocket-runs=200").assert_outcomes(failed=1)


def test_a_known_exception_hides_no_other_in_its_group(project):
    test = """
        async def test_it():
            async def sibling():
                try:
                    await trio.sleep(1)
                except trio.Cancelled:
                    {}
                    raise

            async with trio.open_nursery() as nursery:
                nursery.start_soon(sibling)
                assert await count_up(2) == 2
    """
    project.write(test.format("pass"))
    project.run(*GATE, "--hocket-accept").assert_outcomes(passed=1)
    project.write(test.format("int('x')"))
    project.run(*GATE).assert_outcomes(failed=1)


def test_what_fails_by_an_earlier_tests_use_of_a_wide_fixture_still_fails(project):
    project.write("""
        pytestmark = pytest.mark.anyio

        @pytest.fixture(scope="module")
        def anyio_backend():
            return "trio"

        @pytest.fixture(scope="module")
        async def store(anyio_backend):
            return {}

        async def test_fills(store):
            store["a"] = 1

        async def test_is_empty(store):
            assert not store
    """)
    project.run("--hocket-all", "-p", "no:trio").assert_outcomes(passed=1, failed=1)


def test_a_baseline_holds_for_unittest(project):
    project.write("""
        import asyncio, unittest

        class Tests(unittest.IsolatedAsyncioTestCase):
            async def test_race(self):
                slow = asyncio.ensure_future(asyncio.sleep(0.002))
                await asyncio.sleep(0.001)
                self.assertFalse(slow.done() or hocket.choose([False, True]))
    """)
    project.run("--hocket-all").assert_outcomes(failed=1)
    gate = ("--hocket-all", "--hocket-baseline=known.json")
    project.run(*gate, "--hocket-accept").stdout.fnmatch_lines(["*1 added, 0 removed."])
    assert project.run(*gate, "--hocket-fail-on=unused").ret == 0
