"""The marker beside pytest's other features, and other plugins."""

import subprocess
import sys
from importlib.metadata import requires

import pytest


def test_a_failed_subtest_fails_the_run_once_with_a_trace(project):
    if pytest.version_tuple < (9,):
        pytest.skip("pytest has subtests from version 9")
    project.write("""
        pytestmark = pytest.mark.hocket(runs=50)

        async def test_race(subtests):
            total = await count_up(2)
            try:
                with subtests.test("balance", clients=2):
                    assert total == 2
            except AssertionError:
                pass

        async def test_skips_one(subtests):
            with subtests.test():
                pytest.skip("only this part")
    """)
    result = project.run()
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["E*assert 1 == 2", "E*In the subtest: balance, clients=2"])
    assert len(project.traces()) == 1


def test_an_instrument_hears_the_whole_run(project):
    project.write("""
        class Steps(trio.abc.Instrument):
            def before_run(self):
                self.running, self.spawned, self.steps, self.ends = None, set(), 0, 0

            def task_spawned(self, task):
                self.spawned.add(task)

            def before_task_step(self, task):
                self.paired = self.running is None and task in self.spawned
                self.running, self.steps = task, self.steps + self.paired

            def after_task_step(self, task):
                self.running = None

            def after_run(self):
                self.ends += 1

        @pytest.fixture
        def counter():
            yield (steps := Steps())
            assert steps.ends == 1 and steps.running is None

        async def test_it(counter):
            assert counter.running is trio.lowlevel.current_task() and counter.paired
            before = counter.steps
            await checkpoint()
            assert counter.steps > before
    """)
    project.run("-o", "trio_mode=true").assert_outcomes(passed=1)
    project.run("--hocket-all", "--hocket-runs=5").assert_outcomes(passed=1)


def test_a_clock_that_cannot_be_driven_is_refused(project):
    project.write("""
        class Fast(trio.abc.Clock):
            start_clock = current_time = deadline_to_sleep_time = print

        @pytest.fixture
        def clock():
            return Fast()

        @pytest.mark.hocket
        async def test_it(clock):
            pass
    """)
    project.run().stdout.fnmatch_lines(["*its clock is*Fast*only a MockClock*"])


def test_pytest_asyncios_auto_mode_does_not_take_a_marked_test(project, monkeypatch):
    monkeypatch.delenv("PYTEST_ADDOPTS")
    project.write("""
        import asyncio, unittest
        from hypothesis import given, strategies as st
        pytestmark = pytest.mark.hocket(runs=50)

        @pytest.fixture
        async def tasks():
            yield 2

        async def test_race(tasks):
            assert await count_up(tasks) == 2

        @given(st.just(2))
        async def test_given(tasks):
            assert await count_up(tasks) == 2

        async def test_uses_asyncio():
            await asyncio.sleep(0.001)

        @pytest.mark.asyncio
        async def test_meant_for_asyncio(tasks):
            await asyncio.sleep(0.001)

        class TestOld(unittest.IsolatedAsyncioTestCase):
            async def test_it(self):
                pass
    """)
    result = project.pytester.runpytest_subprocess("--asyncio-mode=auto", "--hocket-seed=1")
    result.assert_outcomes(passed=3, failed=2)
    assert "Not explored" not in result.stdout.str()
    assert len(project.traces()) == 2


def test_hypothesis_is_not_needed_so_trios_batches_are_as_before(project):
    assert not [it for it in requires("hocket") if "hypothesis" in it and "extra" not in it]
    project.write("""
        import hocket_scenarios.catalogue, hocket_scenarios.model

        @pytest.mark.hocket(runs=2)
        async def test_marked():
            pass

        def test_unmarked():
            assert not trio._core._run._ALLOW_DETERMINISTIC_SCHEDULING
    """)
    project.path.joinpath("hypothesis.py").write_text("raise ModuleNotFoundError")
    command = [sys.executable, "-m", "pytest", "-p", "no:hypothesispytest"]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert "2 passed" in finished.stdout, finished.stdout + finished.stderr


@pytest.mark.skipif(sys.version_info < (3, 14), reason="Annotations are lazy from Python 3.14.")
def test_annotations_may_name_what_only_a_type_checker_imports(project):
    project.write("""
        from hypothesis import given, strategies as st

        async def main(n: Absent = 1) -> Absent:
            assert n == 2

        def test_parameters():
            assert hocket.explore(main, parameters={"n": 2}, runs=2).verdict == "passed"

        @pytest.mark.hocket(runs=2)
        @given(items=st.just([]))
        async def test_given(tmp_path: Absent, items: Absent[int]):
            pass
    """)
    project.run().assert_outcomes(passed=2)


def test_without_pytest_trio_the_task_has_trios_name(project):
    project.write("""
        @pytest.mark.hocket(runs=2)
        async def test_name():
            assert trio.lowlevel.current_task().name == "test_it.test_name"
    """)
    project.run("-p", "no:trio").assert_outcomes(passed=1)


@pytest.mark.skipif(sys.version_info < (3, 12), reason="It needs sys.monitoring.")
def test_the_lock_of_coverage_is_no_step(project, monkeypatch):
    project.write("""
        @pytest.mark.hocket(runs=20)
        async def test_thread():
            await trio.to_thread.run_sync(lambda: 1)
    """)
    monkeypatch.setenv("COVERAGE_CORE", "sysmon")
    command = ["-m", "coverage", "run", "-m", "pytest", "-p", "no:cacheprovider"]
    project.pytester.run(sys.executable, *command).assert_outcomes(passed=1)
