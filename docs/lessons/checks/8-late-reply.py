import math

import student
import trio
from common import background

import hocket

FAULTS = "timers"  # So that any timeout can strike, and no sleep outlasts a late reply.

PRICES = {"pear": 30, "fig": 7, "apple": 12}


class PriceList(dict):
    def __getitem__(self, item):
        is_server = trio.lowlevel.current_task().name == "the server"
        hocket.always("asks", is_server, "a price is looked up without asking the server")
        return super().__getitem__(item)

    def get(self, item, default=None):
        return self[item]


def open_shop():
    student.PRICES = PriceList(PRICES)
    address, inbox = trio.open_memory_channel(math.inf)
    return student.Client(address), inbox


async def check_prices():
    """Each answer is the server's price for that item, also after a timeout."""
    client, inbox = open_shop()
    hasty = hocket.choose(["pear", "fig"])
    async with background() as actors:
        actors.start_soon(student.server, inbox, name="the server")
        for item, due in PRICES.items():
            with trio.move_on_after(1 if item == hasty else math.inf) as scope:
                price = await client.price(item)
                assert price == due, f"the {item} costs {due}, not {price}"
            hocket.sometimes("a request times out", scope.cancelled_caught)


async def check_a_silent_server():
    """With no server, a request waits until its timeout ends it."""
    client, _inbox = open_shop()
    with trio.move_on_after(1):
        price = await client.price("pear")
        raise AssertionError(f"it answered {price} by itself")
