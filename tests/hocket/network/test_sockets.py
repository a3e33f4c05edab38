"""Programs that open sockets run unchanged, and reach nothing real."""

import errno
import os
import socket
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import anyio
import pytest
import trio
import trio.testing

import hocket
from tests.outside import outside
from tools.benchmarks.programs import network

pytestmark = pytest.mark.filterwarnings("error")

explore = partial(hocket.explore, seed=1, runs=100, out=None)


def outcomes(program, **options):
    result = explore(program, **options)
    assert result.verdict == "passed", result.report()
    return {eval(outcome) for outcome in result.outcomes}


async def tcp_pair():
    with trio.socket.socket() as listener:
        await listener.bind(("127.0.0.1", 0))
        listener.listen()
        client = trio.socket.socket()
        await client.connect(listener.getsockname())
        return client, (await listener.accept())[0]


async def udp_socket():
    sock = trio.socket.socket(type=socket.SOCK_DGRAM)
    await sock.bind(("127.0.0.1", 0))
    return sock


@pytest.mark.parametrize(
    ("program", "faults", "ending"),
    [
        (network.echo, "", None),
        (network.ping, "", None),
        (network.ping, "network=0", None),
        (network.ping, "network", "deadlock"),
        (network.unframed, "", "exception"),
        (network.both_send_first, "", "deadlock"),
    ],
)
def test_the_sample_programs(program, faults, ending, tmp_path):
    result = explore(program, faults=faults, out=tmp_path)
    assert (result.failure and result.failure.kind) == ending, result.report()
    if ending:
        assert hocket.replay(result.failure.trace, program).verdict == "failed"


def test_tcp_splits_and_joins_writes_in_every_way():
    async def program():
        near, far = await tcp_pair()
        with near, far:
            await near.send(b"ab")
            await near.send(b"cd")
            near.shutdown(socket.SHUT_WR)
            return b"|".join([piece async for piece in trio.SocketStream(far)])

    assert len(outcomes(program, runs=300)) == 8


def test_a_split_shrinks_to_the_one_that_matters():
    async def program():
        near, far = await tcp_pair()
        with near, far:
            for message in b"harmless", b"also harmless", b"one\r\ntwo":
                await near.send(message)
                while message:
                    piece = await far.recv(100)
                    assert not piece.endswith(b"\r")
                    message = message[len(piece) :]

    for seed in range(1, 6):
        result = explore(program, runs=1_000, seed=seed)
        assert result.failure.details.story.faults == 1, result.report()
        assert r"TCP splits b'one\r\ntwo' after 4 bytes" in result.report()


def test_a_unix_socket_splits_nothing():
    async def program():
        near, far = trio.socket.socketpair()
        with near, far:
            await near.send(b"whole")
            return await far.recv(100)

    assert outcomes(program) == {b"whole"}


def test_a_large_transfer_takes_few_steps_and_arrives_intact():
    data = bytes(range(251)) * 20_000

    async def program():
        near, far = map(trio.SocketStream, await tcp_pair())
        async with near, far, trio.open_nursery() as nursery:
            nursery.start_soon(near.send_all, data)
            received = bytearray()
            while len(received) < len(data):
                received += await far.receive_some()
        return received == data

    assert outcomes(program, runs=20, max_steps=2_000) == {True}


def test_datagrams_keep_their_order_only_from_one_sender():
    async def program():
        with await udp_socket() as a, await udp_socket() as b, await udp_socket() as server:
            for sender, message in (a, b"1"), (a, b"2"), (b, b"x"):
                await sender.sendto(message, server.getsockname())
            return b"".join([await server.recv(9) for _ in range(3)])

    assert outcomes(program, runs=300) == {b"12x", b"1x2", b"x12"}


@pytest.mark.parametrize(("pause", "expected"), [(0.1, {True, False}), (0.2, {True})])
def test_a_healthy_network_can_be_slower_than_a_short_timer_only(pause, expected):
    async def program():
        near, far = await tcp_pair()
        with near, far:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(near.send, b"x")
                await trio.sleep(pause)
                return far.is_readable()

    assert outcomes(program) == expected


async def two_datagrams():
    with await udp_socket() as sender, await udp_socket() as receiver:
        for message in b"1", b"2":
            await sender.sendto(message, receiver.getsockname())
        received = b""
        with trio.move_on_after(1):
            while True:
                received += await receiver.recv(9)
        return received


def test_one_fault_loses_duplicates_reorders_or_delays_a_datagram():
    expected = {b"12", b"1", b"2", b"21", b"112", b"121", b"122", b"212"}
    assert outcomes(two_datagrams, runs=1_000, faults="network=1") == expected
    assert b"" in outcomes(two_datagrams, runs=1_000, faults="network=2")


def test_a_fault_resets_or_delays_a_connection():
    async def program():
        try:
            near, far = await tcp_pair()
            with near, far, trio.fail_after(1):
                await near.send(b"x")
                return await far.recv(9)
        except (OSError, trio.TooSlowError) as error:
            return type(error).__name__

    errors = {"ConnectionRefusedError", "ConnectionResetError", "TooSlowError"}
    with pytest.warns(ResourceWarning):
        assert outcomes(program, runs=300, faults="network=1") == {b"x", *errors}


@pytest.mark.parametrize("faults", ["network=x", "network=1001", "timers=1", "network=1,network=2"])
def test_a_bad_budget_is_refused(faults):
    assert "budget" in explore(network.ping, faults=faults).message


def test_a_full_backlog_keeps_a_client_waiting():
    async def program():
        with trio.socket.socket() as listener, trio.socket.socket() as first:
            await listener.bind(("127.0.0.1", 0))
            listener.listen(0)
            await first.connect(listener.getsockname())
            began = trio.current_time()
            with trio.socket.socket() as second, pytest.raises(TimeoutError):
                await second.connect(listener.getsockname())
            return round(trio.current_time() - began)

    assert outcomes(program, runs=3) == {127}


def test_a_step_can_close_a_socket_and_cancel_its_reader_as_in_trio():
    async def program():
        near, far = trio.socket.socketpair()
        with far:
            async with trio.open_nursery() as nursery:

                async def read():
                    await far.recv(1)
                    raise AssertionError("Trio had not polled yet")

                nursery.start_soon(read)
                await trio.testing.wait_all_tasks_blocked()
                near.close()
                nursery.cancel_scope.cancel()

    assert outcomes(program) == {trio.run(program)}


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "::1"])
def test_anyio_serves_and_connects(host):
    async def program():
        async def shout(stream):
            async with stream:
                await stream.send((await stream.receive(1)).upper())

        listener = await anyio.create_tcp_listener(local_host=host)
        async with listener, anyio.create_task_group() as group:
            group.start_soon(listener.serve, shout)
            port = listener.extra(anyio.abc.SocketAttribute.local_port)
            async with await anyio.connect_tcp(host, port) as stream:
                await stream.send(b"a")
                reply = await stream.receive()
            group.cancel_scope.cancel()
        return reply

    assert outcomes(program, runs=30) == {b"A"}


def test_a_unix_socket_has_a_file_for_one_run_and_carries_descriptors(tmp_path):
    (note := tmp_path / "note").write_text("carried")

    async def program():
        path = Path(tempfile.gettempdir(), "socket")
        assert not path.exists()
        async with await anyio.create_unix_listener(path, mode=0o600) as listener:
            assert path.is_socket() and path.stat().st_mode & 0o777 == 0o600
            async with await anyio.connect_unix(path) as near, await listener.accept() as far:
                with note.open() as file:
                    await near.send_fds(b"x", [file])
                _, (descriptor,) = await far.receive_fds(1, 1)
                with open(descriptor) as file:
                    return file.read()

    assert outcomes(program, runs=5) == {"carried"}


def test_a_real_server_is_never_reached():
    with (
        socket.create_server(("127.0.0.1", 0)) as real,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
    ):
        udp.bind(("127.0.0.1", 0))
        tcp_address, udp_address = real.getsockname(), udp.getsockname()

        async def program():
            with socket.socket(type=socket.SOCK_DGRAM) as sender:
                sender.sendto(b"x", udp_address)
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection(tcp_address)
            with trio.socket.socket() as sock, pytest.raises(ConnectionRefusedError):
                await sock.connect(tcp_address)

        assert outcomes(program, runs=3) == {None}
        for sock, attempt in (real, real.accept), (udp, partial(udp.recv, 1)):
            sock.setblocking(False)
            with pytest.raises(BlockingIOError):
                attempt()


def test_a_real_socket_from_outside_the_run_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as real, socket.socket() as client:

        async def wraps():
            trio.socket.from_stdlib_socket(real)

        async def connects():
            client.connect(real.getsockname())

        for program in wraps, connects:
            assert "opened outside the run" in explore(program).message


def test_names_under_localhost_are_known():
    async def program():
        found = await trio.socket.getaddrinfo("app.localhost", 0, type=socket.SOCK_STREAM)
        name, _ = await trio.socket.getnameinfo(found[0][4], socket.NI_NUMERICSERV)
        return name, *(entry[4][0] for entry in found), socket.gethostbyname("localhost")

    assert outcomes(program, runs=2) == {("localhost", "127.0.0.1", "::1", "127.0.0.1")}


@pytest.mark.parametrize(
    ("use", "named"),
    [
        (lambda _: socket.socket(type=socket.SOCK_RAW), "not simulated"),
        (lambda sock: sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 9), "socket option"),
        (lambda sock: sock.send(b"!", socket.MSG_OOB), "flags"),
        (lambda sock: os.write(sock.fileno(), b"x"), "write()"),
    ],
)
def test_what_is_not_simulated_is_refused_by_name(use, named):
    async def program():
        near, far = socket.socketpair()
        with near, far, suppress(Exception):
            use(near)

    result = explore(program)
    assert (result.verdict, named in result.message) == ("refused", True)


def test_a_socket_is_closed_once_its_run_is_over(monkeypatch):
    monkeypatch.setattr("hocket._execute.confining.CAN_FORK", False)
    kept = []
    keep = outside(kept.append)

    async def program():
        keep(socket.socket())

    explore(program, runs=1)
    with pytest.raises(OSError) as raised:
        kept[0].recv(1)
    assert raised.value.errno == errno.EBADF
