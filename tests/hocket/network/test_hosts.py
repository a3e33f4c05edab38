"""Hosts, what can be done to them, and a program's own faults."""

import errno
import socket
import time
from contextlib import asynccontextmanager
from functools import partial

import pytest
import trio

import hocket

PORT = 4000

explore = partial(hocket.explore, seed=1, runs=60, out=None)


def outcomes(program, **options):
    result = explore(program, **options)
    assert result.verdict == "passed", result.report()
    return {eval(outcome) for outcome in result.outcomes}


async def count_calls(task_status=trio.TASK_STATUS_IGNORED):
    """Answers each byte with how many it has had since it booted, and in all."""
    host, since_boot = hocket.current_host(), 0

    async def serve(stream):
        nonlocal since_boot
        while await stream.receive_some(1):
            since_boot += 1
            host.durable["calls"] = host.durable.get("calls", 0) + 1
            await stream.send_all(bytes([10 * since_boot + host.durable["calls"]]))

    await trio.serve_tcp(serve, PORT, host=host.address, task_status=task_status)


async def call(stream):
    await stream.send_all(b"?")
    return (await stream.receive_some(1))[0]


async def collect(received, task_status):
    with trio.socket.socket(type=socket.SOCK_DGRAM) as sock:
        await sock.bind((hocket.current_host().address, PORT))
        task_status.started()
        while True:
            received.append(await sock.recv(9))


@asynccontextmanager
async def serving(server, *args, **options):
    async with hocket.open_network(**options) as network:
        await network.start("server", server, *args)
        yield network
        network.cancel_scope.cancel()


def test_each_host_has_a_name_an_address_and_a_loopback_of_its_own():
    async def listen():
        with trio.socket.socket() as sock:
            await sock.bind(("127.0.0.1", PORT))
            await trio.sleep(1)
        return socket.gethostbyname(hocket.current_host().name)

    async def program():
        async with hocket.open_network() as network:
            hosts = [network.start_soon(name, listen) for name in "ab"]
        assert [host.result for host in hosts] == [host.address for host in hosts]
        return tuple(host.address for host in hosts)

    assert outcomes(program) == {("127.77.0.2", "127.77.0.3")}


def test_a_bounce_keeps_only_what_is_durable():
    async def program():
        async with serving(count_calls) as network:
            async with await trio.open_tcp_stream("server", PORT) as stream:
                before = await call(stream), await call(stream)
                network.bounce("server")
                assert await stream.receive_some() == b""
            await trio.sleep(1)
            async with await trio.open_tcp_stream("server", PORT) as stream:
                return *before, await call(stream), network["server"].boots

    assert outcomes(program) == {(11, 22, 13, 2)}


def test_a_crash_runs_no_clean_up_and_frees_what_its_tasks_waited_on():
    async def program():
        log, lock = [], trio.Lock()

        @asynccontextmanager
        async def tidy(name):
            try:
                yield
            finally:
                log.append(name)

        async def wait_for_the_lock():
            async with tidy("child"), lock:
                log.append("took the lock")

        async def host():
            async with tidy("root"), trio.open_nursery() as nursery:
                nursery.start_soon(wait_for_the_lock)
                outer.start_soon(wait_for_the_lock)
                with trio.move_on_after(2):
                    await trio.sleep_forever()
                log.append("timed out")

        async with trio.open_nursery() as outer, hocket.open_network() as network, lock:
            network.start_soon("a", host)
            await trio.sleep(1)
            network.crash("a")
        await trio.sleep(10)
        return tuple(log), lock.locked(), network["a"].running

    assert outcomes(program) == {((), False, False)}


def test_a_crash_before_the_first_step_is_one_too():
    async def program():
        async with hocket.open_network() as network:
            host = network.start_soon("a", trio.sleep_forever)
            network.crash("a")
        return host.boots

    assert outcomes(program, runs=2) == {0}


@pytest.mark.parametrize(
    ("block", "mend", "expected"),
    [("partition", "repair", (b"after",)), ("hold", "release", (b"during", b"after"))],
)
def test_a_partition_loses_datagrams_and_a_hold_keeps_them(block, mend, expected):
    async def program():
        received = []
        async with serving(collect, received) as network:
            with trio.socket.socket(type=socket.SOCK_DGRAM) as sock:
                getattr(network, block)("main", "server")
                await sock.sendto(b"during", ("server", PORT))
                await trio.sleep(1)
                assert not received
                getattr(network, mend)()
                await sock.sendto(b"after", ("server", PORT))
                await trio.sleep(1)
        return tuple(received)

    assert outcomes(program) == {expected}


def test_tcp_outlasts_a_short_partition_and_not_a_long_one():
    async def program():
        async with serving(count_calls) as network:
            async with await trio.open_tcp_stream("server", PORT) as stream:
                network.partition("server")
                with trio.move_on_after(60) as waiting:
                    await call(stream)
                network.repair("server", "main")
                assert waiting.cancelled_caught and await stream.receive_some() == bytes([11])
                network.partition("server")
                with pytest.raises(trio.BrokenResourceError) as raised:
                    await call(stream)
            with trio.socket.socket() as sock, pytest.raises(TimeoutError):
                await sock.connect(("server", PORT))
        return raised.value.__cause__.errno

    assert outcomes(program) == {errno.ETIMEDOUT}


@pytest.mark.parametrize(
    ("kind", "named"),
    [
        ("partition", "a partition cuts"),
        ("hold", "the network holds all between main and server"),
        ("crash", "the host server crashes,"),
        ("bounce", "the host server crashes and restarts"),
    ],
)
def test_the_explorer_strikes_and_the_report_names_the_fault(kind, named, tmp_path):
    async def program():
        received = []
        async with serving(collect, received, faults=kind):
            with trio.socket.socket(type=socket.SOCK_DGRAM) as sock:
                for message in b"1", b"2":
                    await sock.sendto(message, ("server", PORT))
                await trio.sleep(0.1)
        assert len(received) == 2

    result = explore(program, out=tmp_path)
    assert f"The fault that mattered: {named}" in " ".join(result.report().split())
    assert hocket.replay(result.failure.trace, program).verdict == "failed"


@pytest.mark.parametrize("calm", ["stop_faults", "marker"])
def test_no_fault_strikes_once_they_are_stopped_or_outside_the_marker(calm):
    async def program():
        async with serving(count_calls, faults=["reset", "delay"]) as network:
            if calm == "stop_faults":
                network.stop_faults()
            async with await trio.open_tcp_stream("server", PORT) as stream:
                with trio.fail_after(0.2):
                    await call(stream)
            if calm == "marker":
                with hocket.explored():
                    await trio.sleep(0)

    assert outcomes(program) == {None}


async def crash_itself(network):
    network.crash("a")


@pytest.mark.parametrize(
    ("misuse", "named"),
    [
        (lambda network: network.start_soon("No Name", trio.sleep, 0), "DNS name"),
        (lambda network: network.start_soon("main", trio.sleep, 0), "already a host named main"),
        (lambda network: network.partition("nobody"), "no host 'nobody'"),
        (lambda network: network.crash("main"), "the test itself"),
        (lambda network: network.start_soon("a", crash_itself, network), "crashes itself"),
    ],
)
def test_misuse_is_refused(misuse, named):
    async def program():
        async with hocket.open_network() as network:
            misuse(network)

    assert named in explore(program).message


@pytest.mark.parametrize(
    ("options", "named"),
    [({"faults": ["los"]}, "'loss'"), ({"budget": -1}, "budget"), ({"splits": "1"}, "splits")],
)
def test_a_bad_option_is_refused(options, named):
    async def program():
        async with hocket.open_network(**options):
            pass

    assert named in explore(program).message
    with pytest.raises(RuntimeError, match="only under Hocket"):
        trio.run(program)


def strikes(budget, opportunities, **options):
    async def program():
        faults = hocket.Faults(budget, **options)
        return tuple(moment for moment in range(opportunities) if faults.strike(["full"], "here"))

    return program


def test_own_faults_are_spread_over_the_whole_run():
    moments = [moment for found in outcomes(strikes(1, 1_000), runs=200) for moment in found]
    tenths = {moment // 100 for moment in moments}
    assert tenths == set(range(10))
    assert trio.run(strikes(1, 1_000)) == ()


def test_a_proof_tries_each_moment_within_the_budget_and_the_horizon():
    def proved(program):
        result = hocket.prove(program, out=None)
        assert result.verdict == "proved"
        return set(map(eval, result.outcomes))

    assert proved(strikes(2, 3)) == {(), (0,), (1,), (2,), (0, 1), (0, 2), (1, 2)}
    assert proved(strikes(2, 9, horizon=1)) == {(), (0,), (0, 1)}


def test_a_report_names_a_program_s_own_fault():
    async def program():
        assert 77 not in await strikes(3, 100)()

    result = explore(program, runs=1_000)
    assert "The fault that mattered: full strikes here, at step 1." in result.report()


def test_a_host_knows_its_own_name():
    async def own_name():
        return socket.gethostname(), socket.gethostbyname(socket.gethostname())

    async def program():
        async with hocket.open_network() as network:
            host = network.start_soon("alpha", own_name)
        assert host.result == ("alpha", host.address)
        return socket.gethostname()

    assert outcomes(program) == {socket.gethostname()}


def test_a_crash_frees_the_threads_of_the_default_limiter():
    async def program():
        limiter = trio.to_thread.current_default_thread_limiter()
        limiter.total_tokens = 1

        async def two_jobs():
            async with trio.open_nursery() as nursery:
                for _ in range(2):
                    nursery.start_soon(trio.to_thread.run_sync, time.sleep, 5)

        async with hocket.open_network() as network:
            network.start_soon("alpha", two_jobs)
            await trio.sleep(1)
            network.crash("alpha")
            return await trio.to_thread.run_sync(int), limiter.borrowed_tokens

    assert outcomes(program) == {(0, 0)}


@pytest.mark.parametrize("seed", range(5))
def test_sampling_reaches_every_moment_within_a_horizon(seed):
    async def mostly_short():
        hocket.choose(range(10**6))  # Too many schedules to run them all.
        return await strikes(1, hocket.choose((1, 1, 1, 6)), horizon=6)()

    assert len(hocket.explore(mostly_short, runs=400, seed=seed, out=None).outcomes) == 1 + 6
