"""A Session's Worker: it runs the turns and is the only writer of the rollout."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

import trio

from hocket_actors import events
from hocket_actors.actor import Actor, Address
from hocket_actors.errors import StoreError
from hocket_actors.identity import Agent
from hocket_actors.mail import MAX_TEXT_LENGTH, Mail, check_text, result_mail, with_result_id
from hocket_actors.mailbox import Discard, Peek, Post
from hocket_actors.registry import AwaitAdmission
from hocket_actors.session import (
    AwaitPermit,
    Finish,
    PermitOver,
    ReadMail,
    RunTurn,
    Save,
    Session,
    TakeResults,
    TurnNotStarted,
    TurnOver,
    WorkerEnded,
)
from hocket_actors.status import INTERRUPTED, State, Status
from hocket_actors.stores.rollout import Record, TurnEnd, TurnStart
from hocket_actors.stores.thread_store import RolloutWriter
from hocket_actors.turn import Turn

if TYPE_CHECKING:
    from hocket_actors.tree import Tree

T = TypeVar("T")

RETRY_PAUSES = (1.0, 2.0, 4.0, 8.0, 16.0)
"""Seconds between the tries at a write that no caller waits for."""

logger = logging.getLogger("hocket_actors")


class Worker(Actor):
    def __init__(
        self, tree: Tree, agent: Agent, session: Address[Session], rollout: RolloutWriter
    ) -> None:
        super().__init__(f"Worker {agent.path}")
        self.tree = tree
        self.agent = agent
        self.session = session
        self.rollout = rollout
        self.read_in_turn: list[str] = []
        # What the store would not take of the last turn. It goes in before anything newer.
        self.owed_end: TurnEnd | None = None
        self.owed_result: Mail | None = None

    async def on_await_permit(self, message: AwaitPermit) -> None:
        with message.scope:
            await self.tree.registry.watch(AwaitAdmission(self.agent))
        self.session.tell(PermitOver(granted=not message.scope.cancelled_caught))

    async def on_run_turn(self, message: RunTurn) -> None:
        self.read_in_turn = []
        number = self.rollout.turns + 1
        try:
            await self.persist(self.settle)
            mail = await self.persist(lambda: self.hand_over([TurnStart(number)]))
        except StoreError as error:
            self.session.tell(TurnNotStarted(_errored(error)))
            return
        self.tree.publish(events.TurnStarted(self.agent, number))
        turn = self.tree.design.turn(self, number, message.setup, mail)
        status = await self.behave(turn, message.scope)
        await turn.end()
        await self.end_turn(number, status)

    async def behave(self, turn: Turn, scope: trio.CancelScope) -> Status:
        try:
            # Inside `try`, so that the scope takes its `Cancelled` out of a group of errors first.
            with scope:
                answer = await self.answer(turn)
                if answer is not None:
                    check_text(answer)
                return Status(State.COMPLETED, answer)
        except Exception as error:
            logger.debug("turn %d of %s failed", turn.number, self.agent, exc_info=True)
            return _errored(error)
        return INTERRUPTED

    def answer(self, turn: Turn) -> Awaitable[str | None]:
        return self.tree.behaviour(turn)

    async def hand_over(
        self, first: Sequence[Record] = (), *, wanted: Callable[[Mail], bool] = lambda mail: True
    ) -> tuple[Mail, ...]:
        """M2: peek, append under the mail's id, sync, then remove."""
        mail = tuple(filter(wanted, await self.tree.mailbox.ask(Peek(self.agent))))
        if first or mail:
            await self.rollout.append([*first, *mail], sync=True)
        # No checkpoint from here on, so an interrupt cannot part the append from the removal.
        for one in mail:
            if one.triggers:
                self.read_in_turn.append(one.id)
            self.tree.publish(events.MailRead(self.agent, one))
        if mail:
            self.tree.mailbox.tell(Discard(mail))
        return mail

    async def end_turn(self, number: int, status: Status) -> None:
        try:
            await self.persist(lambda: self.rollout.append([TurnEnd(number, status)], sync=True))
        except StoreError as error:
            # An answer that is not on disk must not be reported as given.
            status = _errored(error)
            self.owed_end = TurnEnd(number, status)
        self.tree.publish(events.TurnEnded(self.agent, number, status))
        read = tuple(self.read_in_turn)
        # Both are sent in one step. So a parent that has the result finds the child idle, and
        # one that finds the child idle has the result.
        self.session.tell(TurnOver(with_result_id(self.agent, number, status), read))
        self.owed_result = result_mail(self.agent, number, status)
        if self.owed_end is None:
            with contextlib.suppress(StoreError):
                await self.persist(self.settle)

    async def settle(self) -> None:
        """The end before the result, so that a parent never knows more than the history."""
        if self.owed_end is not None:
            await self.rollout.append([self.owed_end], sync=True)
            self.owed_end = None
        if self.owed_result is not None:
            await self.send_result(self.owed_result)
            self.owed_result = None

    async def send_result(self, result: Mail) -> None:
        """M1: straight to the Mailbox, without loading the parent or any other who asked."""
        await self.tree.mailbox.ask(Post(result, self.rollout.summary.requesters))

    async def on_read_mail(self, message: ReadMail) -> tuple[Mail, ...]:
        senders_of_tasks: set[str] = set()

        def is_next(mail: Mail) -> bool:
            """M2: what follows a task in its sender's order is left to that task's turn."""
            if mail.triggers:
                senders_of_tasks.add(mail.sender)
            return mail.sender not in senders_of_tasks

        return await self.hand_over(wanted=is_next)

    async def on_take_results(self, message: TakeResults) -> None:
        await self.hand_over(wanted=lambda mail: mail.id in message.ids)

    async def on_save(self, message: Save) -> None:
        await self.settle()
        await self.rollout.save()
        self.tree.publish(events.RolloutSaved(self.agent))

    async def on_finish(self, message: Finish) -> None:
        if message.save:
            # A failure leaves no more to recover than a crash would.
            with contextlib.suppress(StoreError):
                await self.on_save(Save())
        self.session.tell(WorkerEnded())
        self.stop()

    async def persist(self, write: Callable[[], Awaitable[T]]) -> T:
        """There is no caller to refuse, so try several times before giving up."""
        for pause in RETRY_PAUSES:
            try:
                return await write()
            except StoreError as error:
                logger.warning("%s will try again: %s", self.agent, error)
            await trio.sleep(pause)
        return await write()


def _errored(error: Exception) -> Status:
    return Status(State.ERRORED, _describe(error)[:MAX_TEXT_LENGTH])


def _describe(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(map(_describe, error.exceptions))
    return f"{type(error).__name__}: {error}"
