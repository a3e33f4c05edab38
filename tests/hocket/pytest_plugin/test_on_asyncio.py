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
    options += ("--hocket-fail-on=delay",)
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


def test_a_wider_async_fixture_is_built_in_each_runs_loop(project, monkeypatch):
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
    result.stdout.fnmatch_lines(["1 test explored, 1 on every schedule."])


TICKS = """
    import asyncio, os, unittest
    import pytest_asyncio

    class Ticker:
        def __init__(self):
            self.ticks, self.seen, self.task = 0, [], asyncio.create_task(self.tick())

        async def tick(self):
            while True:
                self.ticks += 1
                await asyncio.sleep(0)

        def look(self):
            self.seen.append(self.ticks)

        def tell(self, name):
            self.task.cancel()
            assert os.environ.setdefault(name, str(self.seen)) == str(self.seen)

    def fixtures(decorate, name):
        async def first():
            yield (ticker := Ticker())
            ticker.look()
            ticker.tell(name)

        async def second(ticker):
            ticker.look()
            yield ticker
            ticker.look()

        return decorate(first, name=f"{name}_1"), second

    a_1, a = fixtures(pytest_asyncio.fixture, "a")
    b_1, b = fixtures(pytest.fixture, "b")

    @pytest_asyncio.fixture
    async def a_2(a_1):
        async for ticker in a(a_1):
            yield ticker

    @pytest.fixture
    async def b_2(b_1):
        async for ticker in b(b_1):
            yield ticker

    @pytest.fixture
    def plain(a_2):
        a_2.look()
        yield
        a_2.look()

    both = pytest.mark.parametrize(
        "how", ["really", pytest.param("explored", marks=pytest.mark.hocket)]
    )

    @both
    @pytest.mark.asyncio
    async def test_pytest_asyncio(a_2, plain, how):
        a_2.look()

    @both
    @pytest.mark.anyio
    @pytest.mark.parametrize("anyio_backend", ["asyncio"])
    async def test_anyio(b_2, how):
        b_2.look()

    class TestOld(unittest.IsolatedAsyncioTestCase):
        async def asyncSetUp(self):
            self.ticker = Ticker()
            self.addCleanup(self.ticker.tell, "c")

        async def asyncTearDown(self):
            self.ticker.look()

        def tearDown(self):
            self.ticker.look()

        async def test_1_really(self):
            self.ticker.look()

        @pytest.mark.hocket
        async def test_2_explored(self):
            self.ticker.look()
"""


def test_as_many_iterations_pass_between_phases_as_under_the_real_plugin(project, monkeypatch):
    monkeypatch.delenv("PYTEST_ADDOPTS")
    project.write(TICKS)
    project.pytester.runpytest_subprocess().assert_outcomes(passed=6)
