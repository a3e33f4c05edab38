"""Generated sequences of calls give the same results on simulated sockets as on real ones.

A sequence connects and sends only to a loopback port that one of its own sockets still holds.
"""

import errno
import os
import select
import socket
import struct
import sys
import tempfile
from random import Random

import pytest
import trio
import trio.testing

from hocket._execute.determinism import run_in_fixed_order
from hocket._execute.harness import open_harness
from hocket._execute.settings import Settings
from hocket._execute.targets import resolve
from hocket._world.network.tcp import Tcp
from tests.outside import outside

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Linux is the model")

STREAM, DGRAM = socket.SOCK_STREAM, socket.SOCK_DGRAM
SORTS = [
    *[((socket.AF_INET,), STREAM)] * 3,
    ((socket.AF_INET6, socket.AF_INET), STREAM),
    ((socket.AF_INET,), DGRAM),
    ((socket.AF_INET6, socket.AF_INET), DGRAM),
    ((socket.AF_UNIX,), STREAM),
    ((socket.AF_UNIX,), DGRAM),
    ((socket.AF_UNIX,), socket.SOCK_SEQPACKET),
]
CALLS = {
    "open": 3, "bind": 3, "listen": 2, "connect": 4, "accept": 4, "send": 9, "sendto": 3, "recv": 8,
    "peek": 1, "recvmsg": 2, "shutdown": 3, "close": 2, "names": 3, "error": 1, "poll": 3, "set": 2,
    "dup": 0.5, "get": 1,
}  # fmt: skip
OPTIONS = [
    (socket.SOL_SOCKET, socket.SO_REUSEADDR, 1),
    (socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)),
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 7),
    (socket.SOL_SOCKET, socket.SO_RCVBUF, 50_000),
    (socket.SOL_SOCKET, socket.SO_TYPE, 1),
    (socket.SOL_SOCKET, socket.SO_ACCEPTCONN, 1),
    (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
    (socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1),
]


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


IPV6 = has_ipv6()


class Sequence:
    """Each call is drawn from the seed and the results so far. Odd seeds go through Trio."""

    def __init__(self, seed, folder):
        self.rng, self.folder, self.through_trio = Random(seed), folder, seed % 2
        families, self.kind = self.rng.choice(SORTS)
        self.families = [family for family in families if IPV6 or family != socket.AF_INET6]
        self.unix = families == (socket.AF_UNIX,)
        self.sockets, self.log, self.labels = [], [], {0: 0}
        self.targets = {}  # The sockets that are sure to hold their address.
        self.aimed_at, self.listened = {}, set()
        self.deaf = False  # Whether some socket has been shut down for reading.

    async def play(self):
        try:
            await self.begin()
            for _ in range(self.rng.randint(5, 30)):
                (name,) = self.rng.choices(list(CALLS), list(CALLS.values()))
                live = [sock for sock in self.sockets if sock.fileno() != -1]
                pool = live if live and self.rng.random() < 0.95 else self.sockets
                await self.do(name, self.rng.choice(pool))
        finally:
            for sock in reversed(self.sockets):
                sock.close()
        return self.log

    async def begin(self):
        server, client = self.add(), self.add()
        if self.unix and self.rng.random() < 0.3:
            for sock in socket.socketpair(socket.AF_UNIX, self.kind):
                self.add(sock)
        elif self.rng.random() < 0.9:
            for name, sock in ("bind", server), ("listen", server), ("connect", client):
                await self.do(name, sock)
            await self.do("accept", server)

    def add(self, sock=None):
        sock = sock or socket.socket(self.rng.choice(self.families), self.kind)
        sock.setblocking(False)
        if self.kind == STREAM and not self.unix:  # Or a small write may wait for an ACK.
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.sockets.append(sock)
        return sock

    async def do(self, name, sock):
        self.note = ""
        try:
            result = await getattr(self, name)(sock)
        except OSError as error:
            result = type(error).__name__, errno.errorcode[error.errno]
        self.log.append((name, self.sockets.index(sock), self.note, result))
        await trio.testing.wait_all_tasks_blocked()

    async def call(self, sock, name, *arguments):
        """Through Trio, a call that blocks is cancelled."""
        # Such a socket is always readable, so Trio would try again for ever.
        spins = self.deaf and (self.kind == DGRAM or name == "accept")
        if not self.through_trio or sock.fileno() == -1 or spins:
            return getattr(sock, name)(*arguments)
        outcomes = []

        async def attempt():
            try:
                outcomes.append(
                    await getattr(trio.socket.from_stdlib_socket(sock), name)(*arguments)
                )
            except OSError as error:
                outcomes.append(error)

        async with trio.open_nursery() as nursery:
            nursery.start_soon(attempt)
            await trio.testing.wait_all_tasks_blocked()
            nursery.cancel_scope.cancel()
        if outcomes and not isinstance(outcomes[0], OSError):
            return outcomes[0]
        raise outcomes[0] if outcomes else BlockingIOError(errno.EAGAIN, "blocks")

    def shown(self, address):
        if isinstance(address, tuple):
            return address[0], self.labels.setdefault(address[1], len(self.labels))
        return address and self.labels.setdefault(address, len(self.labels))

    def target(self, sock):
        """One of the sequence's own sockets, and its address as `sock` must write it."""
        if not self.targets:
            return None, None
        other, address = self.rng.choice(list(self.targets.items()))
        if not self.unix:
            ip = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address[0], address[0])
            if sock.family == socket.AF_INET and ":" in ip:
                if address[0] != "::" or other.getsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY):
                    return None, None
                ip = "127.0.0.1"
            mapped = sock.family == socket.AF_INET6 and ":" not in ip
            address = "::ffff:" * mapped + ip, address[1]
        self.note = self.sockets.index(other), self.shown(address)
        return other, address

    async def open(self, _):
        return self.add().family

    async def dup(self, sock):
        if self.unix:  # Elsewhere, `targets` would have to follow both.
            self.add(sock.dup())

    async def bind(self, sock):
        if self.unix:
            prefix = self.rng.choice(["", "\0"]) + self.folder
            address = f"{prefix}/{self.rng.randrange(3)}"
            self.note = self.shown(address.encode() if prefix[0] == "\0" else address)
        else:
            ips = ["127.0.0.1", "0.0.0.0"] if sock.family == socket.AF_INET else ["::1", "::"]
            taken = [address[1] for address in self.targets.values()]
            address = self.rng.choice(ips), self.rng.choice([0, *taken[:1]])
            self.note = self.shown(address)
        await self.call(sock, "bind", address)
        self.targets[sock] = sock.getsockname()

    async def listen(self, sock):
        self.note = self.rng.choice([0, 1, 5])
        sock.listen(self.note)
        self.listened.add(sock)

    async def connect(self, sock):
        other, address = self.target(sock)
        if other is None or (other is sock and self.kind == STREAM):
            return
        if self.deaf and sock in self.listened:  # Kernels differ here too.
            return
        if not self.unix and self.kind == STREAM:
            self.targets.pop(sock, None)
        try:
            await self.call(sock, "connect", address)
        except (ConnectionResetError, ConnectionAbortedError, BrokenPipeError):
            sock.close()  # And over whether such a socket can be used again.
            raise
        self.aimed_at[sock] = other
        if sock in self.targets:
            self.targets[sock] = sock.getsockname()

    async def accept(self, sock):
        accepted, address = await self.call(sock, "accept")
        self.add(getattr(accepted, "_sock", accepted))
        return self.shown(address)

    def data(self):
        size = self.rng.choice([0, 1, 2, 5, 5, 900])
        # Kernels differ over whether an empty packet counts as unread data.
        return self.rng.randbytes(size or self.kind == socket.SOCK_SEQPACKET)

    async def send(self, sock):
        udp = not self.unix and self.kind == DGRAM
        if udp and sock in self.aimed_at and self.aimed_at[sock] not in self.targets:
            return None
        return await self.call(sock, "send", self.data())

    async def sendto(self, sock):
        other, address = self.target(sock)
        if other is not None and (not self.unix or not self.through_trio or len(self.log) < 12):
            return await self.call(sock, "sendto", self.data(), address)
        return None

    async def recv(self, sock):
        self.note = self.rng.choice([1, 3, 4096, 4096])
        return await self.call(sock, "recv", self.note)

    async def peek(self, sock):
        return await self.call(sock, "recv", 4096, socket.MSG_PEEK)

    async def recvmsg(self, sock):
        data, ancillary, flags, address = await self.call(sock, "recvmsg", 4)
        return data, ancillary, flags, self.shown(address)

    async def shutdown(self, sock):
        self.note = self.rng.choice([socket.SHUT_WR] * 2 + [socket.SHUT_RD, socket.SHUT_RDWR])
        if self.note != socket.SHUT_WR:
            self.deaf = True
        if not self.unix and self.kind == STREAM:
            self.targets.pop(sock, None)
        sock.shutdown(self.note)

    async def close(self, sock):
        if not self.unix:
            self.targets.pop(sock, None)
        sock.close()

    async def names(self, sock):
        self.note = self.shown(sock.getsockname())
        return self.shown(sock.getpeername())

    async def error(self, sock):
        return sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)

    async def poll(self, sock):
        if sock.fileno() != -1:
            return [bool(found) for found in select.select([sock], [sock], [], 0)]
        return None

    async def set(self, sock):
        self.note = self.rng.choice(OPTIONS)
        sock.setsockopt(*self.note)

    async def get(self, sock):
        self.note = level, option, _ = self.rng.choice(OPTIONS)
        value = sock.getsockopt(level, option)
        return value == 100_000 if option == socket.SO_RCVBUF else value


async def play(seed):
    with tempfile.TemporaryDirectory() as folder:
        return await Sequence(seed, folder).play()


def first_difference(real, simulated):
    for count, (one, other) in enumerate(zip(real, simulated, strict=False)):
        if one != other:
            calls = "\n".join(f"  {call!s:.150}" for call in real[:count])
            return f"{calls}\n  real      {one!s:.150}\n  simulated {other!s:.150}"
    return None


def differences(seeds):
    logs = {}
    keep, next_seed = outside(logs.__setitem__), outside(iter(seeds).__next__)

    async def program():
        seed = next_seed()
        keep(seed, await play(seed))

    with open_harness(resolve(program), Settings(out=None)) as harness:
        for seed in seeds:
            ending = run_in_fixed_order(harness).ending
            assert ending.kind == "returned", (seed, ending)
    for seed in seeds:
        # The kernel may give a port out twice, or be slow to deliver, so it has a second chance.
        found = (first_difference(trio.run(play, seed), logs[seed]) for _ in range(2))
        if next(found) and (difference := next(found)):
            yield f"seed {seed}, {Random(seed).choice(SORTS)}:\n{difference}"


def test_a_sample_agrees():
    assert not "\n".join(differences(range(150)))


@pytest.mark.soundness
def test_many_agree():
    seeds = range(150, 150 + int(os.environ.get("SOCKET_SEQUENCES", "1500")))
    assert not "\n".join(differences(seeds))


def test_a_socket_that_forgets_to_reset_is_noticed(monkeypatch):
    monkeypatch.setattr(Tcp, "_send_reset", lambda self: None)
    assert any(differences(range(150)))
