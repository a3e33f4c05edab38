import math

import student
import trio
from common import ask, background
from trio.testing import wait_all_tasks_blocked

import hocket

FAULTS = "timers"  # So that no sleep can keep two tasks apart.


async def pay_at_once(payments):
    """Each payment is an account's number and an amount. Gives who was answered, in order."""
    addresses, inboxes = zip(*(trio.open_memory_channel(math.inf) for _ in "01"), strict=True)
    expected, answered = [100, 100], []

    async def pay(payer, amount):
        answer = await ask(addresses[payer], "pay", amount)
        assert answer == "done", f"a payment was answered with {answer!r}"
        expected[payer] -= amount
        expected[1 - payer] += amount
        answered.append(payer)

    async with background() as actors:
        for number, inbox in enumerate(inboxes):
            actors.start_soon(student.account, inbox, addresses[1 - number])
        async with trio.open_nursery() as clients:
            for payment in payments:
                clients.start_soon(pay, *payment)
        balances = [await ask(address, "balance", 0) for address in addresses]
    assert balances == expected, f"the balances are {balances}, not {expected}"
    return answered


async def check_one_way():
    """A payment moves its money from one account to the other."""
    await pay_at_once(hocket.choose([[(0, 7)], [(1, 31)], [(0, 3), (0, 4)]]))


async def check_both_ways():
    """Two accounts can pay each other at once."""
    answered = await pay_at_once([(0, 5), (1, 60)])
    for payer, name in enumerate(["first", "second"]):
        hocket.sometimes(f"the {name} payer is answered first", answered[0] == payer)


async def check_a_busy_partner():
    """An account goes on answering while the other is busy."""
    (address, inbox), (other, _unread) = (trio.open_memory_channel(math.inf) for _ in "01")
    reply, _answer = trio.open_memory_channel(math.inf)
    async with background() as actors:
        actors.start_soon(student.account, inbox, other)
        for request in ("pay", 9), ("balance", 0):
            address.send_nowait((request, reply))
        await wait_all_tasks_blocked()
        assert not address.statistics().current_buffer_used, "it waits inside its loop"
