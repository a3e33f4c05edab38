"""What the checks of the lessons on Trio share."""

from contextlib import asynccontextmanager

import trio


async def ask(actor, *request):
    """The checks' own, since a student may have changed the lesson's."""
    reply, answer = trio.open_memory_channel(1)
    actor.send_nowait((request, reply))
    return await answer.receive()


@asynccontextmanager
async def background():
    """A nursery whose tasks are cancelled at the end of the block."""
    async with trio.open_nursery() as nursery:
        yield nursery
        nursery.cancel_scope.cancel()
