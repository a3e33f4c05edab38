"""A call runs in its caller's task, so it has no time limit and is cancelled with its caller."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import trio

from hocket_actors.actor import Address, Message
from hocket_actors.tree import Tree

__tracebackhide__ = True

A = TypeVar("A")
T = TypeVar("T")


async def perform(tree: Tree, name: str, protocol: Callable[[], Awaitable[T]], seconds: float) -> T:
    return await protocol()


def at_once(address: Address[A], message: Message[A, T]) -> Awaitable[T]:
    """For what Codex does without waiting, where no cancellation can lose the reply."""
    return shielded(address.ask(message))


async def shielded(work: Awaitable[T]) -> T:
    with trio.CancelScope(shield=True):
        return await work
    raise AssertionError("nothing cancels the scope itself")
