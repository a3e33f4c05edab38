import student
import trio
from common import ask, background

import hocket


async def check_the_pool():
    """The pool lends its one slot, and takes it back."""
    async with background() as actors:
        address = await actors.start(student.pool)
        for _ in range(2):
            slot = await ask(address, "borrow")
            assert slot == "slot 1", f"it lent {slot!r}"
            assert await ask(address, "count") == 0, "a slot that is lent still counts as free"
            address.send_nowait((("return", slot), None))
            assert await ask(address, "count") == 1, "a slot that is back does not count as free"


async def check_the_work():
    """A client holds the slot for a second, unless it is cancelled meanwhile."""
    patience = hocket.choose([5, 0.5])

    async def look():
        await trio.sleep(0.25)
        hocket.always("lent", await ask(address, "count") == 0, "the client holds no slot")

    async with background() as actors:
        address = await actors.start(student.pool)
        actors.start_soon(look)
        began = trio.current_time()
        with trio.move_on_after(patience):
            await student.client(address)
        took, due = trio.current_time() - began, min(patience, 1)
        assert abs(took - due) < 0.2, f"the client ended after {took:.1f} s, not {due} s"
        assert await ask(address, "count") == 1, "the slot did not come back, once"


async def check_cancellation():
    """The slot comes back, whenever the client is cancelled."""
    scope = trio.CancelScope()

    async def cancel():
        scope.cancel()

    async with background() as actors:
        address = await actors.start(student.pool)
        actors.start_soon(cancel)
        with scope:
            await trio.lowlevel.checkpoint()
            await student.client(address)
        await trio.sleep(10)
        free = await ask(address, "count")
        assert free == 1, f"the client has gone, and {free} slots are free"
