"""M7: no caller waits without limit, and no caller's cancellation tears a protocol."""

from collections.abc import Awaitable, Callable
from typing import TypeVar, cast

import trio

from hocket_actors.actor import open_channel, receive_reply
from hocket_actors.errors import AgentError, OutcomeUnknown
from hocket_actors.tree import Tree

T = TypeVar("T")


async def perform(tree: Tree, name: str, protocol: Callable[[], Awaitable[T]], seconds: float) -> T:
    """Run `protocol` to its end in a task of the runtime's, and wait at most `seconds` for it."""
    await trio.lowlevel.checkpoint_if_cancelled()
    reply, replies = open_channel()

    async def run() -> None:
        try:
            reply.send_nowait(await protocol())
        except AgentError as error:
            reply.send_nowait(error)
        except trio.Cancelled:
            reply.send_nowait(OutcomeUnknown(f"the runtime was closed during '{name}'"))
            raise

    tree.nursery.start_soon(run, name=name)
    with trio.move_on_after(seconds):
        return cast(T, await receive_reply(replies))
    raise OutcomeUnknown(f"'{name}' has not finished after {seconds:g} s, and may yet take effect")
