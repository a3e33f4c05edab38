"""Programs that break a line of `assumes`. Plain Python fails each, so none is proved."""

import gc
import os
import socket
import sys
import time
import weakref
import zlib
from functools import partial

import pytest
import trio
from trio.lowlevel import checkpoint

import hocket
from tools.benchmarks.programs.races import together

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="Only Linux confines a plain run"),
    pytest.mark.usefixtures("plain_runs"),
]


async def clock():
    began = time.perf_counter()
    sum(range(100_000))
    assert time.perf_counter() - began < 0.000_1


async def date():
    assert time.time() % 0.001 < 0.000_5


async def cpu_time():
    began = time.process_time()
    sum(range(100_000))
    assert time.process_time() == began


async def ports():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert listener.getsockname()[1] % 3


async def buffers():
    one, other = socket.socketpair()
    with one, other:
        one.setblocking(False)
        assert one.send(bytes(1 << 22)) % 1024 == 0


async def threads():
    total = 0

    def add():
        nonlocal total
        seen = total
        zlib.compress(bytes(1 << 20))
        total = seen + 1

    await together(*[partial(trio.to_thread.run_sync, add)] * 2)
    assert total == 2


async def sets():
    things = [object() for _ in range(2)] + [type("Thing", (), {})()]
    assert list(set(things)) != things[::-1] and list(set(things)) != things


async def chance():
    assert os.urandom(1)[0] > 8


async def garbage():
    class Node:
        pass

    node = Node()
    node.itself, seen = node, weakref.ref(node)
    del node
    [[] for _ in range(2 * gc.get_threshold()[0])]
    assert seen() is not None


async def merging():
    words = []

    async def add(word):
        words.append(word)

    same = "a" * 30
    await together(partial(add, same), partial(add, "".join(same)), checkpoint)
    await checkpoint()
    assert words[0] is same


async def isolation():
    order = []

    async def arrive(name):
        order.append(name)

    await together(partial(arrive, "a"), partial(arrive, "b"))
    assert order == ["a", "b"]


async def set_up():
    await isolation()
    with hocket.explored():
        await checkpoint()


BREAKERS = [clock, date, cpu_time, ports, buffers, threads, sets, chance, garbage]


@pytest.mark.parametrize("program", [*BREAKERS, merging, isolation, set_up])
def test_a_program_that_breaks_an_assumption_is_not_proved(program):
    result = hocket.prove(
        program, isolated=program is isolation, seed=1, out=None, shrink=False, runs=2_000
    )
    assert result.verdict != "proved", result.report()
    with pytest.raises(AssertionError):
        for _ in range(1_000):
            trio.run(program)
