"""A program cannot tell that Trio takes shortcuts during a search."""

from typing import Annotated, get_args

import pytest
import trio

import hocket


async def subscripts():
    send, receive = trio.open_memory_channel[int](0)
    aliases = trio.MemorySendChannel[int], trio.MemoryReceiveChannel[Annotated[int, []]]
    return type(send), type(receive), aliases, [get_args(alias) for alias in aliases]


async def private_constructor():
    with pytest.raises(TypeError) as raised:
        trio.MemorySendChannel(None)
    return raised.value


async def mistaken_spawns():
    async def generator():
        yield

    errors = []
    async with trio.open_nursery() as nursery:
        for mistake in [(lambda: None,), (generator,), (subscripts(),), (subscripts, "extra")]:
            with pytest.raises(TypeError) as raised:
                nursery.start_soon(*mistake)
            errors.append(str(raised.value)[:45])
    return errors


@pytest.mark.parametrize("program", [subscripts, private_constructor, mistaken_spawns])
def test_the_same_as_in_trio(program):
    assert hocket.explore(program, runs=1, out=None).outcomes == {repr(trio.run(program)): 1}


def test_trio_is_left_as_it_was():
    owners = trio.MemorySendChannel, type(trio.MemorySendChannel), trio._core._run
    before = [dict(vars(owner)) for owner in owners]
    hocket.explore(subscripts, runs=1, out=None)
    assert [dict(vars(owner)) for owner in owners] == before
