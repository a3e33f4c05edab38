"""Flaws in how mail and results reach their recipient."""

import contextlib
from collections.abc import Sequence

import trio

from hocket_actors import Agent, AgentError, AgentPath, Mail, Stopped, ThreadId, UnknownAgent
from hocket_actors.mail import result_mail
from hocket_actors.mailbox import BeginRequest, EndRequest, Mailbox, Post
from hocket_actors.protocols import delivery, spawning
from hocket_actors.registry import Lookup, Release
from hocket_actors.residency import Unpin
from hocket_actors.session import AwaitFinal, GetStatus, Session, TakeResults, TurnOver, Wake
from hocket_actors.stores.rollout import Record
from hocket_actors.stores.thread_store import RolloutWriter
from hocket_actors.thread_manager import GetSession
from hocket_actors.tree import Tree
from hocket_actors.worker import Worker
from hocket_scenarios.defining import flaw
from hocket_scenarios.flaws.reports import issues


async def forget_the_dead(tree: Tree, agent: Agent, mail: Mail) -> Mail | None:
    if session := await tree.threads.ask(GetSession(agent)):
        try:
            await session.ask(GetStatus())
        except Stopped:
            tree.registry.tell(Release(agent))
            raise
    return await delivery.deliver(tree, agent, mail)


EVICTED_TAKEN_FOR_DEAD = flaw(
    "evicted-taken-for-dead",
    "A sender that finds a Session stopped takes the agent for dead, and unregisters it",
    deliver=forget_the_dead,
)


async def load_then_look_up(tree: Tree, agent: Agent, mail: Mail) -> Mail | None:
    await tree.residency.ask(Unpin(await tree.design.load(tree, agent)))
    if await tree.threads.ask(GetSession(agent)) is None:
        raise UnknownAgent(f"thread {agent.thread} was not found", target=agent.thread)
    return await delivery.deliver(tree, agent, mail)


LOAD_THEN_SEND = flaw(
    "load-then-send",
    "A sender makes sure that its target is loaded, lets go, and then looks for its Session",
    deliver=load_then_look_up,
)


class BusySessionNeedsNoWake(Session):
    def on_wake(self, message: Wake) -> None:
        if self.turn is None:
            super().on_wake(message)


LOST_WAKE_UP = flaw(
    "lost-wake-up",
    "A running turn is trusted to read new trigger mail, although it may be about to end",
    session=BusySessionNeedsNoWake,
)


class TrustsEveryWake(Session):
    def on_turn_over(self, message: TurnOver) -> None:
        # It knows of the first task alone.
        super().on_turn_over(TurnOver(message.status, message.read[:1]))


EVERY_WAKE_STARTS_A_TURN = flaw(
    "turn-per-task",
    "A Session starts a turn for each task, even one that an earlier turn has read",
    session=TrustsEveryWake,
)


class TriesMayOverlap(Mailbox):
    def on_begin_request(self, message: BeginRequest) -> None:
        pass

    def on_end_request(self, message: EndRequest) -> None:
        pass


RETRY_OVERTAKES = flaw(
    "retry-overtakes",
    "A retry is answered once the mail is stored, before the first try has woken the Session",
    mailbox=TriesMayOverlap,
)


class TwoQueues(Mailbox):
    def unread_of(self, thread: ThreadId) -> tuple[Mail, ...]:
        return tuple(sorted(super().unread_of(thread), key=lambda mail: not mail.triggers))


TASKS_FIRST = flaw(
    "tasks-first",
    "Trigger mail has a queue of its own, which is read first",
    mailbox=TwoQueues,
)


class TellsOnlyALoadedParent(Worker):
    async def send_result(self, result: Mail) -> None:
        if (await self.tree.registry.ask(Lookup(result.recipient))).loaded:
            await super().send_result(result)


COLD_PARENT_DROPPED = flaw(
    "cold-parent-dropped",
    "A turn's result is dropped if the parent is not in memory",
    worker=TellsOnlyALoadedParent,
)


class LeavesResultsToAWatcher(Worker):
    async def send_result(self, result: Mail) -> None:
        pass


async def spawn_then_watch(
    tree: Tree, parent: Agent, path: AgentPath, task: str, role: str, request_id: str | None
) -> Agent:
    async def watch() -> None:
        with contextlib.suppress(Stopped):
            session = await tree.threads.ask(GetSession(child))
            if session and (result := result_mail(child, 1, await session.ask(AwaitFinal()))):
                await tree.mailbox.ask(Post(result))

    child = await spawning.spawn(tree, parent, path, task, role, request_id)
    tree.nursery.start_soon(watch, name=f"watch {child}")
    return child


LATE_WATCHER = flaw(
    "late-watcher",
    "A watcher reports the result, and subscribes only after the child has its first task",
    urls=issues(13244),
    spawn=spawn_then_watch,
    worker=LeavesResultsToAWatcher,
)


class TellsOnlyTheParent(Worker):
    async def send_result(self, result: Mail) -> None:
        await self.tree.mailbox.ask(Post(result))


RESULT_TO_PARENT_ONLY = flaw(
    "result-to-parent-only",
    "The result of a follow-up goes to the agent's parent, and not to the one who asked",
    urls=issues(32203),
    worker=TellsOnlyTheParent,
)


class LeavesReturnedResults(Worker):
    async def on_take_results(self, message: TakeResults) -> None:
        pass


WAIT_LEAVES_RESULT = flaw(
    "wait-leaves-result",
    "A result that `wait` has returned stays unread, and so holds the waiter in memory",
    worker=LeavesReturnedResults,
)


async def deliver_in_the_background(tree: Tree, agent: Agent, mail: Mail) -> Mail | None:
    async def deliver() -> None:
        with contextlib.suppress(AgentError):
            await delivery.deliver(tree, agent, mail)

    tree.nursery.start_soon(deliver, name=f"deliver to {agent}")
    return None


EARLY_ACKNOWLEDGEMENT = flaw(
    "early-acknowledgement",
    "A send returns once its target is found, and the mail is delivered in the background",
    deliver=deliver_in_the_background,
)


class YieldsAfterWriting(RolloutWriter):
    async def append(self, records: Sequence[Record], *, sync: bool) -> None:
        await super().append(records, sync=sync)
        await trio.lowlevel.checkpoint()


HAND_OVER_INTERRUPTED = flaw(
    "hand-over-interrupted",
    "An interrupt can come between writing mail to the history and dropping it from the Mailbox",
    writer=YieldsAfterWriting,
)
