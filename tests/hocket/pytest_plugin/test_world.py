"""Tests that pass or end under plain pytest do so under the marker too."""


def test_what_a_test_can_observe_is_as_under_pytest_trio(project):
    project.write("""
        import threading, time, trio.testing

        async def test_a_timed_wait_in_a_thread_is_signalled():
            go, got = threading.Event(), []

            async def waiter():
                got.append(await trio.to_thread.run_sync(go.wait, 5))

            async with trio.open_nursery() as nursery:
                nursery.start_soon(waiter)
                await trio.testing.wait_all_tasks_blocked()
                go.set()
            assert got == [True]

        async def test_time_passes_over_a_checkpoint():
            began = trio.current_time()
            await trio.sleep(0)
            assert 1 / (trio.current_time() - began) > 0

        @pytest.fixture
        def now(mock_clock):
            return mock_clock.current_time

        async def test_the_clock_is_the_fixture(now, mock_clock):
            mock_clock.jump(3)
            assert trio.lowlevel.current_clock() is mock_clock and now() == 3

        @pytest.fixture
        def stamp():
            return time.monotonic()

        async def test_a_plain_fixture_reads_the_same_clock(stamp):
            await trio.sleep(0.01)
            assert 0.01 <= time.monotonic() - stamp < 60

        @pytest.fixture
        def virtual(monkeypatch):
            monkeypatch.setattr(time, "monotonic", trio.current_time)

        async def test_a_patched_clock(virtual, autojump_clock):
            began = time.monotonic()
            await trio.sleep(1)
            assert time.monotonic() - began == 1

        async def test_its_own_keyboard_interrupt():
            async def interrupted():
                raise KeyboardInterrupt

            with pytest.raises(BaseExceptionGroup):
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(interrupted)

        async def test_out_of_threads(monkeypatch):
            def exhausted(*args):
                raise RuntimeError("can't start new thread")

            cache = trio._core._thread_cache.ThreadCache
            monkeypatch.setattr(cache, "start_thread_soon", exhausted)
            with pytest.raises(RuntimeError):
                await trio.to_thread.run_sync(int)

        @pytest.fixture
        def helper():
            stop, done = threading.Event(), []
            thread = threading.Thread(target=lambda: done.append(stop.wait()))
            thread.start()
            yield done
            stop.set()
            thread.join()
            assert done == [True]

        async def test_a_plain_fixtures_thread(helper):
            await checkpoint()
            assert not helper
    """)
    project.run("--hocket-all", "--hocket-runs=10").assert_outcomes(passed=8)


def test_a_frozen_clock_does_not_stop_the_budget(project):
    project.write("""
        import datetime, freezegun

        @pytest.fixture
        def frozen():
            with freezegun.freeze_time("2020-01-01"):
                yield

        @pytest.mark.hocket(seconds=0.2)
        async def test_frozen(frozen):
            await trio.sleep(1)
            assert datetime.date.today().year == 2020
    """)
    project.pytester.runpytest_subprocess(timeout=120).assert_outcomes(passed=1)


def test_pytest_timeout_ends_a_spinning_step_and_a_long_search(project):
    project.write("""
        @pytest.mark.hocket
        async def test_spins():
            while True:
                pass

        @pytest.mark.hocket(runs=10**9)
        async def test_long():
            await count_up(5)
    """)
    result = project.pytester.runpytest_subprocess("--timeout=0.7", timeout=120)
    result.assert_outcomes(failed=2)
    result.stdout.fnmatch_lines(["FAILED*test_spins*Timeout*", "FAILED*test_long*Timeout*"])


def test_a_trace_replays_under_another_hash_seed(project, monkeypatch):
    project.write("""
        @pytest.mark.hocket(seed=1)
        async def test_race():
            jobs = {name: (trio.sleep, 1) for name in "abcdef"} | {"race": (count_up, 2)}
            results = []

            async def job(function, argument):
                results.append(await function(argument))

            async with trio.open_nursery() as nursery:
                for name in set(jobs):
                    nursery.start_soon(job, *jobs[name])
            assert 2 in results
    """)
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    project.pytester.runpytest_subprocess().assert_outcomes(failed=1)
    monkeypatch.setenv("PYTHONHASHSEED", "2")
    result = project.pytester.runpytest_subprocess(f"--hocket-replay={project.traces()[0]}")
    result.stdout.fnmatch_lines(["E*assert 2 in*", "E*(1 run*"])
