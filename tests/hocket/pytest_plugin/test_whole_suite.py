"""`--hocket-all` on a suite that was not written for Hocket: its fallback, summary and settings."""

import pytest

ALL = ("--hocket-all", "-o", "trio_mode=true")

BEYOND_CONTROL = """
    import os, signal, sys
    from hypothesis import given, settings, strategies as st

    def is_real():
        return trio.current_time() != trio.current_time()

    @pytest.fixture
    def plain(tmp_path):
        yield (log := [])
        assert log == ["once"] or not (tmp_path / "real").exists()

    @pytest.fixture
    async def served(plain):
        yield plain

    async def test_subprocess(served, tmp_path):
        print("printed")
        await trio.run_process([sys.executable, "-S", "-c", ""])
        served.append("once")
        (tmp_path / "real").touch()

    class TestClass:
        async def test_pipe(self):
            reader, writer = os.pipe()
            try:
                await trio.lowlevel.wait_writable(writer)
            finally:
                os.close(reader), os.close(writer)

    async def test_interrupts_itself():
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)

    @settings(max_examples=3, database=None)
    @given(st.data())
    async def test_draws(data):
        data.draw(st.booleans())

    async def test_explored():
        assert not is_real()
"""


@pytest.mark.parametrize("mode", ["trio_mode=true", "trio_mode=false", "anyio_mode=auto"])
def test_a_test_beyond_control_runs_once_as_usual_and_is_listed(project, mode):
    project.write(BEYOND_CONTROL)
    project.pytester.makeconftest(
        "import pytest, signal\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "@pytest.fixture(scope='module')\n"
        "def anyio_backend(): return 'trio'"
    )
    result = project.pytester.runpytest_subprocess("--hocket-all", "-o", mode, "-rP")
    result.assert_outcomes(passed=5)
    result.stdout.fnmatch_lines_random(
        [
            "*test_subprocess: Not explored: it ran once, as usual.*starts a subprocess*",
            "*test_pipe: Not explored*real I/O*",
            "*test_interrupts_itself: Not explored*SIGINT*",
            "2 tests explored, * on every schedule. Not explored: 3 beyond Hocket's control.",
        ]
    )
    assert result.outlines.count("printed") == 1


def test_a_marked_test_is_still_refused_and_a_broken_one_still_fails(project):
    project.write("""
        @pytest.mark.hocket
        async def test_marked():
            await trio.run_process(["true"])

        async def test_broken():
            await trio.run_process(["false"])
    """)
    result = project.run(*ALL)
    result.assert_outcomes(failed=2)
    result.stdout.fnmatch_lines(
        ["refused  test_marked", "*CalledProcessError*", "0 tests explored*"]
    )


def test_a_test_that_never_ends_fails_and_a_long_one_passes(project):
    project.write("""
        async def test_spins():
            while True:
                pass

        async def test_counts():
            for _ in range(5_000):
                await checkpoint()
    """)
    options = ("-o", "hocket_step_seconds=0.5", "-o", "hocket_max_steps=100")
    result = project.pytester.runpytest_subprocess(*ALL, *options, timeout=120)
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(
        ["*had not ended after 3 s*", "*test_counts: Not explored*not finished*", "*is stuck at*"]
    )


def test_real_trio_decides_on_a_test_that_fails_on_every_schedule(project):
    project.write("""
        import time

        async def test_needs_the_real_clock(autojump_clock):
            began = time.perf_counter()
            await trio.sleep(10_000)
            assert time.perf_counter() - began < 1_000

        async def test_broken():
            assert await count_up(1) == 2
    """)
    result = project.run(*ALL)
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["E*Replay: pytest*", "*real_clock: Not explored*model differs*"])
    assert len(project.traces()) == 1


def test_a_lucky_run_on_real_trio_does_not_excuse_a_race(project):
    project.write("""
        async def test_wins_by_the_time_that_its_work_takes():
            ready = []

            async def start():
                await trio.sleep(0.1)
                await count_up(1)
                ready.append(True)

            async with trio.open_nursery() as nursery:
                nursery.start_soon(start)
                await count_up(1)
                sum(range(200_000))
                await trio.sleep(0.1)
                assert ready
    """)
    result = project.run(*ALL)
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["E*Replay: pytest*", "1 test explored*"])
    result.stdout.no_fnmatch_line("*Not explored*")


@pytest.mark.parametrize("shield", [False, True])
@pytest.mark.parametrize("runner", ["trio", "anyio"])
def test_a_deadlock_on_real_trio_leaves_nothing_behind_for_later_tests(project, runner, shield):
    project.write(f"""
        @pytest.fixture
        def anyio_backend():
            return "trio"

        @pytest.mark.{runner}
        async def test_deadlock():
            with trio.CancelScope(shield={shield}):
                await trio.Event().wait()

        @pytest.mark.{runner}
        async def test_next():
            assert await count_up(1) == 1

        def test_last():
            import gc
            gc.collect()
            assert trio.run(count_up, 1) == 1
    """)
    result = project.run("--hocket-all", "-o", "hocket_step_seconds=0.1", "-Werror")
    result.assert_outcomes(failed=1, passed=2)
    result.stdout.fnmatch_lines(["deadlock: every task*", "2 tests explored, 1 on every schedule."])


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_the_summary_sorts_failures_by_whether_trios_batches_reach_them(project, workers):
    project.write("""
        async def finishers(*steps):
            order = []

            async def work(count):
                for _ in range(count):
                    await checkpoint()
                order.append(count)

            async with trio.open_nursery() as nursery:
                for count in steps:
                    nursery.start_soon(work, count)
            return order

        async def test_assumes_an_order():
            assert await finishers(0, 3) == [0, 3]

        async def test_flaky():
            assert (await finishers(0, False))[0] is not False
    """)
    result = project.run(*ALL, workers, "--hocket-fail-on=order")
    result.assert_outcomes(failed=2)
    result.stdout.fnmatch_lines(
        [
            "Failures that the loop's own order reaches:",
            "  test_it.py::test_flaky: AssertionError*",
            "Failures that need a task or I/O to fall behind*",
            "  test_it.py::test_assumes_an_order: AssertionError*",
            "2 tests explored*",
        ],
        consecutive=True,
    )


SETTINGS = """
    async def test_default():
        assert hocket.enabled_faults() == {"cancel"} and await count_up(4)

    @pytest.mark.hocket(runs=4)
    async def test_marked():
        await count_up(4)

    @pytest.mark.hocket(prove=True)
    async def test_proof():
        await count_up(2)

    @pytest.mark.parametrize("tasks", [1, 2])
    async def test_race(tasks):
        assert await count_up(tasks) == tasks or not hocket.enabled_faults()

    @pytest.mark.hocket
    async def test_slow_one():
        assert not hocket.enabled_faults()

    async def test_slow():
        assert hocket.enabled_faults()
"""


@pytest.mark.parametrize("table", ["tool.pytest.ini_options", "tool.pytest"])
def test_a_project_sets_defaults_and_exempts_tests(project, table):
    if table == "tool.pytest" and pytest.version_tuple < (9,):
        pytest.skip("pytest reads this table from version 9")
    project.write(SETTINGS)
    project.pytester.makepyprojecttoml(f"""
        [{table}]
        trio_mode = true
        hocket_all = true
        hocket_runs = 3
        hocket_faults = "cancel"
        hocket_exempt = ["test_it.py::test_race[2]", "*::test_slow_*", "test_it.py::test_s"]
    """)
    result = project.run("-v")
    result.assert_outcomes(passed=7)
    result.stdout.fnmatch_lines(
        [
            "*test_default: passed, 3 runs*",
            "*test_marked: passed, 4 runs*",
            "*test_proof: proved*",
            "5 tests explored*Not explored: 2 exempt.",
        ]
    )
    assert project.run("-v", "--hocket-runs=2").stdout.str().count("passed, 2 runs, seed 1.") == 2


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("hocket_runs=many", "*hocket_runs in pytest's configuration*many*"),
        ("hocket_budget=-1", "*budget must be seconds above zero*"),
        ("hocket_runs=0", "*runs must be a whole number*"),
        ("hocket_faults=timer", "*Did you mean 'timers'?"),
        ("hocket_strategy=trioo", "*Did you mean 'trio'?"),
    ],
)
def test_a_bad_setting_is_an_error_and_no_reason_to_run_as_usual(project, setting, message):
    project.write("async def test_it(): pass")
    result = project.run(*ALL, "-o", setting)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    pytest.LineMatcher(result.outlines + result.errlines).fnmatch_lines([message])


def test_an_exception_in_a_thread_fails_its_run_where_the_project_makes_that_an_error(project):
    project.write("""
        import threading

        async def test_it():
            table = {}
            thread = threading.Thread(target=lambda: table["key"])
            thread.start()
            await checkpoint()
            table["key"] = 1
            thread.join()
    """)
    options = (*ALL, "--hocket-runs=30", "-W", "default")
    project.pytester.runpytest_subprocess(*options).assert_outcomes(passed=1, warnings=1)
    result = project.pytester.runpytest_subprocess(*options, "-W", "error", "--hocket-seed=1")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["E*KeyError*", "E*Exception in thread*", "E*Replay: pytest*"])


def test_what_an_abandoned_run_left_open_is_blamed_on_no_test(project):
    project.write("""
        import gc

        async def test_beyond_control(tmp_path):
            cycle = [open(tmp_path / "file", "w")]
            cycle.append(cycle)
            await trio.run_process(["true"])
            cycle[0].close()

        def test_later():
            gc.collect()
    """)
    project.pytester.runpytest_subprocess(*ALL, "-W", "error").assert_outcomes(passed=2)


def test_a_clean_up_that_each_run_registers_is_quiet_at_exit(project):
    project.write("""
        import atexit

        cache = None

        async def test_it():
            global cache
            cache = {}
            atexit.register(lambda: cache.clear())
            atexit.register(print, "at exit")
            atexit.unregister(atexit.register(lambda: print("withdrawn")))
    """)
    result = project.pytester.runpytest_subprocess(*ALL)
    assert (result.ret, result.errlines) == (0, [])
    assert "at exit" in result.outlines and "withdrawn" not in result.outlines


def test_later_tests_see_what_an_earlier_one_left(project):
    project.write("""
        import os, pathlib
        SEEN = []

        @pytest.fixture(scope="module")
        def rows():
            yield (rows := [])
            assert rows == [1]

        async def test_insert(rows):
            rows.append(1)

        async def test_global():
            SEEN.append(trio.current_time() == 2**17)

        async def test_file():
            with open("left.txt", "a") as file:
                file.write("once")

        async def test_environment():
            os.environ["LEFT_BY_A_TEST"] = "1"

        @pytest.mark.hocket
        async def test_marked(rows):
            rows.append(2)

        async def test_select(rows):
            assert rows == [1]

        def test_plain():
            assert (SEEN, pathlib.Path("left.txt").read_text()) == ([False], "once")
            assert os.environ.pop("LEFT_BY_A_TEST")
    """)
    result = project.run(*ALL)
    result.assert_outcomes(passed=7)
    result.stdout.fnmatch_lines(["5 tests explored, 5 on every schedule. Not explored: 1 *"])


def test_the_run_for_later_tests_cannot_fail_a_test_and_is_made_only_if_needed(project):
    project.write("""
        SEEN = []

        async def test_leaves_something():
            SEEN.append(1)
            assert trio.current_time() == 2**17, "real"

        async def test_leaves_nothing(tmp_path, monkeypatch):
            (tmp_path / "own").touch()
            monkeypatch.setenv("UNDONE_BY_PYTEST", "1")
            assert trio.current_time() == 2**17
    """)
    result = project.run(*ALL)
    result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines(
        ["*leaves_something: It passed, but its ordinary run*real; assert*"]
    )
    result.stdout.no_fnmatch_line("*leaves_nothing*")


def test_an_exempt_path_may_begin_with_a_dot(project):
    project.write("async def test_it(): pass")
    project.run(*ALL, "-o", "hocket_exempt=./test_it.py").stdout.fnmatch_lines(["*1 exempt."])


def test_a_failure_is_told_without_pytests_comparison(project):
    project.write("async def test_it(): assert [1, 2] == [1, 3]")
    result = project.run(*ALL)
    result.stdout.re_match_lines([r".*exception: AssertionError: assert \[1, 2\] == \[1, 3\]$"])
    result.stdout.fnmatch_lines(["Failures on every schedule tried*", "  test_it.py::test_it: *"])
