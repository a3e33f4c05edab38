"""The reduced search over sockets misses no outcome, and wastes no runs on separate connections."""

import os
import socket
from contextlib import ExitStack
from functools import partial
from random import Random

import pytest
import trio

import hocket
from hocket._loops import event_loop

prove = partial(hocket.prove, isolated=True, seed=1, out=None)

PORT = 4000
LOCAL = ("127.0.0.1", PORT)


async def tcp_pair(listener_port=0):
    with trio.socket.socket() as listener:
        await listener.bind(("127.0.0.1", listener_port))
        listener.listen()
        client = trio.socket.socket()
        await client.connect(listener.getsockname())
        return client, (await listener.accept())[0]


async def unix_pair():
    return trio.socket.socketpair()


@pytest.mark.parametrize("pair", [tcp_pair, unix_pair])
def test_independent_connections_take_one_run(pair):
    async def program():
        async def answer(stream):
            async with stream:
                async for request in stream:
                    await stream.send_all(request)

        async def talk():
            near, far = map(trio.SocketStream, await pair())
            nursery.start_soon(answer, far)
            async with near:
                for request in b"a", b"b":
                    await near.send_all(request)
                    assert await near.receive_some() == request

        async with trio.open_nursery() as nursery:
            for _ in range(5):
                nursery.start_soon(talk)

    result = prove(program)
    assert (result.verdict, result.runs) == ("proved", 1), result.report()


def sends_a_word(splits):
    async def program():
        async with hocket.open_network(splits=splits):
            near, far = await tcp_pair()
            with far:
                with near:
                    await near.send(b"word")
                return [piece async for piece in trio.SocketStream(far)]

    return program


def test_a_proof_says_that_it_only_samples_a_third_split():
    result = prove(sends_a_word(None))
    assert (result.verdict, len(result.outcomes)) == ("proved", 7)
    assert any(text.startswith("TCP splits") for text in result.assumes)


@pytest.mark.parametrize(("splits", "ways"), [(0, 1), (1, 4), (3, 8)])
def test_a_program_can_set_how_many_splits_are_covered(splits, ways):
    result = prove(sends_a_word(splits))
    assert (result.verdict, len(result.outcomes)) == ("proved", ways)
    assert not any(text.startswith("TCP splits") for text in result.assumes)


class Script:
    """Some tasks, each of which makes a few calls and keeps a log of its own."""

    def __init__(self, seed):
        rng = Random(seed)
        self.sort = rng.choice(["tcp", "tcp", "unix", "udp", "listener", "hosts", "hosts udp"])
        calls = ["send"] * 4 + ["recv"] * 4 + ["close", "cancel", "end", "poll", "peek", "name"]
        calls += ["send two", "bind"] if self.sort == "tcp" else []
        if self.sort == "listener":
            calls = ["connect"] * 3 + ["accept"] * 3 + ["close", "cancel", "poll", "bind"]
        self.tasks = [
            [(rng.choice(calls), rng.randrange(3)) for _ in range(rng.randint(1, 3))]
            for _ in range(rng.randint(2, 3))
        ]
        self.sides = [0, 1, rng.randrange(2)]
        kinds = ["loss", "duplication", "reordering", "delay", "reset"]
        kinds += ["bounce", "crash", "crash", "hold", "partition"] * self.sort.startswith("hosts")
        self.faults = [rng.choice(kinds)] if rng.random() < 0.5 else []
        self.budget = rng.choice([1, 1, 2]) if self.faults != ["partition"] else 1


class _Performance:
    def __init__(self, script):
        self.script, self.logs = script, [[] for _ in script.tasks]
        self.scopes = [trio.CancelScope() for _ in range(3)]
        self.sockets, self.opened = [None, None], ExitStack()

    def open(self, kind=socket.SOCK_STREAM):
        sock = trio.socket.socket(type=kind)
        self.opened.callback(_close, sock)
        return sock

    async def play(self):
        script, go = self.script, trio.Event()
        with self.opened:
            async with hocket.open_network(faults=script.faults, budget=script.budget) as network:
                with hocket.explored():
                    pass_time = partial(trio.sleep, 2_000)
                    if script.sort.startswith("hosts"):
                        for side in 0, 1:
                            await network.start(f"h{side}", self.host, side, go)
                        go.set()
                        await pass_time()
                    else:
                        await self.set_up()
                        async with trio.open_nursery() as nursery:
                            for task in range(len(script.tasks)):
                                nursery.start_soon(self.perform, task)
                            await pass_time()
                            nursery.cancel_scope.cancel()
                    network.cancel_scope.cancel()
        return self.logs

    async def set_up(self):
        sort = self.script.sort
        if sort == "udp":
            self.sockets = [self.open(socket.SOCK_DGRAM) for _ in range(2)]
            for sock in self.sockets:
                await sock.bind(("127.0.0.1", 0))
            for sock, other in zip(self.sockets, self.sockets[::-1], strict=True):
                await sock.connect(other.getsockname())
        elif sort == "listener":
            self.sockets = [self.open()] * 2
            await self.sockets[0].bind(LOCAL)
            self.sockets[0].listen(1)
        else:
            try:
                self.sockets = await (tcp_pair(PORT) if sort == "tcp" else unix_pair())
            except OSError:
                self.sockets = [self.open()] * 2
            for sock in self.sockets:
                self.opened.callback(_close, sock)

    async def host(self, side, go, task_status):
        if hocket.current_host().boots > 1:
            self.logs[side].append("rebooted")
            return
        udp = self.script.sort.endswith("udp")
        sock = self.sockets[side] = self.open(socket.SOCK_DGRAM if udp else socket.SOCK_STREAM)
        await sock.bind((hocket.current_host().address, PORT))
        if not udp and side == 0:
            sock.listen()
        task_status.started()
        await go.wait()
        try:
            if udp or side == 1:
                await sock.connect((socket.gethostbyname(f"h{1 - side}"), PORT))
            else:
                self.sockets[side], _ = await sock.accept()
                self.opened.callback(_close, self.sockets[side])
        except OSError as error:
            self.logs[side].append(error.errno)
        async with trio.open_nursery() as nursery:
            for task in range(len(self.script.tasks)):
                if self.script.sides[task] == side:
                    nursery.start_soon(self.perform, task)

    async def perform(self, task):
        sock, log = self.sockets[self.script.sides[task]], self.logs[task]
        with self.scopes[task]:
            for number, (call, target) in enumerate(self.script.tasks[task]):
                try:
                    log.append(await self.call(call, sock, target, bytes([10 * task + number])))
                except OSError as error:
                    log.append(error.errno)
                except (trio.ClosedResourceError, trio.BusyResourceError, ValueError) as error:
                    log.append(type(error).__name__)

    async def call(self, call, sock, target, byte):
        match call:
            case "send" | "send two":
                return await sock.send(byte * len(call.split()))
            case "recv" | "peek":
                return await (sock.recv(9) if call == "recv" else sock.recv(9, socket.MSG_PEEK))
            case "close":
                sock.close()
            case "end":
                sock.shutdown(socket.SHUT_WR)
            case "cancel":
                self.scopes[target].cancel()
            case "poll":
                return sock.is_readable()
            case "name":
                return sock.getpeername()
            case "bind":
                await self.open().bind(LOCAL)
            case "connect":
                await self.open().connect(LOCAL)
            case "accept":
                accepted, address = await sock.accept()
                self.opened.callback(_close, accepted)
                return address
        return await trio.lowlevel.checkpoint()


def _close(sock):
    try:
        sock.close()
    except OSError:  # Its host has crashed.
        sock.detach()


def disagreements(seeds):
    """`prove` itself refuses a reduced search that misses an outcome of its unreduced samples."""
    for seed in seeds:
        script = Script(seed)

        async def program(script=script):
            return await _Performance(script).play()

        result = prove(program, runs=1_500)
        if result.verdict not in ("proved", "incomplete"):
            yield f"seed {seed}: {vars(script)}\n{result.report()}"


@pytest.mark.soundness
def test_generated_programs_lose_no_outcome():
    seeds = range(int(os.environ.get("NETWORK_PROGRAMS", "25")))
    assert not "\n".join(disagreements(seeds))


@pytest.mark.parametrize("seed", [41, 76], ids=["a poll hastens a datagram", "two tasks receive"])
def test_no_outcome_is_lost_where(seed):
    assert not "\n".join(disagreements([seed]))


async def joined_or_not():
    near, far = trio.socket.socketpair()
    with near, far:

        async def send():
            await near.send(b"a")
            await near.send(b"b")

        async with trio.open_nursery() as nursery:
            nursery.start_soon(send)
            return await far.recv(9)


def test_a_write_that_joins_another_is_a_race(monkeypatch):
    assert set(prove(joined_or_not).outcomes) == {"b'a'", "b'ab'"}
    monkeypatch.setitem(event_loop().rules, "arrival", lambda *_: None)
    assert "not isolated" in prove(joined_or_not).message


def test_one_step_may_send_a_datagram_and_read_it():
    async def program():
        with socket.socket(type=socket.SOCK_DGRAM) as own:
            own.bind(LOCAL)
            own.setblocking(False)
            own.sendto(b"a", LOCAL)
            return own.recv(1)

    result = prove(program)
    assert (result.verdict, list(result.outcomes)) == ("proved", ["b'a'"])
