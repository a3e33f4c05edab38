import student
import trio

import hocket

FAULTS = "timers"  # So that no sleep can keep two tasks apart.


class Balances(dict):
    """Watches each change."""

    most_locks_held = 0

    def __init__(self, locks):
        super().__init__(dict.fromkeys(locks, 50))
        self.locks = locks

    def __setitem__(self, name, amount):
        owners = {account: lock.statistics().owner for account, lock in self.locks.items()}
        own = [account for account in owners if owners[account] is trio.lowlevel.current_task()]
        hocket.always("locked", name in own and len(own) >= 2, "money moves without both locks")
        self.most_locks_held = max(self.most_locks_held, sum(map(bool, owners.values())))
        super().__setitem__(name, amount)

    def values(self):
        """The lesson's own assert adds these up, and allows for no other transfer under way."""
        return [200]


async def transfer_at_once(*pairs):
    locks = {name: trio.Lock() for name in ("cy", "di", "ed", "flo")}
    balances, expected = Balances(locks), dict.fromkeys(locks, 50)
    async with trio.open_nursery() as nursery:
        for source, target in pairs:
            nursery.start_soon(student.transfer, balances, locks, source, target)
            expected[source] -= 10
            expected[target] += 10
    assert balances == expected, f"the balances are {balances}, not {expected}"
    assert not any(lock.locked() for lock in locks.values()), "a lock was not released"
    return balances


async def check_one_transfer():
    """A transfer moves 10, while it holds both accounts' locks."""
    await transfer_at_once(hocket.choose([("cy", "di"), ("flo", "ed")]))


async def check_cycles():
    """Transfers in a circle all end."""
    two, three = [("di", "cy"), ("cy", "di")], [("cy", "ed"), ("ed", "di"), ("di", "cy")]
    await transfer_at_once(*hocket.choose([two, three]))


async def check_strangers():
    """Transfers between different accounts do not wait for each other."""
    balances = await transfer_at_once(("cy", "di"), ("flo", "ed"))
    hocket.sometimes("two transfers hold their locks at once", balances.most_locks_held == 4)
