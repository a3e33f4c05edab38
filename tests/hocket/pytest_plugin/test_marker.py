"""The marker, its options and the outcomes that it gives."""

import subprocess
import sys

import pytest

import hocket


def test_a_race_fails_with_its_report_traceback_and_the_output_of_one_run(project):
    project.write("""
        @pytest.mark.hocket(runs=50)
        @pytest.mark.parametrize("slow_path", [True, False])
        async def test_count(slow_path, tmp_path, monkeypatch):
            monkeypatch.chdir(tmp_path)
            print("one run's output")
            assert await count_up(2, slow_path) == 2
    """)
    result = project.run("-v")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(
        [
            ">*assert await count_up(2, slow_path) == 2",
            "E*failed  test_count[[]False]*seed 1*",
            "E*pytest --hocket-replay=.hocket/tests/*.json",
            "E*Inputs: slow_path=False",
            "*test_count[[]True]: passed, * runs, seed 1. Every schedule was seen*",
        ]
    )
    assert result.outlines.count("one run's output") == 1
    assert len(project.traces()) == 1


def test_markers_merge_and_the_command_line_wins(project):
    project.write("""
        pytestmark = pytest.mark.hocket(runs=3, strategy="random")

        def test_plain_tests_are_left_alone():
            pass

        async def test_module():
            await count_up(3)

        class TestClass:
            @pytest.mark.hocket(runs=4)
            async def test_method(self):
                assert isinstance(self, TestClass) and await count_up(3)

        @pytest.mark.hocket(runs=None, strategy="auto", seconds=0.01)
        async def test_timed():
            await count_up(3)
    """)
    result = project.run("-v")
    result.assert_outcomes(passed=4)
    result.stdout.fnmatch_lines(["*test_method: passed, 4 runs*", "*test_module: passed, 3 runs*"])
    assert project.run("-v", "--hocket-runs=7").stdout.str().count("passed, 7 runs") == 3


def test_only_a_pass_looks_like_one(project):
    project.write("""
        @pytest.mark.hocket(prove=True)
        async def test_proved():
            assert await count_up(2, slow_path=True) == 2

        @pytest.mark.hocket(prove=True, runs=2)
        async def test_incomplete():
            await count_up(3)

        @pytest.mark.hocket
        async def test_refused():
            await trio.run_process(["true"])

        @pytest.mark.hocket
        async def test_deadlock():
            await trio.Event().wait()

        @pytest.mark.hocket(rnus=3)
        async def test_misspelt():
            pass

        @pytest.mark.hocket(isolated=True)
        async def test_isolated_without_proof():
            pass

        @pytest.mark.hocket(runs=0)
        async def test_no_runs():
            pass

        @pytest.mark.hocket
        def test_not_async(tmp_path):
            import threading

            seen = []
            thread = threading.Thread(target=seen.append, args=[tmp_path.is_dir()])
            thread.start()
            assert seen != [True], "the thread went first"
            thread.join()
    """)
    result = project.run("-v")
    result.assert_outcomes(passed=1, failed=7)
    result.stdout.fnmatch_lines(
        [
            "incomplete  test_incomplete*",
            "*subprocess*",
            "deadlock: *",
            "*Did you mean 'runs'?",
            "*isolated needs prove=True.",
            "*runs must be a whole number*",
            "*exception: AssertionError: the thread went first*",
            "*test_proved: proved*",
        ]
    )


def test_skip_xfail_and_fail_inside_a_test(project):
    project.write("""
        pytestmark = pytest.mark.hocket(runs=50)

        async def test_skip_in_a_child():
            async def child():
                pytest.skip("not today")

            async with trio.open_nursery() as nursery:
                nursery.start_soon(child)

        async def test_xfail():
            pytest.xfail("known")

        @pytest.mark.xfail(raises=AssertionError, strict=True)
        async def test_known_race():
            assert await count_up(2) == 2

        async def test_fail():
            if await count_up(2) == 1:
                pytest.fail("lost one")
    """)
    result = project.run("-rs")
    result.assert_outcomes(skipped=1, xfailed=2, failed=1)
    result.stdout.fnmatch_lines(["*Failed: lost one", "SKIPPED*not today"])


def test_xdist_carries_failures_and_unreached_properties(project):
    project.write("""
        pytestmark = pytest.mark.hocket(runs=20)

        async def test_race():
            assert await count_up(2) == 2

        async def test_vacuous():
            hocket.sometimes("an update was lost", await count_up(2, slow_path=True) == 1)
    """)
    result = project.run("-n1")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(
        ["*--hocket-replay*", "*test_vacuous: NEVER REACHED in * runs: an update was lost"]
    )


def test_a_project_without_the_marker_sees_no_change(project):
    project.path.joinpath("test_it.py").write_text(
        "import sys, pytest, trio\n"
        "@pytest.mark.trio\n"
        "async def test_real(nursery):\n"
        "    trio.socket.socket().close()\n"
        "    assert not [name for name in sys.modules if name.startswith('hocket._engine')]\n"
        "@pytest.fixture\n"
        "def broken(): raise KeyError\n"
        "def test_error(broken): pass\n"
    )
    finished = subprocess.run(
        [sys.executable, "-m", "pytest", "-qW", "error", "--tb=short"], capture_output=True
    )
    assert b"1 passed, 1 error" in finished.stdout, finished.stdout.decode()
    assert b"hocket" not in finished.stdout
    assert not project.path.joinpath(".hocket").exists()


def test_every_public_name_loads():
    assert all(callable(getattr(hocket, name)) for name in hocket.__all__)
    with pytest.raises(AttributeError):
        hocket.exlpore  # noqa: B018


@pytest.mark.skipif(pytest.version_tuple < (8, 4), reason="they use pytest.RaisesGroup")
def test_trios_own_tests_pass_under_its_own_batches(project):
    modules = [f"trio._tests.test_{name}" for name in ("channel", "sync", "timeouts")]
    result = project.pytester.runpytest_subprocess(
        *("--hocket-all", "--hocket-strategy=trio", "--hocket-runs=3", "--hocket-seed=1", "-v"),
        *("--pyargs", *modules),
    )
    assert result.ret == 0
    assert result.stdout.str().count(": passed, ") > 50


def test_one_test_can_be_exempted_from_its_modules_marker(pytester):
    pytester.makepyfile(
        """
        import pytest, trio

        pytestmark = pytest.mark.hocket(runs=5)

        @pytest.mark.trio
        @pytest.mark.hocket(off=True)
        async def test_on_the_real_clock():
            assert trio.current_time() != trio.current_time()

        async def test_explored():
            assert trio.current_time() == 2**17
        """
    )
    pytester.runpytest_subprocess().assert_outcomes(passed=2)
