"""Ordinary asyncio programs, and their verdicts."""

import asyncio
import contextlib
import contextvars
import signal
import socket
import ssl
import sys
import threading
import time
from functools import partial

import anyio
import pytest
import trio
import trustme

import hocket

explore = partial(hocket.explore, seed=1, out=None, shrink=False)
prove = partial(hocket.prove, seed=1, out=None, shrink=False)


async def callbacks_and_tasks_keep_their_order():
    loop, seen = asyncio.get_running_loop(), []

    async def note(name):
        seen.append(name)

    loop.call_soon(seen.append, "a")
    task = asyncio.create_task(note("b"))
    loop.call_soon(seen.append, "c")
    loop.call_later(0, seen.append, "d")
    await task
    assert seen == [*"abcd"]
    return task.get_name()


async def equal_sleeps_end_in_order():
    seen = []

    async def nap(number):
        await asyncio.sleep(1)
        seen.append(number)

    await asyncio.gather(*map(nap, range(4)))
    assert seen == [0, 1, 2, 3]


async def the_clocks_agree():
    loop = asyncio.get_running_loop()
    began, event = time.monotonic(), asyncio.Event()
    handle = loop.call_at(began + 0.3, event.set)
    await event.wait()
    assert began + 0.3 == handle.when() <= loop.time() < time.monotonic() + 1e-3


async def a_unix_socket_is_ready_at_once():
    near, far = socket.socketpair()
    with near, far:
        seen = []
        asyncio.get_running_loop().add_reader(far, lambda: seen.append(far.recv(1)))
        near.send(b"x")
        for _ in range(2):
            await asyncio.sleep(0)
        assert seen == [b"x"]
        asyncio.get_running_loop().remove_reader(far)


async def what_is_left_is_cancelled():
    async def generator():
        try:
            yield
        finally:
            await asyncio.sleep(0)
            seen.append("closed")

    async def forever():
        try:
            await asyncio.Event().wait()
        finally:
            seen.append("cancelled")

    seen, kept = [], generator()
    await anext(kept)
    task = asyncio.create_task(forever())
    task.add_done_callback(asyncio.Task.result)
    await asyncio.sleep(0)
    return seen, kept.__name__


async def a_handler_of_its_own_takes_the_error():
    loop, seen = asyncio.get_running_loop(), []
    loop.set_exception_handler(lambda _, context: seen.append(type(context["exception"])))
    loop.call_soon(int, "x")
    await asyncio.sleep(0)
    assert seen == [ValueError]


async def a_job_has_the_context():
    variable = contextvars.ContextVar("variable")
    variable.set(1)
    assert await asyncio.to_thread(variable.get) == 1


async def socket_calls():
    loop = asyncio.get_running_loop()
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.socket() as client:
        listener.setblocking(False)
        client.setblocking(False)
        await loop.sock_connect(client, listener.getsockname())
        with (await loop.sock_accept(listener))[0] as served:
            with open(__file__, "rb") as file:
                await loop.sock_sendfile(client, file, 3, 1, fallback=False)
            assert await loop.sock_recv(served, 1) == b"O"


async def an_eager_task_starts_at_once():
    seen = []

    async def note():
        seen.append(1)
        await asyncio.sleep(1)

    if sys.version_info >= (3, 12):
        asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
    task = asyncio.create_task(note())
    assert seen == [1] * (sys.version_info >= (3, 12))
    await task


@pytest.mark.parametrize(
    "program",
    [
        callbacks_and_tasks_keep_their_order,
        equal_sleeps_end_in_order,
        the_clocks_agree,
        a_unix_socket_is_ready_at_once,
        what_is_left_is_cancelled,
        a_handler_of_its_own_takes_the_error,
        a_job_has_the_context,
        socket_calls,
        an_eager_task_starts_at_once,
    ],
)
def test_what_asyncio_promises_is_proved(program, plain_runs):
    result = prove(program)
    assert result.verdict == "proved", result.report()
    assert "asyncio.run" in result.message


def test_the_loop_closes_as_under_asyncio_run():
    assert list(prove(what_is_left_is_cancelled).outcomes) == [
        repr(asyncio.run(what_is_left_is_cancelled()))
    ]


async def echo(host="127.0.0.1", server_tls=None, client_tls=None, size=3):
    async def serve(reader, writer):
        writer.write(await reader.readexactly(size))
        await writer.drain()
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0, ssl=server_tls) as server:
        port = server.sockets[0].getsockname()[1]
        reader, writer = await asyncio.open_connection(host, port, ssl=client_tls)
        writer.write(b"x" * size)
        assert await reader.readexactly(size) == b"x" * size
        writer.close()


async def echo_by_name_with_full_buffers():
    await echo("localhost", size=8_000_000)


async def datagrams():
    loop, received = asyncio.get_running_loop(), asyncio.Queue()

    class Receiver(asyncio.DatagramProtocol):
        def datagram_received(self, data, address):
            received.put_nowait(data)

    transport, _ = await loop.create_datagram_endpoint(Receiver, ("127.0.0.1", 0))
    transport.sendto(b"x", transport.get_extra_info("sockname"))
    assert await received.get() == b"x"
    transport.close()


async def anyio_on_asyncio():
    send, receive = anyio.create_memory_object_stream()
    with send, receive, anyio.fail_after(5):
        async with anyio.create_task_group() as group:
            group.start_soon(anyio.to_thread.run_sync, anyio.from_thread.run, send.send, 1)
            assert await receive.receive() == 1
    asyncio.get_running_loop()


async def a_thread_runs_a_coroutine():
    loop = asyncio.get_running_loop()
    call = partial(asyncio.run_coroutine_threadsafe, asyncio.sleep(1, 2), loop)
    assert await asyncio.to_thread(lambda: call().result()) == 2


@pytest.mark.parametrize(
    "program",
    [echo, echo_by_name_with_full_buffers, datagrams, anyio_on_asyncio, a_thread_runs_a_coroutine],
)
def test_correct_programs_pass(program):
    result = explore(program, runs=30)
    assert result.verdict == "passed", result.report()


def test_tls():
    authority, client = trustme.CA(), ssl.create_default_context()
    server = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(server)
    authority.configure_trust(client)
    result = explore(partial(echo, "127.0.0.1", server, client), runs=20)
    assert result.verdict == "passed", result.report()


async def fail():
    raise ValueError("lost")


async def forgets_a_task():
    asyncio.get_running_loop().create_task(fail())
    await asyncio.sleep(1)


async def keeps_a_failed_task_in_a_cycle():
    cycle = [asyncio.create_task(fail())]
    cycle.append(cycle)
    await asyncio.sleep(1)


async def forgets_a_future_in_a_cycle():
    cycle = [asyncio.Future()]
    cycle[0].set_exception(ValueError("lost"))
    cycle.append(cycle)


async def a_callback_raises():
    asyncio.get_running_loop().call_soon(int, "x")
    await asyncio.sleep(0)


async def a_callback_reads_a_cancelled_task():
    task = asyncio.create_task(asyncio.sleep(1))
    task.add_done_callback(lambda it: it.result())
    task.cancel()
    await asyncio.sleep(1)


async def fails_as_it_is_cancelled():
    async def linger():
        try:
            await asyncio.sleep(60)
        finally:
            await fail()

    task = asyncio.create_task(linger())
    await asyncio.sleep(0)
    return bool(task)


async def stops_the_loop():
    asyncio.get_running_loop().stop()
    await asyncio.sleep(1)


async def a_thread_sets_an_event_unsafely():
    event = asyncio.Event()
    threading.Timer(1, event.set).start()
    await event.wait()


async def sleeps_that_add_up_alike_end_in_any_order():
    seen = []

    async def naps(name, *seconds):
        for each in seconds:
            await asyncio.sleep(each)
        seen.append(name)

    await asyncio.gather(naps("a", 1, 1, 4), naps("b", 4, 2))
    assert seen == ["a", "b"]


async def a_timeout_strikes_in_mid_work():
    steps = 0
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(0.01):
            for _ in range(4):
                await asyncio.sleep(0)
                steps += 1
    assert steps in (0, 4)


async def shares_a_deadline():
    deadline, seen = asyncio.get_running_loop().time() + 1, []

    async def wait(number):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout_at(deadline + 0):
                await asyncio.Future()
        seen.append(number)

    await asyncio.gather(*map(wait, range(4)))
    assert seen == [0, 1, 2, 3]


async def sets_two_near_timers():
    loop, seen = asyncio.get_running_loop(), []
    loop.call_later(1.000_001, seen.append, "older")
    loop.call_later(1, seen.append, "sooner")
    await asyncio.sleep(2)
    assert seen == ["sooner", "older"]


async def spins():
    while True:
        await asyncio.sleep(0)


@pytest.mark.parametrize("search", [explore, prove])
@pytest.mark.parametrize(
    "program, message",
    [
        (forgets_a_task, "ValueError: lost (nobody retrieves it)"),
        (keeps_a_failed_task_in_a_cycle, "ValueError: lost (nobody retrieves it)"),
        (forgets_a_future_in_a_cycle, "ValueError: lost (nobody retrieves it)"),
        (a_callback_raises, "(in a callback)"),
        (a_callback_reads_a_cancelled_task, "CancelledError (in a callback)"),
        (fails_as_it_is_cancelled, "during asyncio.run() shutdown"),
        (stops_the_loop, "Event loop stopped before Future completed"),
        (a_thread_sets_an_event_unsafely, "every task is blocked"),
        (sleeps_that_add_up_alike_end_in_any_order, "AssertionError"),
        (a_timeout_strikes_in_mid_work, "AssertionError"),
        (shares_a_deadline, "AssertionError"),
        (sets_two_near_timers, "AssertionError"),
        (spins, "state"),
    ],
)
def test_faults_are_found(search, program, message):
    result = search(program, max_steps=2_000)
    assert result.verdict == "failed" and message in result.failure.message, result.report()


async def deposits(tasks=2):
    account = {"balance": 0}

    async def deposit(delay):
        for _ in range(delay):
            await asyncio.sleep(0)
        seen = account["balance"]
        await asyncio.sleep(0)
        account["balance"] = seen + 1

    await asyncio.gather(*(deposit(3 * number) for number in range(tasks)))
    assert account["balance"] == tasks


def test_lag_is_suggested_then_told_and_replayed(tmp_path):
    for search in explore, prove:
        assert "try --faults lag" in search(deposits).message
    result = explore(deposits, faults="lag", shrink=True, out=tmp_path)
    assert "deposit comes back late from sleep(0)" in result.report()
    assert "reads account['balance'] = 0" in result.report()
    assert hocket.replay(result.failure.trace, deposits).failure.message == result.failure.message


def test_states_merge():
    async def count():
        lock, total = asyncio.Lock(), [0]

        async def add():
            for _ in range(3):
                await asyncio.sleep(0)
            async with lock:
                total[0] += 1

        async with asyncio.TaskGroup() as group:
            for _ in range(3):
                group.create_task(add())
        return total

    result = prove(count, faults="lag", seconds=60)
    assert result.verdict == "proved" and result.states and "not merged" not in result.message


async def crosses_two_locks():
    left, right = asyncio.Lock(), asyncio.Lock()

    async def forwards():
        async with left:
            await asyncio.sleep(0)
            async with right:
                pass

    async def backwards():
        async with right, left:
            pass

    await asyncio.gather(forwards(), backwards())


def test_a_deadlock_says_who_waits_for_what():
    report = explore(crosses_two_locks).report()
    assert "forwards waits for lock `right`, held by backwards" in report
    assert "main waits for its child tasks (forwards, backwards)" in report
    assert "cycle: " in report


async def starts_a_process():
    await asyncio.create_subprocess_exec("true")


async def waits_for_a_signal():
    event = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, event.set)
    await event.wait()


async def reads_its_input():
    asyncio.get_running_loop().add_reader(0, print)


async def uses_both():
    await asyncio.sleep(0)
    await trio.sleep(0)


@pytest.mark.parametrize(
    "program, named",
    [
        (starts_a_process, "subprocess"),
        (waits_for_a_signal, "real signal"),
        (reads_its_input, "real I/O"),
        (uses_both, "cannot use both"),
    ],
)
def test_what_is_out_of_control_is_refused_by_name(program, named):
    result = explore(program)
    assert result.verdict == "refused" and named in result.message, result.report()


def test_uvloop_is_refused(monkeypatch):
    policy = type("Policy", (), {"__module__": "uvloop"})()
    monkeypatch.setattr(asyncio.events, "_event_loop_policy", policy)
    assert "uvloop" in explore(deposits).message


async def names_its_loop():
    await anyio.sleep(0)
    return type(anyio.Lock()).__module__.rpartition("_")[2]


async def needs_asyncio_later():
    await anyio.sleep(0)
    await asyncio.sleep(1)


def test_the_loop_is_guessed_or_named():
    assert list(explore(names_its_loop).outcomes) == ["'trio'"]
    assert list(explore(names_its_loop, loop="asyncio").outcomes) == ["'asyncio'"]
    assert explore(needs_asyncio_later).verdict == "passed"
    assert "--loop asyncio" in explore(needs_asyncio_later, loop="trio").message
    assert "no loop 'curio'" in explore(deposits, loop="curio").message


def test_a_search_can_begin_inside_a_running_loop():
    async def as_in_a_notebook():
        return explore(deposits).verdict

    assert asyncio.run(as_in_a_notebook()) == "passed"


async def transfers():
    accounts = [1, 0]
    with hocket.cancellable():
        accounts[0] -= 1
        await asyncio.sleep(0)
        accounts[1] += 1
    await asyncio.sleep(0)
    assert sum(accounts) == 1 and not asyncio.current_task().cancelling()


def test_cancellable():
    asyncio.run(transfers())
    assert prove(transfers).verdict == "proved"
    assert prove(transfers, faults="cancel").failure.name == "AssertionError"


async def counts_on_a_host(durable=True, faults=("bounce",)):
    cleaned = []

    async def server(task_status):
        counts = hocket.current_host().durable if durable else {}

        async def serve(reader, writer):
            counts["calls"] = counts.get("calls", 0) + 1
            writer.write(b"%d\n" % counts["calls"])
            writer.close()

        async def tick():
            while True:
                await asyncio.sleep(7)
                assert boot == hocket.current_host().boots, "a dead host's task has run"

        boot, ticker = hocket.current_host().boots, asyncio.create_task(tick())
        listening = await asyncio.start_server(serve, port=80)
        task_status.started()
        try:
            await listening.serve_forever()
        finally:
            cleaned.append(ticker.cancel())

    async def call():
        while True:
            with contextlib.suppress(OSError):
                reader, writer = await asyncio.open_connection("server", 80)
                with contextlib.closing(writer):
                    if line := await reader.readline():
                        return int(line)
            await asyncio.sleep(10)

    async with hocket.open_network(faults=faults, budget=1) as network:
        await network.start("server", server)
        first, second = await call(), await call()
        assert not cleaned
        network.cancel_scope.cancel()
    assert first < second, "the count went back"


def test_hosts_crash_and_lose_their_memory():
    assert (result := explore(counts_on_a_host, runs=150)).verdict == "passed", result.report()
    forgetful = explore(partial(counts_on_a_host, durable=False), runs=300, shrink=True)
    assert "the count went back" in forgetful.failure.message
    assert "the host server crashes" in forgetful.report()


def test_history():
    async def register():
        value = [0]
        history = hocket.History(0, lambda state, _: (state + 1, state))

        async def increment():
            seen = value[0]
            await asyncio.sleep(0)
            value[0] = seen + 1
            return seen

        await asyncio.gather(*(history.record("increment", increment) for _ in range(2)))
        history.check()

    assert explore(register).failure.name == "linearizable"


def test_a_sweep_takes_a_loop():
    (row,) = hocket.sweep(f"{__file__}:names_its_loop", loop="asyncio", runs=2)
    assert row["verdict"] == "passed" and "--loop=asyncio" in row["command"]
