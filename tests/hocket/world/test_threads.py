"""Threads run under the scheduler, and give the results that they give under real Trio."""

import concurrent.futures
import contextvars
import logging
import os
import queue
import threading
import time
import weakref
from contextlib import suppress
from functools import partial

import anyio
import anyio.from_thread
import pytest
import trio
import trio.testing
from trio.lowlevel import checkpoint
from trio.to_thread import run_sync

import hocket
from hocket._cpython.bytecode import has_a_gil
from hocket.view import render
from tests.hocket.threads.together import at_once
from tools.benchmarks.programs.races import together


@pytest.fixture(autouse=True)
def few_sampled_runs(monkeypatch):
    monkeypatch.setattr("hocket._search.proof.proving._SAMPLED_RUNS", 300)


def leaving_no_thread(search, *args, **options):
    before = set(threading.enumerate())
    result = search(*args, **{"seed": 1, "out": None} | options)
    assert set(threading.enumerate()) <= before
    return result


explore = partial(leaving_no_thread, hocket.explore, runs=40)
prove = partial(leaving_no_thread, hocket.prove)

LOCK, CONDITION = threading.Lock(), threading.Condition()
CORRECT = []


def correct(program):
    CORRECT.append(program)
    return program


@correct
async def a_timeout_beats_a_job():
    with trio.move_on_after(0.01) as scope:
        await run_sync(time.sleep, 0.05, abandon_on_cancel=True)
    return scope.cancelled_caught


@correct
async def a_task_ends_a_jobs_timed_wait():
    go, got = threading.Event(), []

    async def waiter():
        got.append(await run_sync(go.wait, 0.3))

    async with trio.open_nursery() as nursery:
        nursery.start_soon(waiter)
        await trio.testing.wait_all_tasks_blocked()
        go.set()
    return got


@correct
async def a_limiter_holds():
    inside, most, limiter = [], [0], trio.CapacityLimiter(2)

    def job():
        with LOCK:
            inside.append(1)
            most[0] = max(most[0], len(inside))
        time.sleep(0.2)
        inside.pop()

    await together(*[partial(run_sync, job, limiter=limiter)] * 3)
    return most


@correct
async def a_job_calls_back():
    send, receive = trio.open_memory_channel(1)

    def job():
        trio.from_thread.run(send.send, trio.from_thread.run_sync(str, 1))

    await run_sync(job)
    await run_sync(trio.from_thread.run, checkpoint, abandon_on_cancel=True)
    return await receive.receive()


@correct
async def a_job_notices_its_cancellation():
    def job():
        while True:
            trio.from_thread.check_cancelled()
            time.sleep(0.004)

    with trio.move_on_after(0.01) as scope:
        await run_sync(job)
    return scope.cancelled_caught


@correct
async def a_thread_wakes_a_task():
    done, token = trio.Event(), trio.lowlevel.current_trio_token()
    timer = threading.Timer(0.01, token.run_sync_soon, [done.set])
    timer.start()
    await done.wait()
    timer.join()
    return timer.is_alive()


@correct
async def a_task_that_a_thread_started_begins_before_its_job_returns():
    begun, token = [], trio.lowlevel.current_trio_token()

    async def begin():
        begun.append(1)

    spawn = partial(trio.lowlevel.spawn_system_task, begin)
    await run_sync(partial(trio.from_thread.run_sync, spawn, trio_token=token))
    return len(begun)


@correct
async def a_job_has_its_name():
    thread = await run_sync(threading.current_thread)
    name = await run_sync(lambda: threading.current_thread().name, thread_name="named")
    return name, thread.name.startswith("Trio thread")


@correct
async def a_job_polls_for_its_cancellation():
    def job():
        while True:
            trio.from_thread.check_cancelled()

    with trio.move_on_after(0.002) as scope:
        await run_sync(job)
    return scope.cancelled_caught


@correct
async def two_threads_poll_for_what_a_timer_brings():
    stop = threading.Event()

    def poll():
        while not stop.is_set():
            time.sleep(0)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(run_sync, poll)
        nursery.start_soon(run_sync, poll)
        await trio.sleep(0.001)
        stop.set()


@correct
async def a_raw_thread_delivers():
    results = queue.SimpleQueue()
    trio.lowlevel.start_thread_soon(int, results.put)
    return results.get().unwrap()


@correct
async def an_old_condition_is_notified():
    items = []

    def consume():
        with CONDITION:
            CONDITION.wait_for(lambda: items)

    def produce():
        with CONDITION:
            items.append(1)
            CONDITION.notify()

    at_once(consume, produce)
    return items


@correct
async def a_bounded_queue_keeps_its_order():
    items, got = queue.Queue(1), []
    at_once(lambda: list(map(items.put, "ab")), lambda: got.extend(items.get() for _ in "ab"))
    with pytest.raises(queue.Empty):
        items.get(timeout=0.01)
    return got


@correct
async def a_barrier_and_a_semaphore():
    barrier, semaphore, turns = threading.Barrier(2), threading.BoundedSemaphore(), []

    def meet():
        with semaphore:
            pass
        turns.append(barrier.wait())

    at_once(meet, meet)
    return sorted(turns)


@correct
async def a_pool_maps():
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        futures = [pool.submit(pow, number, 2) for number in range(3)]
        return sorted(future.result() for future in concurrent.futures.as_completed(futures))


@correct
async def a_task_blocks_trios_thread():
    began = time.monotonic()
    with trio.move_on_after(0.005) as scope:
        time.sleep(0.01)
        await checkpoint()
        await checkpoint()
    return scope.cancelled_caught, time.monotonic() - began >= 0.01


@correct
async def a_portal_serves_a_thread():
    async with anyio.from_thread.BlockingPortal() as portal:
        return await anyio.to_thread.run_sync(portal.call, anyio.sleep, 0.01)


@correct
async def a_portal_has_its_own_trio():
    def client():
        with anyio.from_thread.start_blocking_portal("trio") as portal:
            return portal.call(anyio.sleep, 0.01), portal.call(anyio.to_thread.run_sync, int)

    return await run_sync(client)


@correct
async def a_portal_has_its_own_asyncio():
    def client():
        with anyio.from_thread.start_blocking_portal("asyncio") as portal:
            return portal.call(anyio.sleep, 0.01)

    return await run_sync(client)


@correct
async def a_job_keeps_no_context():
    class Big:
        pass

    variable = contextvars.ContextVar("variable")
    variable.set(Big())
    reference = weakref.ref(variable.get())
    await run_sync(int)
    variable.set(None)
    return reference()


@correct
async def a_thread_is_left_waiting():
    release = threading.Event()
    threading.Thread(target=release.wait, args=[0.01]).start()


@pytest.mark.parametrize("program", CORRECT)
def test_every_schedule_gives_trios_answer(program, tmp_path):
    result = explore(program, save_passing=True, out=tmp_path)
    assert result.verdict == "passed", result.report()
    assert hocket.replay(result.passing_trace, program).verdict == "passed"
    assert result.outcomes.keys() == {repr(trio.run(program))}


async def loses_an_update(between):
    total = 0

    def add():
        nonlocal total
        seen = total
        between()
        total = seen + 1

    await together(*[partial(run_sync, add)] * 2)
    assert total == 2


async def too_slow():
    with trio.fail_after(0.01):
        await run_sync(time.sleep, 0.05, abandon_on_cancel=True)


async def idle_while_a_thread_works():
    done = []
    async with trio.open_nursery() as nursery:
        nursery.start_soon(run_sync, done.append, 1)
        await trio.testing.wait_all_tasks_blocked()
        assert done


async def a_result_is_lost():
    taken, got = [], []

    async def worker():
        got.append(await run_sync(taken.append, 1, abandon_on_cancel=True))

    async with trio.open_nursery() as nursery:
        nursery.start_soon(worker)
        for _ in range(3):
            await checkpoint()
        seen = bool(taken)
        nursery.cancel_scope.cancel()
    assert got or not seen


async def a_race_within_one_step_of_a_task():
    future = concurrent.futures.Future()
    threading.Thread(target=future.cancel).start()
    if not future.cancelled():
        future.set_result(1)


async def a_race_beneath_a_logger():
    count, logger = [0], logging.Logger("racing")

    def number(record):
        with LOCK:
            seen = count[0]
        with LOCK:
            count[0] = seen + 1

    logger.addFilter(number)
    thread = threading.Thread(target=logger.error, args=["one"])
    thread.start()
    logger.error("two")
    thread.join()
    assert count == [2]


async def a_race_within_a_line():
    total = [0]

    def count():
        total[0] += len(os.listdir())

    at_once(count, count)
    assert total == [2 * len(os.listdir())]


async def a_flag_is_set_after_the_event():
    ready, data = threading.Event(), []

    def publish():
        ready.set()
        data.append(1)

    at_once(publish, lambda: ready.wait() and data.append(len(data)))
    assert data == [1, 1]


@pytest.mark.parametrize("search", [explore, prove, partial(prove, isolated=True)])
@pytest.mark.parametrize(
    "program",
    [
        partial(loses_an_update, partial(time.sleep, 0.001)),
        partial(loses_an_update, int),
        too_slow,
        idle_while_a_thread_works,
        a_result_is_lost,
        a_race_within_one_step_of_a_task,
        a_flag_is_set_after_the_event,
        a_race_beneath_a_logger,
        a_race_within_a_line,
    ],
)
def test_a_race_is_found_and_replays(program, search, tmp_path):
    result = search(program, runs=2_000, out=tmp_path)
    assert result.verdict == "failed", result.report()
    assert hocket.replay(result.failure.trace, program).failure.message == result.failure.message
    assert "thread " in render(result.failure.details, "mermaid", every_step=True)


async def reads_while_a_thread_writes():
    pair = [0, 0]

    def write():
        pair[0] = 1
        pair[1] = 1

    threading.Thread(target=write).start()
    return tuple(pair)


def test_faults_lines_switches_where_the_gil_would_not():
    plain, lines = (prove(reads_while_a_thread_writes, faults=faults) for faults in ("", "lines"))
    assert (plain.verdict, lines.verdict) == ("proved", "proved")
    assert "(1, 0)" in lines.outcomes
    assert ("(1, 0)" in plain.outcomes) is not has_a_gil()
    assert not plain.assumes


def test_a_deadlock_names_each_holder_and_both_lines():
    async def program():
        left, right = threading.Lock(), threading.RLock()

        def cross(first, second):
            with first:  # noqa: SIM117
                with second:
                    pass

        await together(partial(run_sync, cross, left, right), partial(run_sync, cross, right, left))

    line = program.__code__.co_firstlineno + 4
    report = prove(program).report()
    assert f"lock `first` #2 (taken at test_threads.py:{line}), held by thread cross" in report
    assert f"at test_threads.py:{line + 1}" in report
    assert "cycle: thread cross" in report


def test_a_task_that_holds_a_threads_lock_over_a_checkpoint_deadlocks():
    async def program():
        lock = threading.Lock()

        async def work():
            with lock:
                await checkpoint()

        await together(work, work)

    report = explore(program).report()
    assert "deadlock: a task blocks Trio's thread" in report
    assert "waits for Trio's thread, held by" in report


def test_a_thread_that_spins_on_a_variable_is_switched_out():
    async def program():
        flag = []

        def spin():
            while not flag:
                pass

        async with trio.open_nursery() as nursery:
            nursery.start_soon(run_sync, spin)
            await trio.testing.wait_all_tasks_blocked()
            flag.append(1)

    assert explore(program, runs=5, step_seconds=0.5).verdict == "passed"


def test_a_pool_that_is_older_than_the_run_gets_threads_of_the_run():
    async def program():
        future = pool.submit(time.sleep, 0.05)
        with trio.fail_after(1):
            while not future.done():
                await trio.sleep(0.1)

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        assert explore(program).verdict == "passed"
        assert pool.submit(int).result() == 0


@pytest.mark.parametrize("kind", [queue.Queue, queue.SimpleQueue])
@pytest.mark.parametrize("how", ["put", "join"])
def test_a_thread_from_before_the_run_is_refused_by_name(kind, how):
    inbox = kind()
    old = threading.Thread(target=lambda: inbox.get(), name="old hand")
    old.start()
    time.sleep(0.05)

    async def program():
        inbox.put(1) if how == "put" else old.join()

    result = explore(program)
    inbox.put(1)
    inbox.put(1)
    old.join(1)
    assert (result.verdict, "'old hand'" in result.message) == ("refused", True)


def test_the_writes_of_a_thread_from_before_the_run_are_not_undone():
    samples, stop = [], threading.Event()

    def sample():
        while not stop.wait(0.001):
            samples.append(1)

    async def program():
        await trio.sleep(len(samples))

    sampler = threading.Thread(target=sample, name="sampler")
    sampler.start()
    time.sleep(0.05)
    result, unrelated = explore(program), explore(checkpoint)
    stop.set()
    sampler.join()
    assert (result.verdict, "'sampler'" in result.message) == ("refused", True)
    assert unrelated.verdict == "passed"


def test_a_thread_that_blocks_outside_is_refused_and_ended():
    def listen(descriptor):
        os.read(descriptor, 1)

    async def program():
        await run_sync(listen, os.pipe()[0])

    result = explore(program, step_seconds=0.5)
    assert result.verdict == "refused"
    assert "thread listen is stuck at test_threads.py" in result.message


def test_ctrl_c_ends_every_thread():
    async def program():
        def interrupt():
            os.kill(os.getpid(), 2)
            threading.Event().wait()

        def stubborn():
            with suppress(BaseException):
                threading.Event().wait()
            threading.Event().wait()

        at_once(stubborn, interrupt)

    assert explore(program).interrupted


def test_no_thread_local_value_reaches_the_next_run():
    local = threading.local()

    def count():
        local.calls = getattr(local, "calls", 0) + 1
        return local.calls

    async def program():
        return await run_sync(count), await run_sync(count)

    assert explore(program, runs=60).outcomes.keys() == {"(1, 2)"}


def test_default_names_are_the_same_in_every_run():
    async def program():
        with concurrent.futures.ThreadPoolExecutor() as pool:
            return threading.Thread().name, pool.submit(threading.current_thread).result().name

    assert explore(program).outcomes.keys() == {"('Thread-1', 'ThreadPoolExecutor-0_0')"}


def test_a_switch_between_lines_leaves_no_thread_stuck_in_c():
    def within_a_lock_of_the_kernels(reading, writing):
        token = os.read(reading, 1)
        os.write(writing, token)

    async def program():
        reading, writing = os.pipe()
        with open(reading), open(writing, "w"):
            os.write(writing, b".")
            await together(*[partial(run_sync, within_a_lock_of_the_kernels, reading, writing)] * 2)

    result = explore(program, runs=200)
    assert result.verdict == "passed", result.report()
    assert "one blocked another in C" in "".join(result.assumes)


def test_an_import_that_sleeps_takes_no_step(tmp_path, monkeypatch):
    (tmp_path / "drowsy.py").write_text("import time\ntime.sleep(0.001)\n")
    monkeypatch.syspath_prepend(tmp_path)

    def job():
        import drowsy  # noqa: F401

    async def program():
        await together(*[partial(run_sync, job)] * 2)

    assert explore(program, runs=20).verdict == "passed"


def test_a_thread_that_an_import_starts_is_refused_by_name(tmp_path, monkeypatch):
    (tmp_path / "service.py").write_text(
        "import queue, threading\ninbox = queue.Queue()\n"
        "threading.Thread(target=inbox.get, name='service', daemon=True).start()\n"
    )
    monkeypatch.syspath_prepend(tmp_path)

    async def program():
        import service

        service.inbox.put(1)

    result = hocket.explore(program, out=None)
    assert (result.verdict, "'service'" in result.message) == ("refused", True)


@pytest.mark.hocket(runs=10)
async def test_a_jobs_sleep_leaves_a_frozen_clock_alone(mock_clock):
    began = time.monotonic()
    with trio.fail_after(0.001):
        await run_sync(time.sleep, 0.01, abandon_on_cancel=True)
    assert (trio.current_time(), time.monotonic() - began >= 0.009) == (0, True)


def test_the_lack_of_threads_is_the_tasks_error(monkeypatch):
    def exhausted(*_):
        raise RuntimeError("can't start new thread")

    async def program():
        with pytest.raises(RuntimeError):
            await run_sync(int)

    monkeypatch.setattr(trio._core._thread_cache.ThreadCache, "start_thread_soon", exhausted)
    assert explore(program).verdict == "passed"


def test_only_what_is_marked_is_explored_although_it_is_all_one_step():
    async def program():
        log = []
        at_once(partial(log.append, "a"), partial(log.append, "b"))
        with hocket.explored():
            at_once(partial(log.append, "c"), partial(log.append, "d"))
        return "".join(log)

    assert prove(program).outcomes.keys() == {"'abcd'", "'abdc'"}


@pytest.mark.parametrize(
    ("error", "hooked", "verdict"),
    [
        (AssertionError, False, "failed"),
        (AssertionError, True, "failed"),
        (KeyError, False, "failed"),
        (KeyError, True, "proved"),
        (SystemExit, False, "proved"),
    ],
)
def test_an_exception_that_nobody_handles_in_a_thread_fails_the_run(
    error, hooked, verdict, monkeypatch, tmp_path
):
    monkeypatch.setattr(threading, "excepthook", id if hooked else threading.__excepthook__)

    async def program():
        ready = threading.Event()

        def work():
            if not ready.is_set():
                raise error

        (thread := threading.Thread(target=work)).start()
        ready.set()
        thread.join()

    result = hocket.prove(program, seed=1, out=tmp_path)
    assert result.verdict == verdict
    if result.failure:
        assert result.failure.name == error.__name__
        assert hocket.replay(result.failure.trace, program).verdict == "failed"
