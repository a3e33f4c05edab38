"""Flaws in who waits for whom, and for how long."""

import math
from collections.abc import Awaitable, Callable
from typing import TypeVar

import trio

from hocket_actors import OutcomeUnknown
from hocket_actors.events import Cause
from hocket_actors.protocols import eviction, performing
from hocket_actors.residency import Claim
from hocket_actors.thread_manager import Remove
from hocket_actors.tree import Tree
from hocket_scenarios.defining import flaw
from hocket_scenarios.flaws.reports import issues

T = TypeVar("T")


async def in_the_callers_task(
    tree: Tree, name: str, protocol: Callable[[], Awaitable[T]], seconds: float
) -> T:
    with trio.move_on_after(seconds):
        return await protocol()
    raise OutcomeUnknown(f"'{name}' has not finished after {seconds:g} s")


CANCELLABLE_PROTOCOL = flaw(
    "cancellable-protocol",
    "A load or an eviction runs in its caller's task, so a cancellation stops it half-way",
    perform=in_the_callers_task,
)


async def without_a_deadline(
    tree: Tree, name: str, protocol: Callable[[], Awaitable[T]], seconds: float
) -> T:
    return await performing.perform(tree, name, protocol, math.inf)


UNBOUNDED_WAIT = flaw(
    "unbounded-wait",
    "A spawn or a close waits for as long as a stuck Session takes to stop",
    urls=issues(33777, 34653, 25426, 24389, 25870, 29937, 31036),
    perform=without_a_deadline,
)


async def give_up_on_a_stuck_session(tree: Tree, claim: Claim, cause: Cause) -> None:
    with trio.move_on_after(tree.config.patience / 2) as scope:
        await eviction.shut_down(tree, claim, cause)
    if scope.cancelled_caught and claim.session is not None:
        tree.threads.tell(Remove(claim.agent, claim.session))


STUCK_SESSION_FORGOTTEN = flaw(
    "stuck-session-forgotten",
    "A close that times out releases the agent anyway, while its writer is still at work",
    shut_down=give_up_on_a_stuck_session,
)
