import student
import trio
from trio.testing import assert_checkpoints

import hocket

FAULTS = "timers"  # So that no sleep can keep two tasks apart.


async def check_the_disk():
    """Saving a vote still takes a moment."""
    with assert_checkpoints():
        await student.Voter().save("cy")


async def check_elections():
    """One candidate wins, and hears so only once the vote is saved."""
    candidates = hocket.choose([["cy"], ["di", "ed"], ["cy", "di", "ed"]])
    saved, winners = [], []

    class Voter(student.Voter):
        async def save(self, candidate):
            await trio.sleep(0)
            saved.append(candidate)

    async def stand(name):
        if await voter.request_vote(name):
            assert name in saved, f"{name} got a vote that was not saved"
            winners.append(name)

    voter = Voter()
    async with trio.open_nursery() as nursery:
        for name in candidates:
            nursery.start_soon(stand, name)
    await stand("a latecomer")
    assert len(winners) == 1 and winners[0] in candidates, f"the leaders are {winners}"
    assert set(saved) == set(winners), f"{winners[0]} won, but the disk has votes for {saved}"
    hocket.sometimes("the last to stand wins", len(candidates) == 3 and winners == ["ed"])
