"""What is rebuilt for each run, alone and beside pytest-trio and AnyIO."""

import pytest

FIXTURES = """
    LOG = open("log", "a")

    def log(word):
        print(word, file=LOG)

    @pytest.fixture
    def plain():
        log("plain")
        return "plain"

    @pytest.fixture(params=[1, 2])
    async def server(plain, nursery, request):
        send, receive = trio.open_memory_channel(0)

        async def serve():
            async for reply in receive:
                reply.append(request.param)

        nursery.start_soon(serve)
        log("up")
        yield send
        log("down")

    @pytest.fixture
    def client(server):
        yield server, []

    @pytest.fixture(autouse=True)
    def automatic():
        log("automatic")

    class TestIt:
        @pytest.fixture
        async def own(self):
            self.ready = True

        @pytest.mark.hocket(runs=5, allow="log")
        @pytest.mark.parametrize("data", [[]])
        async def test_it(self, client, own, data, nursery, mock_clock, caplog, capsys):
            server, replies = client
            assert self.ready and not data and not replies and not caplog.records
            data.append(1)
            __import__("logging").warning("once")
            print("once")
            assert capsys.readouterr().out == "once\\n"
            nursery.start_soon(trio.sleep_forever)
            await server.send(replies)
            with trio.move_on_after(5) as scope:
                mock_clock.jump(7)
                await checkpoint()
            assert scope.cancelled_caught and mock_clock.current_time() == trio.current_time() == 7

    def teardown_module():
        LOG.close()
        log = __import__("pathlib").Path("log").read_text().split()
        assert log.count("plain") == log.count("up") == log.count("down") >= 10
        assert log.count("automatic") == log.count("up")
"""


@pytest.mark.parametrize("trio_mode", ["true", "false"])
def test_async_and_plain_fixtures_are_rebuilt(project, trio_mode):
    project.write(FIXTURES)
    project.run("-o", f"trio_mode={trio_mode}", "-W", "error").assert_outcomes(passed=2)


def test_failures_in_and_around_fixtures(project):
    project.write("""
        pytestmark = [pytest.mark.hocket(runs=20), pytest.mark.trio]

        @pytest.fixture
        def broken():
            raise LookupError("in set-up")

        async def test_set_up(broken):
            pass

        @pytest.fixture
        async def crashing():
            async def crash():
                raise OSError("in the background")

            async with trio.open_nursery() as nursery:
                nursery.start_soon(crash)
                yield

        async def test_crash(crashing):
            await trio.sleep_forever()

        @pytest.fixture
        async def hasty():
            with trio.move_on_after(1):
                yield

        async def test_cancelled(hasty, autojump_clock):
            await trio.sleep(2)

        @pytest.fixture
        async def checking():
            yield
            raise KeyError("in teardown")

        async def test_teardown(checking):
            pass

        async def test_first_error_counts(checking):
            raise ValueError("in the test")
    """)
    result = project.run()
    result.assert_outcomes(failed=5)
    result.stdout.fnmatch_lines(
        [
            "E*LookupError: in set-up",
            "E*OSError: in the background",
            "E*The fixture hasty cancelled the test.",
            "E*KeyError: 'in teardown'",
            "E*ValueError: in the test",
        ]
    )


def test_anyio_tests_are_explored_on_both_loops(project):
    project.write("""
        import anyio
        pytestmark = [pytest.mark.anyio, pytest.mark.hocket(runs=50)]

        @pytest.fixture
        async def log():
            await anyio.sleep(0)
            yield []

        async def test_order(log):
            async def add(name):
                log.append(name)

            async with anyio.create_task_group() as group:
                for name in "ab":
                    group.start_soon(add, name)
            assert log == ["a", "b"]

        @pytest.fixture(scope="class")
        async def wide(anyio_backend):
            yield

        class TestWide:
            async def test_wide(self, wide):
                pass
    """)
    result = project.run()
    result.assert_outcomes(passed=3, failed=1)
    result.stdout.fnmatch_lines(["*failed  test_order[[]trio]*"])


def test_a_sleep_under_a_clock_that_never_moves_is_a_deadlock(project):
    project.write("""
        @pytest.mark.trio
        @pytest.mark.hocket
        async def test_it(mock_clock):
            await trio.sleep(1)
    """)
    result = project.run()
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*deadlock*"])
