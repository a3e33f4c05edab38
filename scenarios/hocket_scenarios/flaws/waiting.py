"""Flaws in who waits for whom, and for how long."""

import contextlib
import math
from collections.abc import Awaitable, Callable
from typing import TypeVar

import trio

from hocket_actors import Agent, OutcomeUnknown, Skip, Status, Turn, UnknownAgent
from hocket_actors.actor import Later, Withdraw
from hocket_actors.events import Cause
from hocket_actors.mailbox import AwaitMail, Mailbox
from hocket_actors.protocols import eviction, performing, resuming, watching
from hocket_actors.registry import Lookup
from hocket_actors.residency import Claim
from hocket_actors.session import TakeResults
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


class AnswersOnlyAtOnce(Mailbox):
    def on_await_mail(self, message: AwaitMail) -> Later | None:
        return None if self.unread_of(message.agent.thread) else self.park(AwaitMail)


MAIL_WAKES_NOBODY = flaw(
    "mail-wakes-nobody",
    "A wait for mail looks once, and mail that arrives later does not wake it",
    mailbox=AnswersOnlyAtOnce,
)


async def watch_one_session(tree: Tree, target: str) -> Status:
    with contextlib.suppress(UnknownAgent):
        entry = await tree.registry.ask(Lookup(target))
        if not entry.loaded and not entry.last_status.is_final:
            await trio.sleep_forever()
    return await watching.final_status(tree, target)


COLD_TARGET_FORGOTTEN = flaw(
    "cold-target-forgotten",
    "A wait that finds its target cold has no Session to watch, and never looks again",
    final_status=watch_one_session,
)


class TakesResultsUnguarded(Turn):
    async def _take_results(self, message: TakeResults) -> None:
        await self._worker.on_take_results(message)


WAITS_WRITE_AT_ONCE = flaw(
    "waits-write-at-once",
    "Each wait of a turn writes its result to the rollout, even while another task is writing",
    turn=TakesResultsUnguarded,
)


async def walk_in_one_go(tree: Tree, top: Agent, skipped: list[Skip]) -> list[Agent]:
    for edge in await tree.graph.descendants(top.thread):
        await tree.graph.children(edge.child)
    return await resuming.walk_v1(tree, top, skipped)


SILENT_RESUME = flaw(
    "silent-resume",
    "A resume reads the whole graph before it registers anyone, so a slow one is taken for stuck",
    walk_v1=walk_in_one_go,
)


class KeepsEveryWaiter(Mailbox):
    def on_withdraw(self, message: Withdraw) -> None:
        pass


WAIT_NEVER_WITHDRAWN = flaw(
    "wait-never-withdrawn",
    "A wait for mail that has timed out stays in the Mailbox until mail comes",
    mailbox=KeepsEveryWaiter,
)
