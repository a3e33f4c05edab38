"""Two sensors publish readings while a monitor starts watching both."""

import trio
from trio_util import AsyncValue, compose_values

READINGS = 2


async def main():
    x, y = AsyncValue(0), AsyncValue(0)

    async def sensor(value):
        for _ in range(READINGS):
            await trio.sleep(1)
            value.value += 1

    async def monitor():
        await trio.sleep(READINGS)
        async with compose_values(x=x, y=y) as both:
            await trio.sleep(10)
            seen.append(tuple(both.value))

    seen = []
    async with trio.open_nursery() as nursery:
        nursery.start_soon(sensor, x)
        nursery.start_soon(sensor, y)
        nursery.start_soon(monitor)

    assert seen == [(x.value, y.value)], seen
