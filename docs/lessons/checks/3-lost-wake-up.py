import student
import trio
from common import ask, background
from trio.testing import wait_all_tasks_blocked

import hocket


async def read(address, woken):
    await student.reader(address)
    woken.append("a reader")


async def check_the_race():
    """A reader wakes at once, whenever the letter comes."""
    woken = []
    async with background() as actors:
        address = await actors.start(student.mailbox)
        actors.start_soon(read, address, woken)
        actors.start_soon(ask, address, "post", "a card")
        await wait_all_tasks_blocked()
        assert woken, "the reader sleeps, with a letter in the box"


async def check_that_readers_sleep():
    """Readers sleep while the box is empty, and one letter wakes them all."""
    woken = []
    async with background() as actors:
        address = await actors.start(student.mailbox)
        for _ in range(readers := hocket.choose([1, 2])):
            actors.start_soon(read, address, woken)
        await trio.sleep(3600)
        assert not woken, "a reader returned although no letter had come"
        await ask(address, "post", "a bill")
        await wait_all_tasks_blocked()
        assert len(woken) == readers, f"the letter woke {len(woken)} of {readers} readers"


async def check_the_count():
    """The mailbox keeps its letters, and a reader who comes late does not sleep."""
    async with background() as actors:
        address = await actors.start(student.mailbox)
        for posted, letter in enumerate(["one", "two", "two"]):
            count = await ask(address, "count")
            assert count == posted, f"it counts {count} letters after {posted} were posted"
            await ask(address, "post", letter)
        await student.reader(address)
