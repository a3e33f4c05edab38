"""A Session owns its unread mail, and a turn's result goes to the parent alone."""

import contextlib

import trio

from hocket_actors import events
from hocket_actors.codex.calling import at_once
from hocket_actors.codex.delivery import Submit, find_session, submit
from hocket_actors.codex.mailbox import Drop
from hocket_actors.codex.residency import Hold
from hocket_actors.errors import AgentError
from hocket_actors.identity import Agent, Version
from hocket_actors.mail import Mail
from hocket_actors.mailbox import Peek, Post
from hocket_actors.registry import Lookup
from hocket_actors.residency import Pin, Unpin
from hocket_actors.session import (
    Interrupt,
    ReadMail,
    RunTurn,
    Session,
    TakeResults,
    WorkerEnded,
)
from hocket_actors.status import Status
from hocket_actors.thread_manager import GetSession
from hocket_actors.turn import Turn
from hocket_actors.worker import Worker


class CodexSession(Session):
    def on_submit(self, message: Submit) -> None:
        if self.stopping is not None:
            return  # What is queued behind a shutdown never runs, and its sender is not told.
        self.tree.mailbox.tell(Post(message.mail))
        if message.mail.triggers:
            self.expect([message.mail], None)
        elif self.agent.version is Version.V1 and self.turn is None:
            self.worker.tell(ReadMail())

    def start_turn(self) -> None:
        """Codex's running limit is its capacity, so a resident needs no permit."""
        self.turn = trio.CancelScope()
        self.worker.tell(RunTurn(self.turn, self.setup))

    def on_interrupt(self, message: Interrupt) -> Status:
        if self.agent.version is Version.V1 and self.turn is not None:
            self.due = set()
            self.tree.mailbox.tell(Drop(self.agent))  # In V1 it belongs to the turn.
        return super().on_interrupt(message)

    def on_worker_ended(self, message: WorkerEnded) -> None:
        if not self.parks_mail():
            self.tree.mailbox.tell(Drop(self.agent))
        super().on_worker_ended(message)

    def parks_mail(self) -> bool:
        return False


class ParkingSession(CodexSession):
    """0.177: unread mail outlives an eviction."""

    def parks_mail(self) -> bool:
        return self.stopping is events.Cause.EVICTION


class CodexWorker(Worker):
    async def answer(self, turn: Turn) -> str | None:
        """A V1 turn goes on for as long as input has come since its last step."""
        answer = await super().answer(turn)
        while self.agent.version is Version.V1:
            if not await self.tree.mailbox.ask(Peek(self.agent)):
                break
            turn.mail = await turn.read_mail()
            answer = await super().answer(turn)
        return answer

    async def send_result(self, result: Mail) -> None:
        """In V1 a watcher does it instead. Nobody learns of a failure."""
        if self.agent.version is Version.V2:
            with contextlib.suppress(AgentError):
                parent = await self.tree.registry.ask(Lookup(result.recipient))
                self.tree.publish(events.MailAcknowledged(result))
                await self.tell_parent(parent.agent, result)

    async def tell_parent(self, parent: Agent, result: Mail) -> None:
        await submit(self.tree, parent, await find_session(self.tree, parent), result)

    async def on_take_results(self, message: TakeResults) -> None:
        """A result that a `wait` has returned is delivered as well."""


class ParkingWorker(CodexWorker):
    """0.177: the result waits for a parent that is cold."""

    async def tell_parent(self, parent: Agent, result: Mail) -> None:
        tree = self.tree
        if (session := await tree.threads.ask(GetSession(parent))) is None:
            await tree.mailbox.ask(Post(result))
            return
        pin = await at_once(tree.residency, Hold(Pin(parent, session)))
        try:
            await submit(tree, parent, session, result)
        finally:
            tree.residency.tell(Unpin(pin))
