"""A Session owns its unread mail, and a turn's result goes to the parent alone."""

import contextlib

import attrs
import trio

from hocket_actors import events
from hocket_actors.actor import Later, Message
from hocket_actors.codex.calling import at_once
from hocket_actors.codex.delivery import Submit, find_session, submit
from hocket_actors.codex.mailbox import Drop
from hocket_actors.codex.residency import Hold
from hocket_actors.errors import AgentError, UnknownAgent
from hocket_actors.identity import Agent, Version
from hocket_actors.mail import Mail
from hocket_actors.mailbox import Peek, Post
from hocket_actors.registry import Lookup
from hocket_actors.residency import Pin, Unpin
from hocket_actors.session import (
    Interrupt,
    RunTurn,
    Session,
    Stop,
    TakeResults,
    WorkerEnded,
)
from hocket_actors.status import Status
from hocket_actors.turn import Turn
from hocket_actors.worker import Worker


@attrs.frozen
class Record(Message[Worker, None]):
    """Put this V1 mail in the history, unless the turn under way reads it."""

    mail: Mail


class CodexSession(Session):
    def on_submit(self, message: Submit) -> Later | None:
        if self.stopping is not None:  # What is queued behind a shutdown never runs.
            return self.forward(self.tree.mailbox) if self.confirms(message.mail) else None
        self.tree.mailbox.tell(Post(message.mail))
        if message.mail.triggers and not self.leaves_input_to_the_turn():
            self.expect([message.mail], None)
        elif self.agent.version is Version.V1:
            self.worker.tell(Record(message.mail))
        return None

    def confirms(self, mail: Mail) -> bool:
        """Whether its sender waits to hear that it has been taken in."""
        return False

    def leaves_input_to_the_turn(self) -> bool:
        """0.146, in V1. That turn may have looked for input for the last time."""
        is_active = self.turn is not None and not self.turn.cancel_called
        return self.agent.version is Version.V1 and is_active

    def start_turn(self) -> None:
        """Codex's running limit is its capacity, so a resident needs no permit."""
        self.turn = trio.CancelScope()
        self.worker.tell(RunTurn(self.turn, self.setup))

    def on_interrupt(self, message: Interrupt) -> Status:
        self.drop_input()
        return super().on_interrupt(message)

    def on_stop(self, message: Stop) -> Later | None:
        self.drop_input()
        return super().on_stop(message)

    def drop_input(self) -> None:
        """In V1, what comes during a turn belongs to it, and is aborted with it."""
        if self.agent.version is Version.V1 and self.turn is not None:
            self.due = set()
            self.tree.mailbox.tell(Drop(self.agent))

    def on_worker_ended(self, message: WorkerEnded) -> None:
        if not self.parks_mail():
            self.tree.mailbox.tell(Drop(self.agent))
        super().on_worker_ended(message)

    def parks_mail(self) -> bool:
        return False


class ParkingSession(CodexSession):
    """0.177: unread mail outlives an eviction, and V1 input that is acknowledged gets a turn."""

    def confirms(self, mail: Mail) -> bool:
        return self.agent.version is Version.V1 and mail.triggers

    def leaves_input_to_the_turn(self) -> bool:
        return False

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
        await submit(self.tree, parent, await find_session(self.tree, parent), Submit(result))

    async def on_record(self, message: Record) -> None:
        await self.hand_over(wanted=lambda mail: mail is message.mail)

    async def on_take_results(self, message: TakeResults) -> None:
        """A result that a `wait` has returned is delivered as well."""


class ParkingWorker(CodexWorker):
    """0.177: the result waits for a parent that is cold, or is being evicted."""

    async def tell_parent(self, parent: Agent, result: Mail) -> None:
        tree = self.tree
        try:
            pin = await at_once(tree.residency, Hold(Pin(parent, await find_session(tree, parent))))
        except UnknownAgent:
            await tree.mailbox.ask(Post(result))
            return
        try:
            await submit(tree, parent, pin.session, Submit(result))
        finally:
            tree.residency.tell(Unpin(pin))
