"""Async fixtures that outlast a test, and fixtures that look at its outcome."""

SERVER = """
    import anyio
    pytestmark = pytest.mark.anyio

    @pytest.fixture(scope="module", params=["a"])
    async def server(anyio_backend, request):
        state = {"count": 0}

        async def serve(stream):
            async with stream:
                seen = state["count"]
                await stream.receive()
                state["count"] = seen + 1
                await stream.send(b".")

        listener = await anyio.create_tcp_listener(local_host="127.0.0.1")
        async with listener, anyio.create_task_group() as group:
            group.start_soon(listener.serve, serve)
            yield state, listener.extra(anyio.abc.SocketAttribute.local_port)
            group.cancel_scope.cancel()

    @pytest.fixture(scope="module")
    def port(server):
        return server[1]

    async def call(port):
        async with await anyio.connect_tcp("127.0.0.1", port) as stream:
            await stream.send(b".")
            await stream.receive()

    async def test_one_call(server, port):
        await call(port)
        assert server[0] == {"count": 1}

    async def test_relies_on_that(server):
        assert server[0] == {"count": 1}

    async def test_two_calls(server, port):
        before = server[0]["count"]
        async with anyio.create_task_group() as group:
            group.start_soon(call, port)
            group.start_soon(call, port)
        assert server[0]["count"] == before + 2
"""


def test_a_server_of_module_scope_is_explored_and_later_tests_still_get_the_real_one(project):
    project.write(SERVER)
    result = project.run("--hocket-all", "--hocket-runs=30", "--hocket-fail-on=order", "-rf")
    result.assert_outcomes(passed=4, failed=2)
    result.stdout.fnmatch_lines(
        [
            "*test_relies_on_that* and 1 more: Not explored*",
            "4 tests explored*",
            "FAILED*test_two_calls*",
        ]
    )
    project.run("--hocket-replay", project.traces()[0]).stdout.fnmatch_lines(["*1 failed*"])


def test_what_is_not_explored_is_summed_up_with_the_fixtures_name(project):
    project.write("""
        import anyio
        pytestmark = pytest.mark.anyio

        @pytest.fixture(scope="module")
        def anyio_backend():
            return "trio"

        @pytest.fixture(scope="module", autouse=True)
        async def migrated(anyio_backend):
            await anyio.run_process(["true"])

        @pytest.mark.parametrize("number", range(3))
        async def test_it(number):
            pass
    """)
    result = project.run("--hocket-all", "--hocket-fail-on=unexplored")
    result.assert_outcomes(passed=3)
    assert result.ret == 1
    result.stdout.fnmatch_lines(
        [
            "*test_it[[]0] and 2 more: Not explored*subprocess*the fixture migrated.",
            "The session fails*",
        ]
    )


def test_a_fixture_reads_the_report_of_each_run(project):
    project.pytester.makeconftest("""
        import pytest

        @pytest.hookimpl(wrapper=True, tryfirst=True)
        def pytest_runtest_makereport(item):
            report = yield
            setattr(item, f"of_{report.when}", report)
            return report
    """)
    project.write("""
        @pytest.fixture
        def screenshot(request):
            yield
            print("outcome:", request.node.of_setup.outcome, request.node.of_call.outcome)

        @pytest.mark.hocket
        @pytest.mark.parametrize("tasks", [1, 2])
        async def test_it(screenshot, tasks):
            assert await count_up(tasks) == tasks
    """)
    result = project.run()
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["outcome: passed failed"])
