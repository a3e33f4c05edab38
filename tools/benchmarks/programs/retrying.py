"""Each client adds one to a counter by compare-and-swap, and tries again if it loses."""

import trio
from trio.lowlevel import checkpoint

import hocket


async def main(clients=4, is_symmetric=True):
    value = 0

    async def add_one():
        nonlocal value
        while True:
            seen = value
            await checkpoint()
            if value == seen:
                value += 1
                return
            await checkpoint()

    names = [f"client {number}" for number in range(clients)]
    async with trio.open_nursery() as nursery:
        for name in names:
            nursery.start_soon(add_one, name=name)
        if is_symmetric:
            hocket.interchangeable(names)
    assert value == clients
