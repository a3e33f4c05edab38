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
from hocket_actors.mail import MAX_TEXT_LENGTH, Mail, check_text, result_mail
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

RETRY_SECONDS = 1.0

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

    async def on_await_permit(self, message: AwaitPermit) -> None:
        with message.scope:
            await self.tree.registry.watch(AwaitAdmission(self.agent))
        self.session.tell(PermitOver(granted=not message.scope.cancelled_caught))

    async def on_run_turn(self, message: RunTurn) -> None:
        self.read_in_turn = []
        number = self.rollout.turns + 1
        mail = await self.persist(lambda: self.hand_over([TurnStart(number)]))
        self.tree.publish(events.TurnStarted(self.agent, number))
        turn = self.tree.design.turn(self, number, message.setup, mail)
        status = INTERRUPTED
        with message.scope:
            status = await self.behave(turn)
        await turn.end()
        await self.end_turn(number, status)

    async def behave(self, turn: Turn) -> Status:
        try:
            answer = await self.tree.behaviour(turn)
            if answer is not None:
                check_text(answer)
        except Exception as error:
            logger.debug("turn %d of %s failed", turn.number, self.agent, exc_info=True)
            return Status(State.ERRORED, f"{type(error).__name__}: {error}"[:MAX_TEXT_LENGTH])
        return Status(State.COMPLETED, answer)

    async def hand_over(
        self, first: Sequence[Record] = (), *, triggers: bool = True
    ) -> tuple[Mail, ...]:
        """M2: peek, append under the mail's id, sync, then remove."""
        unread = await self.tree.mailbox.ask(Peek(self.agent))
        mail = tuple(one for one in unread if triggers or not one.triggers)
        if first or mail:
            await self.rollout.append([*first, *mail], sync=True)
        # No checkpoint from here on, so an interrupt cannot part the append from the removal.
        for one in mail:
            self.read_in_turn.append(one.id)
            self.tree.publish(events.MailRead(self.agent, one))
        if mail:
            self.tree.mailbox.tell(Discard(mail))
        return mail

    async def end_turn(self, number: int, status: Status) -> None:
        await self.persist(lambda: self.rollout.append([TurnEnd(number, status)], sync=True))
        self.tree.publish(events.TurnEnded(self.agent, number, status))
        # Both are sent in one step. So a parent that has the result finds the child idle, and
        # one that finds the child idle has the result.
        self.session.tell(TurnOver(status, tuple(self.read_in_turn)))
        if result := result_mail(self.agent, number, status):
            await self.send_result(result)

    async def send_result(self, result: Mail) -> None:
        """M1: straight to the Mailbox, without loading the parent."""
        await self.persist(lambda: self.tree.mailbox.ask(Post(result)))

    async def on_read_mail(self, message: ReadMail) -> tuple[Mail, ...]:
        return await self.hand_over(triggers=False)

    async def on_save(self, message: Save) -> None:
        await self.rollout.save()
        self.tree.publish(events.RolloutSaved(self.agent))

    async def on_finish(self, message: Finish) -> None:
        if message.save:
            # Every turn's end is synced already, so a failure costs only an index entry.
            with contextlib.suppress(StoreError):
                await self.on_save(Save())
        self.session.tell(WorkerEnded())
        self.stop()

    async def persist(self, write: Callable[[], Awaitable[T]]) -> T:
        """There is no caller to refuse, so keep trying until the store takes it."""
        while True:
            try:
                return await write()
            except StoreError as error:
                logger.warning("%s will try again: %s", self.agent, error)
            await trio.sleep(RETRY_SECONDS)
