import student
import trio
from common import ask, background

import hocket

FAULTS = "timers"  # So that no sleep can keep two tasks apart.


async def check_the_counter():
    """The counter still gets, sets and adds."""
    async with background() as actors:
        address = await actors.start(student.counter)
        seen = [await ask(address, "get")]
        for request in ("set", 40), ("add", 5), ("set", 7):
            await ask(address, *request)
            seen.append(await ask(address, "get"))
    assert seen == [0, 40, 45, 7], f"it went through {seen}, not [0, 40, 45, 7]"


async def check_increments():
    """Each call of increment(address) adds one, alone or with another."""
    start, clients, finished = *hocket.choose([(10, 1), (20, 2)]), []

    async def client(number):
        await student.increment(address)
        finished.append(number)

    async with background() as actors:
        address = await actors.start(student.counter)
        await ask(address, "set", start)
        async with trio.open_nursery() as nursery:
            for number in range(clients):
                nursery.start_soon(client, number)
        await student.increment(address)
        total = await ask(address, "get")
    assert total == start + clients + 1, f"{clients + 1} increments took {start} to {total}"
    hocket.sometimes("the second client finishes first", finished[0] == 1)
