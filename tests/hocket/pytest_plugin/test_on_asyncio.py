"""Tests for asyncio, under each plugin that runs them."""

import pytest

TESTS = """
    import asyncio, contextvars, unittest
    import pytest_asyncio
    from hypothesis import given, strategies as st

    USER = contextvars.ContextVar("user")

    @pytest_asyncio.fixture
    async def queue():
        USER.set("ada")
        queue = asyncio.Queue()
        yield queue
        assert queue.get_nowait() == "ada" and queue.empty()

    @pytest.fixture
    def plain():
        with pytest.raises(RuntimeError):
            asyncio.get_running_loop()
        return asyncio.run(asyncio.sleep(0, 1))

    {marker}
    async def test_fixtures(plain, queue):
        await queue.put(USER.get() * plain)

    {marker}
    async def test_race():
        async with asyncio.timeout(0.05):
            await asyncio.sleep(0.01)
            await asyncio.sleep(0.01)

    {marker}
    @given(st.sampled_from([0, 1]))
    async def test_given(seconds):
        async with asyncio.timeout(0.5):
            await asyncio.sleep(seconds)

    class TestOld(unittest.IsolatedAsyncioTestCase):
        def setUp(self):
            self.log = ["setUp"]
            self.addCleanup(lambda: self.assertEqual(self.log, ["setUp", "test", "down", "clean"]))

        async def asyncSetUp(self):
            self.addAsyncCleanup(self.note, "clean")

        async def asyncTearDown(self):
            await self.note("down")

        async def note(self, word):
            self.log.append(word)

        async def test_in_order(self):
            await self.note("test")

        async def test_old_race(self):
            await self.note("test")
            await test_race()

        @unittest.expectedFailure
        async def test_expected(self):
            await self.note("test")
            self.fail()
"""


@pytest.mark.parametrize("mode, marker", [("strict", "@pytest.mark.asyncio"), ("auto", "")])
def test_a_whole_suite(project, monkeypatch, mode, marker):
    monkeypatch.delenv("PYTEST_ADDOPTS")
    project.write(TESTS.replace("{marker}", marker))
    options = f"--asyncio-mode={mode}", "--hocket-seed=1", "--hocket-runs=100"
    result = project.pytester.runpytest_subprocess("--hocket-all", *options)
    result.assert_outcomes(passed=2, failed=3, xfailed=1)
    result.stdout.fnmatch_lines_random(
        ["Failures that need a delay*", "*::test_race: TimeoutError*", "*::test_old_race: Time*"]
    )
    assert "Not explored: it ran once" not in result.stdout.str()
    trace = next(it for it in project.traces() if "old_race" in it.name)
    replayed = project.pytester.runpytest_subprocess(f"--hocket-replay={trace}", options[0])
    replayed.assert_outcomes(failed=1, deselected=5)


def test_the_marker_needs_no_plugin(project):
    project.write("""
        import anyio, asyncio, sniffio

        @pytest.mark.hocket
        async def test_guessed():
            await asyncio.sleep(1)

        @pytest.mark.hocket(loop="asyncio")
        async def test_named():
            await anyio.sleep(1)
            assert sniffio.current_async_library() == "asyncio"

        @pytest.mark.hocket(loop="trio")
        async def test_misnamed():
            await asyncio.sleep(1)
    """)
    result = project.run()
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["*uses asyncio, and this search runs on Trio*"])


def test_a_wider_async_fixture_leaves_the_test_to_its_plugin(project, monkeypatch):
    monkeypatch.delenv("PYTEST_ADDOPTS")
    project.write("""
        import asyncio, pytest_asyncio

        @pytest_asyncio.fixture(scope="module", loop_scope="module")
        async def shared():
            return asyncio.get_running_loop()

        @pytest.mark.asyncio(loop_scope="module")
        async def test_it(shared):
            assert shared is asyncio.get_running_loop()
    """)
    result = project.pytester.runpytest_subprocess("--hocket-all")
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["*Not explored*wider scope*"])
