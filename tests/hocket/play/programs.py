import random

import trio
from trio.lowlevel import checkpoint

import hocket


async def together(**tasks):
    async with trio.open_nursery() as nursery:
        for name, task in tasks.items():
            nursery.start_soon(task, name=name)


async def counting(rounds=1):
    state = {"count": 0}
    hocket.show(lambda: state)

    async def add():
        for _ in range(rounds):
            seen = state["count"]
            print("noise")
            await checkpoint()
            state["count"] = seen + 1

    await checkpoint()
    await together(ann=add, andy=add)
    hocket.always("counted", state["count"] == 2 * rounds)


async def choosing():
    weather = hocket.choose(["sun", "rain", "hail"], "weather")
    umbrella = hocket.choose([True, False], "umbrella")
    assert weather != "hail" or umbrella


async def timing_out():
    async def work():
        with trio.fail_after(5):
            await checkpoint()
            await checkpoint()

    await together(worker=work)


async def spinning():
    while True:
        await checkpoint()


async def dicing():
    await together(one=checkpoint, two=checkpoint)
    return random.random()


async def crowd():
    hocket.show(lambda: {f"title {n}": "\x1b[2J" + "x" * 200 for n in range(30)})
    await together(**{f"task {n} " + "y" * 50: checkpoint for n in range(40)})
