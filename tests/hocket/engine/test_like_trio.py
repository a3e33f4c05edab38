"""Each program here gives one answer under any schedule. Hocket's must be the same as Trio's."""

import contextvars
import logging
import math
import random
import signal
import tempfile
import threading
from contextlib import aclosing, suppress

import anyio
import pytest
import sniffio
import trio
import trio.testing
from trio.lowlevel import checkpoint

import hocket
from hocket._engine import ORIGIN

PROGRAMS = []
colour = contextvars.ContextVar("colour", default="none")


def compared(program):
    PROGRAMS.append(program)
    return program


async def counting(log):
    try:
        yield 1
        yield 2
    finally:
        try:
            await checkpoint()
            log.append("closed")
        except trio.Cancelled:
            log.append("closed, cancelled")
            raise


@compared
async def generator_closed_by_its_user():
    log = []
    async with aclosing(counting(log)) as numbers:
        log.append(await anext(numbers))
    return log


@compared
async def generator_dropped_half_way():
    log = []
    async for _ in counting(log):
        break
    await trio.testing.wait_all_tasks_blocked()
    return list(log)


@compared
async def generator_alive_at_the_end():
    log = []
    numbers = counting(log)
    await anext(numbers)
    cycle = [numbers]
    cycle.append(cycle)
    return log


@compared
async def generator_that_spawns_a_system_task_while_it_is_closed_at_the_end():
    class Log(list):
        pass

    async def spawning():
        try:
            yield
        finally:
            try:
                trio.lowlevel.spawn_system_task(trio.sleep_forever)
            except RuntimeError as error:
                log.append(str(error))

    log = Log()
    log.keep = spawning()
    await anext(log.keep)
    return log


@compared
async def system_task_is_cancelled_after_main_returns():
    log = []

    async def background():
        log.append(colour.get())
        try:
            await trio.sleep_forever()
        finally:
            with trio.CancelScope(shield=True):
                await trio.sleep(1)
            log.append("cleaned up")

    colour.set("red")
    trio.lowlevel.spawn_system_task(background)
    await trio.testing.wait_all_tasks_blocked()
    log.append("main returns")
    return log


@compared
async def run_sync_soon_keeps_order_and_runs_even_after_main():
    log = []
    token = trio.lowlevel.current_trio_token()
    for number in range(3):
        token.run_sync_soon(log.append, number)
        token.run_sync_soon(log.append, 0, idempotent=True)
    log.append("queued")
    await trio.testing.wait_all_tasks_blocked()
    token.run_sync_soon(log.append, "last")
    return log


@compared
async def a_call_that_keeps_queueing_itself_ends_with_the_run():
    def again(token):
        with suppress(trio.RunFinishedError):
            token.run_sync_soon(again, token, idempotent=True)

    again(trio.lowlevel.current_trio_token())
    await checkpoint()


@compared
async def a_signal_that_the_program_raises_is_received():
    with trio.open_signal_receiver(signal.SIGUSR1) as signals:
        signal.raise_signal(signal.SIGUSR1)
        return int(await anext(signals))


@compared
async def a_task_that_leaves_a_nursery_open_is_an_error():
    async def careless():
        await trio.open_nursery().__aenter__()

    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(careless)
    except ExceptionGroup as group:
        return [(str(error)[:23], error.__context__) for error in group.exceptions]


@compared
async def instruments_see_a_task_from_spawn_to_exit():
    log = []

    def hook(name):
        return lambda _, task: log.append(name) if task.name == "child" else None

    hooks = ["task_spawned", "task_scheduled", "before_task_step", "after_task_step", "task_exited"]
    methods = {name: hook(name) for name in hooks}
    trio.lowlevel.add_instrument(type("Log", (trio.abc.Instrument,), methods)())

    async def child():
        await checkpoint()
        await trio.sleep(1)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(child, name="child")
    return log


@compared
async def context_variables_are_copied_at_spawn():
    seen = {"at first": colour.get()}

    async def child(name):
        inherited = colour.get()
        colour.set(name)
        await checkpoint()
        seen[name] = inherited, colour.get(), await trio.to_thread.run_sync(colour.get)

    async with trio.open_nursery() as nursery:
        for name in "ab":
            colour.set(f"before {name}")
            nursery.start_soon(child, name)
    return sorted(seen.items()), colour.get()


@compared
async def run_variables_start_afresh(variable=trio.lowlevel.RunVar("runs", 0)):  # noqa: B008
    variable.set(variable.get() + 1)
    return variable.get()


@compared
async def wait_all_tasks_blocked_comes_before_timers_and_by_cushion():
    log = []

    async def busy():
        for _ in range(5):
            await checkpoint()
        log.append("busy")
        await trio.sleep(10)
        log.append("slept")

    async def idler(cushion):
        await trio.testing.wait_all_tasks_blocked(cushion)
        log.append(cushion)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(idler, 0.001)
        nursery.start_soon(idler, 0)
        nursery.start_soon(busy)
    return log


@compared
async def shielded_clean_up_outlasts_a_timeout():
    with trio.move_on_after(1) as outer:
        try:
            await trio.sleep_forever()
        finally:
            with trio.move_on_after(2, shield=True) as inner:
                await trio.sleep(5)
    return outer.cancelled_caught, inner.cancelled_caught, trio.current_time()


@compared
async def deadlines_that_move():
    times = []
    with trio.move_on_at(5) as scope:
        scope.deadline = ORIGIN + 9
        scope.deadline = ORIGIN + 5
        scope.deadline = ORIGIN + 7
        await trio.sleep_forever()
    times.append(trio.current_time())
    with trio.CancelScope() as scope:
        scope.deadline = 0
        await checkpoint()
        times.append("missed the deadline")
    with trio.move_on_after(1) as scope:
        await trio.sleep(1)
    return times, scope.cancelled_caught, trio.current_effective_deadline()


@compared
async def nursery_start_moves_a_task_into_a_cancelled_nursery():
    async def server(task_status):
        await trio.sleep(1)
        task_status.started("port")
        await trio.sleep_forever()

    async with trio.open_nursery() as nursery:
        nursery.cancel_scope.cancel()
        with trio.CancelScope(shield=True):
            port = await nursery.start(server)
    return port


@compared
async def errors_come_in_groups():
    async def fail(error):
        raise error

    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(fail, KeyError())
            nursery.start_soon(fail, OSError())
    except ExceptionGroup as group:
        return sorted(map(repr, group.exceptions))


@compared
async def a_lock_breaks_when_its_holder_exits():
    lock = trio.Lock()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(lock.acquire)
    with pytest.raises(trio.BrokenResourceError) as raised:
        await lock.acquire()
    return raised.typename


@compared
async def jobs_run_on_another_thread_and_raise_here():
    elsewhere = await trio.to_thread.run_sync(threading.get_ident) != threading.get_ident()
    with pytest.raises(ZeroDivisionError):
        await trio.to_thread.run_sync(lambda: 1 / 0)
    limiter = trio.to_thread.current_default_thread_limiter()
    return elsewhere, limiter.borrowed_tokens, trio.testing.active_thread_count()


@compared
async def memory_streams():
    near, far = trio.testing.lockstep_stream_pair()
    async with trio.open_nursery() as nursery:
        nursery.start_soon(near.send_all, b"hello")
        return await far.receive_some()


@compared
async def introspection():
    with trio.testing.assert_checkpoints():
        await checkpoint()
    task = trio.lowlevel.current_task()
    return (
        sniffio.current_async_library(),
        trio.lowlevel.in_trio_task(),
        trio.lowlevel.currently_ki_protected(),
        task.parent_nursery.parent_task is trio.lowlevel.current_root_task(),
        trio.lowlevel.current_statistics().seconds_to_next_deadline,
    )


@compared
async def statistics_count_the_tasks_that_wait_on_sockets():
    near, far = trio.socket.socketpair()
    with near, far:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(near.recv, 1)
            await trio.testing.wait_all_tasks_blocked()
            statistics = trio.lowlevel.current_statistics().io_statistics
            await far.send(b"x")
    return statistics.tasks_waiting_read, statistics.tasks_waiting_write


@compared
async def a_deadline_expires_outside_any_task():
    seen = []

    def abort(_):
        seen.append(trio.lowlevel.in_trio_task())
        return trio.lowlevel.Abort.SUCCEEDED

    async with trio.open_nursery() as nursery:
        nursery.start_soon(trio.lowlevel.wait_task_rescheduled, abort)
        await trio.testing.wait_all_tasks_blocked()
        nursery.cancel_scope.deadline = trio.current_time()
    return seen


@compared
async def anyio_on_trio():
    send, receive = anyio.create_memory_object_stream(math.inf)
    lock = anyio.Lock()

    async def produce(number, task_status):
        task_status.started()
        async with lock:
            await anyio.sleep(1)
            await send.send(await anyio.to_thread.run_sync(abs, -number))

    with send, receive:
        async with anyio.create_task_group() as group:
            for number in range(3):
                await group.start(produce, number)
            await anyio.wait_all_tasks_blocked()
            assert anyio.get_current_task() in anyio.get_running_tasks()
        return sorted([await receive.receive() for _ in range(3)]), anyio.current_time()


def under_trio(program):
    clock = trio.testing.MockClock(autojump_threshold=0)
    clock.jump(ORIGIN)
    return trio.run(program, clock=clock)


@pytest.mark.filterwarnings("ignore:Async generator:ResourceWarning")
@pytest.mark.parametrize("program", PROGRAMS)
def test_every_schedule_gives_trios_answer(program):
    expected = under_trio(program)
    result = hocket.explore(program, runs=20, seed=1, out=None)
    assert result.verdict == "passed", result.report()
    assert result.outcomes == {repr(expected): result.runs}


def test_files_are_read_and_written(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    async def program():
        path = trio.Path(tempfile.mkdtemp(), "note")
        await path.write_text("one\n")
        async with await trio.open_file(path, "a") as file:
            await file.write("two\n")
        async with await path.open() as file:
            return [line async for line in file]

    result = hocket.explore(program, runs=5, seed=1, out=None)
    assert result.outcomes == {repr(under_trio(program)): 5}


def test_an_error_in_a_dropped_generator_is_logged_not_raised(capsys, monkeypatch):
    (handler := logging.StreamHandler()).setFormatter(logging.Formatter("%(name)s %(levelname)s"))
    monkeypatch.setattr(logging.root, "handlers", [handler])

    async def broken():
        try:
            yield
        finally:
            raise OSError

    async def program():
        await anext(broken())

    with pytest.warns(ResourceWarning, match="broken"):
        assert hocket.explore(program, runs=1, out=None).verdict == "passed"
    assert "trio.async_generator_errors ERROR" in capsys.readouterr().err


@pytest.mark.parametrize("through", ["system task", "run_sync_soon"])
def test_a_crash_outside_the_main_task_fails_the_run(through):
    async def crash():
        raise OSError("boom")

    async def program():
        if through == "system task":
            trio.lowlevel.spawn_system_task(crash)
        else:
            trio.lowlevel.current_trio_token().run_sync_soon(crash().send, None)
        await trio.sleep(1)

    with pytest.raises(trio.TrioInternalError):
        under_trio(program)
    assert hocket.explore(program, out=None).failure.message == "OSError: boom"


def test_the_trio_strategy_gives_just_the_orders_that_trio_does(monkeypatch):
    monkeypatch.setattr(trio._core._run, "_ALLOW_DETERMINISTIC_SCHEDULING", False)
    monkeypatch.setattr(trio._core._run, "_r", random.Random(1))

    async def program():
        log = []

        async def child(name):
            for _ in range(2):
                log.append(name)
                await checkpoint()

        async with trio.open_nursery() as nursery:
            for name in "abc":
                nursery.start_soon(child, name)
        return "".join(log)

    result = hocket.explore(program, strategy="trio", runs=100, seed=1, out=None)
    assert set(result.outcomes) == {repr(trio.run(program)) for _ in range(100)}
