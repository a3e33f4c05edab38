"""Proofs that merge states on the network: anywhere, or only where all is at rest."""

import asyncio
import os
import socket
from functools import partial

import pytest
import trio

import hocket
from hocket._state import network, shapes
from hocket._world.network.endpoint import Endpoint
from tests.hocket.network.test_proofs import Script, _Performance
from tests.hocket.proof.comparison import compare

prove = partial(hocket.prove, seed=1, out=None, plain=False)


async def rounds(count=3):
    """In each round two hosts race to a third, which remembers only who won the first."""
    first = None

    async def listen():
        nonlocal first
        with trio.socket.socket(type=socket.SOCK_DGRAM) as own:
            await own.bind(("0.0.0.0", 5000))
            for number in range(2 * count):
                data = await own.recv(9)
                first = first if number else data

    async def talk(name):
        with trio.socket.socket(type=socket.SOCK_DGRAM) as own:
            await own.bind(("0.0.0.0", 5000))
            for _ in range(count):
                await trio.sleep(1)
                await own.sendto(name.encode(), ("sink", 5000))

    async with hocket.open_network() as hosts:
        hosts.start_soon("sink", listen)
        for name in ("ann", "bob"):
            hosts.start_soon(name, talk, name)
    return first


@pytest.mark.parametrize("isolated", [pytest.param(False, marks=pytest.mark.soundness), True])
def test_rounds_add_up_and_do_not_multiply(isolated):
    result = prove(rounds, isolated=isolated, parameters={"count": 8})
    assert (result.verdict, set(result.outcomes)) == ("proved", {"b'ann'", "b'bob'"})
    assert result.states and result.runs < (100 if isolated else 2_000), result.report()


def test_a_rest_that_is_taken_for_another_is_noticed(monkeypatch):
    monkeypatch.setattr("hocket._state.states.digest_of", len)
    with pytest.raises(AssertionError, match="resting search missed"):
        compare(partial(rounds, 2), most_runs=50, searches=["resting"])


async def left_in_the_inbox():
    with trio.socket.socket(type=socket.SOCK_DGRAM) as own:
        await own.bind(("127.0.0.1", 5000))
        async with trio.open_nursery() as nursery:
            for data in b"a", b"b", b"c":
                nursery.start_soon(own.sendto, data, ("127.0.0.1", 5000))
        await trio.sleep(1)
        async with trio.open_nursery() as nursery:
            for _ in range(2):
                nursery.start_soon(trio.sleep, 0)
        return [await own.recv(1) for _ in range(3)]


def test_a_walker_that_is_blind_to_an_inbox_is_noticed(request):
    assert compare(left_in_the_inbox, 300, searches=["merging"]) != "too large"
    request.addfinalizer(partial(shapes.declare_shapes, network.SHAPES))
    shapes.declare_shapes({Endpoint: network._without("run simulation inbox _wires")})
    with pytest.raises(AssertionError, match="merging search missed"):
        compare(left_in_the_inbox, 300, searches=["merging"])


@pytest.mark.soundness
def test_states_merge_on_asyncio_too():
    async def main():
        order = []

        async def serve(reader, writer):
            order.append(await reader.readexactly(1))
            writer.close()

        async def call(data):
            reader, writer = await asyncio.open_connection("127.0.0.1", 5000)
            writer.write(data)
            await reader.read()
            writer.close()

        async with await asyncio.start_server(serve, "127.0.0.1", 5000):
            await asyncio.gather(call(b"a"), call(b"b"))
        return order

    result = prove(main)
    assert (result.verdict, "not merged" in result.message) == ("proved", False), result.report()


@pytest.mark.soundness
def test_generated_programs_lose_no_outcome():
    for seed in range(int(os.environ.get("NETWORK_PROGRAMS", "12"))):

        async def program(seed=seed):
            return await _Performance(Script(seed)).play()

        compare(program, most_runs=300, searches=["merging", "resting"])


def test_a_large_number_is_not_taken_for_a_descriptor():
    async def main():
        with trio.socket.socket(type=socket.SOCK_DGRAM) as own:
            await own.bind(("127.0.0.1", 5000))
        order = []

        async def add(extra):
            await trio.lowlevel.checkpoint()
            order.append(2**30 + extra)

        async with trio.open_nursery() as nursery:
            for extra in range(5):
                nursery.start_soon(add, extra)
        await trio.sleep(1)
        async with trio.open_nursery() as nursery:
            for _ in range(2):
                nursery.start_soon(trio.lowlevel.checkpoint)
        assert [it - 2**30 for it in order] != [3, 1, 4, 0, 2]

    assert prove(main, shrink=False).verdict == "failed"
