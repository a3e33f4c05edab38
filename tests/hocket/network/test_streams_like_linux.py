"""Full buffers, timeouts, duplicates and resets, on one connection, as on real sockets.

Sizes differ with the kernel, so a result says only whether all, some or none of the data came.
"""

import errno
import os
import select
import socket
import struct
import sys
import time
from random import Random

import pytest

from hocket._engine import RoundRobin
from hocket._execute.harness import open_harness
from hocket._execute.settings import Settings
from hocket._execute.targets import resolve
from hocket._world.network.calls import Handle
from hocket._world.network.tcp import Tcp
from tests.outside import outside

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Linux is the model")

CALLS = {
    "fill": 4, "drain": 5, "send": 3, "timed_receive": 2, "timed_sendall": 1, "duplicate": 2,
    "unblock_a_twin": 1, "poll": 3, "close": 2, "abort": 1, "shutdown": 1,
}  # fmt: skip
BLOCK, TOO_MUCH, A_MOMENT = bytes(60_000), bytes(12_000_000), 0.002


class End:
    def __init__(self, sock):
        sock.setblocking(False)
        self.sockets, self.unread, self.is_full = [sock], 0, False


class Connection:
    def __init__(self, seed):
        self.rng = Random(seed)
        if self.rng.random() < 0.3:
            pair = socket.socketpair()
        else:
            with socket.create_server(("127.0.0.1", 0)) as listener:
                pair = socket.create_connection(listener.getsockname()), listener.accept()[0]
            for sock in pair:
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.ends = [End(sock) for sock in pair]

    def play(self):
        log = [self.ends[0].sockets[0].family]
        for _ in range(self.rng.randint(3, 12)):
            (name,) = self.rng.choices(list(CALLS), list(CALLS.values()))
            side, twin = self.rng.randrange(2), self.rng.randrange(6)
            self.own, self.peer = self.ends[side], self.ends[not side]
            if sockets := self.own.sockets:
                try:
                    result = getattr(self, name)(sockets[twin % len(sockets)])
                except OSError as error:
                    result = errno.errorcode.get(error.errno) or type(error).__name__
                log.append((name, side, result))
        for end in self.ends:
            for sock in end.sockets:
                sock.close()
        return log

    def fill(self, sock):
        if not (self.own.is_full or self.peer.sockets):
            return  # How much is taken before the reset comes is a matter of timing.
        self.own.is_full = True
        while True:
            self.own.unread += sock.send(BLOCK)

    def send(self, sock):
        if not self.own.is_full:  # Or else the kernel may have made some room since.
            self.own.unread += sock.send(b"hello")

    def timed_sendall(self, sock):
        if not (self.own.is_full or not self.peer.sockets):
            self.own.is_full, self.own.unread = True, float("nan")
            self.timed(sock, sock.sendall, TOO_MUCH)

    def timed_receive(self, sock):
        self.peer.unread -= len(data := self.timed(sock, sock.recv, 1))
        return bool(data)

    def timed(self, sock, call, argument):
        sock.settimeout(A_MOMENT)
        try:
            return call(argument)
        finally:
            sock.setblocking(False)

    def drain(self, sock):
        peer, size, ending = self.peer, 0, "the end"
        sock.settimeout(50 * A_MOMENT if peer.is_full else 0)
        try:
            while data := sock.recv(1 << 22):
                size += len(data)
                if size == peer.unread:
                    sock.setblocking(False)
        except (BlockingIOError, TimeoutError):
            ending = "no more"
        except ConnectionResetError:
            ending = "a reset"
        sock.setblocking(False)
        share = "none" if not size else "all" if size == peer.unread else "some"
        peer.unread, peer.is_full = 0, False
        return share, ending

    def duplicate(self, sock):
        self.own.sockets.append(sock.dup())

    def unblock_a_twin(self, sock):
        sock.setblocking(True)
        with sock.dup() as twin:
            twin.setblocking(False)
        try:
            return bool(sock.recv(1, socket.MSG_PEEK))
        finally:
            sock.setblocking(False)

    def poll(self, sock):
        readable, writable, _ = select.select([sock], [sock], [], 0)
        return bool(readable), self.own.is_full or bool(writable)

    def close(self, sock):
        self.own.sockets.remove(sock)
        sock.close()

    def abort(self, sock):
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close(sock)

    def shutdown(self, sock):
        sock.shutdown(socket.SHUT_WR)


class Choosing(RoundRobin):
    """The only choice is whether a reset finds data that is unsent."""

    def __init__(self, option):
        self.option = option

    def choose(self, options):
        return self.option

    def deviate(self, opportunity):
        return 0


def differences(seeds):
    logs, current = {seed: [] for seed in seeds}, []
    keep, get = outside(lambda log: logs[current[0]].append(log)), outside(lambda: current[0])

    async def program():
        keep(Connection(get()).play())

    with open_harness(resolve(program), Settings(out=None)) as harness:
        for seed in seeds:
            current[:] = [seed]
            for option in (0, 1):
                ending = harness.run(Choosing(option), 0, 10_000).ending
                assert ending.kind == "returned", (seed, ending)
    for seed in seeds:
        for _ in range(3):  # The kernel may be slow to deliver.
            if (real := Connection(seed).play()) in logs[seed]:
                break
            time.sleep(0.01)
        else:
            yield f"seed {seed}\n  real      {real}\n  simulated {logs[seed][1]}"


def test_a_sample_agrees():
    assert not "\n".join(differences(range(40)))


@pytest.mark.soundness
def test_many_agree():
    seeds = range(40, 40 + int(os.environ.get("SOCKET_SEQUENCES", "400")))
    assert not "\n".join(differences(seeds))


@pytest.mark.parametrize(
    ("owner", "name", "broken"),
    [
        (Tcp, "_drop_what_is_unsent", lambda self: None),
        (Handle, "_patience", property(lambda self: 1 if self.timeout is None else self.timeout)),
    ],
)
def test_a_broken_model_is_noticed(owner, name, broken, monkeypatch):
    monkeypatch.setattr(owner, name, broken)
    assert any(differences(range(80, 120)))
