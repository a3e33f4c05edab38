"""What one run leaves behind must not hide a race from the next."""

SERVICE = """
        pytestmark = pytest.mark.hocket(prove=True, shrink=False)

        class Service:
            connection = None

            async def start(self):
                await checkpoint()
                self.connection = "open"

            async def query(self):
                await checkpoint()
                await checkpoint()
                return self.connection.upper()

        async def use(service):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(service.start)
                nursery.start_soon(service.query)
"""


def assert_all_find_the_race(project, tests):
    result = project.run("--tb=line")
    result.assert_outcomes(failed=tests)
    assert len(project.traces()) == tests, result.stdout.str()
    again = project.run()
    assert again.stdout.str().count("A saved failure still fails.") >= tests


def test_each_run_gets_its_own_plain_fixtures_and_self(project):
    project.write(f"""{SERVICE}
        @pytest.fixture
        def service():
            yield Service()

        async def test_plain(service):
            await use(service)

        async def test_by_name(request):
            await use(request.getfixturevalue("service"))

        @pytest.fixture
        def indirect(request):
            return request.getfixturevalue("service")

        async def test_by_name_in_a_fixture(indirect):
            await use(indirect)

        class TestSetupMethod:
            def setup_method(self, method):
                assert method.__name__ == "test_it"
                self.service = Service()

            async def test_it(self):
                await use(self.service)

        class TestAutouse:
            @pytest.fixture(autouse=True)
            def prepare(self, request):
                assert request.instance is self
                self.service = Service()

            async def test_it(self):
                await use(self.service)

        class TestSelf(Service):
            async def test_it(self):
                await use(self)

        async def test_tmp_path(tmp_path):
            async def write():
                (tmp_path / "config").write_text("x")

            async def read():
                await checkpoint()
                (tmp_path / "config").read_text()

            async with trio.open_nursery() as nursery:
                nursery.start_soon(write)
                nursery.start_soon(read)

        @pytest.mark.parametrize("given", [Service()])
        async def test_parametrized(given):
            await use(given)

        @pytest.fixture(scope="module")
        def shared():
            return Service()

        async def test_wider_scope(shared):
            await use(shared)

        from hypothesis import given, strategies as st

        @given(st.builds(Service))
        async def test_drawn(drawn):
            await use(drawn)

        @given(st.just(0))
        async def test_given(service, number):
            await use(service)
    """)
    assert_all_find_the_race(project, 11)


def test_plain_fixtures_behave_as_under_pytest_trio(project):
    project.write("""
        import asyncio, contextvars, logging, os, sniffio
        variable = contextvars.ContextVar("variable")

        @pytest.fixture
        def order():
            events = []
            yield events
            assert events == [
                "inner", "outer", "async", "test", "async ends", "system task ends",
                "node", "finalizer", "outer ends", "made", "inner ends",
            ]

        @pytest.fixture
        def inner(order, request):
            order.append("inner")
            yield lambda: request.addfinalizer(lambda: order.append("made"))
            order.append("inner ends")

        @pytest.fixture
        def outer(order, request):
            assert not trio.lowlevel.in_trio_run()
            with pytest.raises(sniffio.AsyncLibraryNotFoundError):
                sniffio.current_async_library()
            variable.set("set")
            logging.warning("in set-up")
            request.getfixturevalue("inner")
            order.append("outer")
            yield
            assert not trio.lowlevel.in_trio_run()
            order.append("outer ends")

        @pytest.fixture
        async def later(order):
            order.append("async")
            yield
            order.append("async ends")

        async def test_order(later, caplog, outer, order, request):
            async def system():
                try:
                    await trio.sleep_forever()
                finally:
                    order.append("system task ends")

            assert variable.get() == "set" and not caplog.records
            assert trio.lowlevel.current_task().name == "<test 'test_order'>"
            assert request.node.funcargs["order"] is order
            trio.lowlevel.spawn_system_task(system)
            request.getfixturevalue("inner")()
            request.addfinalizer(lambda: order.append("finalizer"))
            request.node.addfinalizer(lambda: order.append("node"))
            order.append("test")

        @pytest.fixture
        def loops():
            trio.run(trio.sleep, 0.001)
            yield asyncio.run(asyncio.sleep(0.001, "done"))
            trio.run(trio.sleep, 0.001)

        async def test_own_event_loops(loops):
            await trio.sleep(0.001)
            assert loops == "done"

        async def test_stock(
            monkeypatch, tmp_path, tmp_path_factory, recwarn, record_property, request
        ):
            assert "HOCKET_SEEN" not in os.environ and not list(tmp_path.iterdir()) and not recwarn
            monkeypatch.setenv("HOCKET_SEEN", "1")
            monkeypatch.chdir(tmp_path)
            os.mkdir("locked", 0o500)
            tmp_path_factory.mktemp("once", numbered=False)
            __import__("warnings").warn("once")
            record_property("key", 1)
            assert request.node.user_properties == [("key", 1)]

        @pytest.fixture(scope="module")
        def wide():
            with open("wide", "x"):
                return 1

        @pytest.fixture
        def base():
            return [1]

        class TestOverride:
            @pytest.fixture
            def base(self, request):
                return [*request.getfixturevalue("base"), 2]

            async def test_by_name(self, base, request):
                assert base == [1, 2] and request.getfixturevalue("base") is base
                assert request.getfixturevalue("wide") == 1
                assert not list(request.getfixturevalue("tmp_path").iterdir())
                request.getfixturevalue("tmp_path").joinpath("file").touch()
                with pytest.raises(pytest.FixtureLookupError):
                    request.getfixturevalue("absent")

        @pytest.fixture
        def same(data):
            return data

        DATA = []

        @pytest.mark.parametrize("data", [DATA])
        async def test_one_object(data, same):
            assert same is data is DATA and not data
            data.append(1)

        @pytest.fixture
        def skipping():
            pytest.skip("not here")

        async def test_skipped(skipping):
            pass
    """)
    project.run("-o", "trio_mode=true").assert_outcomes(passed=5, skipped=1)
    project.path.joinpath("wide").unlink()
    result = project.run("--hocket-all", "--hocket-runs=5", "-v")
    result.assert_outcomes(passed=5, skipped=1)
    assert result.stdout.str().count(": passed, ") == 5


def test_a_teardown_checks_every_run_and_follows_a_deadlock(project):
    project.write("""
        pytestmark = pytest.mark.hocket(runs=50)

        @pytest.fixture
        def totals():
            seen = []
            yield seen
            assert seen == [2], "checked in teardown"

        async def test_race(totals):
            totals.append(await count_up(2))

        @pytest.fixture
        def lock_file():
            open("held", "x").close()
            yield
            __import__("os").remove("held")

        @pytest.mark.hocket(allow="held")
        async def test_deadlock(lock_file):
            await trio.Event().wait()
    """)
    result = project.run()
    result.assert_outcomes(failed=2)
    result.stdout.fnmatch_lines(["E*checked in teardown", "deadlock: *"])
    assert len(project.traces()) == 2
    assert not project.path.joinpath("held").exists()


def test_what_cannot_be_made_fresh_is_refused(project):
    project.write("""
        pytestmark = pytest.mark.hocket(runs=3)

        @pytest.fixture(scope="module")
        def folder(tmp_path_factory):
            return tmp_path_factory.mktemp("shared")

        @pytest.fixture(scope="module")
        def config(folder):
            with open(folder / "config", "w") as file:
                yield file

        async def test_writes(folder, config):
            print("x", file=config, flush=True)

        async def test_reads(folder):
            (folder / "config").read_text()

        @pytest.fixture
        async def late():
            pass

        async def test_by_name(request):
            request.getfixturevalue("late")
    """)
    result = project.run()
    result.assert_outcomes(passed=1, failed=2)
    result.stdout.fnmatch_lines(
        [
            "*it changes the real path */shared0/config at test_it.py*",
            "*cannot build late, which needs Trio*",
        ]
    )
