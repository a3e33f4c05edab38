"""A Session: the status and the active turn of one loaded thread.

It never waits. Turns and disk work go to its Worker, which does one thing at a time.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import attrs
import trio

from hocket_actors import events
from hocket_actors.actor import Actor, Later, Message
from hocket_actors.config import Setup
from hocket_actors.errors import InvalidRequest, Stopped
from hocket_actors.identity import Agent
from hocket_actors.mail import Mail
from hocket_actors.registry import RECOVERY_PERMIT, Dismiss, MarkCold
from hocket_actors.status import RUNNING, SHUTDOWN, Status
from hocket_actors.stores.thread_store import RolloutWriter

if TYPE_CHECKING:
    from hocket_actors.tree import Tree
    from hocket_actors.worker import Worker  # noqa: F401  (named in the messages' bases)


@attrs.frozen
class Wake(Message["Session", None]):
    """This trigger mail is in the Mailbox. Its permit now belongs to the Session."""

    mail: Mail
    permit: int | None = attrs.field(repr=False)


@attrs.frozen
class Defer(Message["Session", None]):
    """A resume found this mail. Its turn must find its descendants, so it waits for `Proceed`."""

    mail: tuple[Mail, ...]


@attrs.frozen
class Proceed(Message["Session", None]):
    pass


@attrs.frozen
class GetStatus(Message["Session", Status]):
    pass


@attrs.frozen
class AwaitFinal(Message["Session", Status]):
    pass


@attrs.frozen
class Interrupt(Message["Session", Status]):
    """The reply is the status before the interrupt."""


@attrs.frozen
class GetSetup(Message["Session", Setup]):
    pass


@attrs.frozen
class Refresh(Message["Session", None]):
    setup: Setup = attrs.field(repr=False)


@attrs.frozen
class ReadMail(Message["Session", tuple[Mail, ...]]):
    """Move queue-only mail into the history, between turns."""


@attrs.frozen
class TakeResults(Message["Session", None]):
    """Move these results into the history: a `wait` has returned them (M1)."""

    ids: tuple[str, ...]


@attrs.frozen
class Save(Message["Session", None]):
    pass


@attrs.frozen
class Stop(Message["Session", None]):
    """The reply comes once the rollout's writer has ended."""

    cause: events.Cause


@attrs.frozen
class RunTurn(Message["Worker", None]):
    scope: trio.CancelScope = attrs.field(repr=False)
    setup: Setup = attrs.field(repr=False)


@attrs.frozen
class AwaitPermit(Message["Worker", None]):
    scope: trio.CancelScope = attrs.field(repr=False)


@attrs.frozen
class PermitOver(Message["Session", None]):
    granted: bool


@attrs.frozen
class Finish(Message["Worker", None]):
    save: bool = attrs.field(repr=False)


@attrs.frozen
class TurnOver(Message["Session", None]):
    status: Status
    read: tuple[str, ...] = attrs.field(repr=False)
    """The ids of the trigger mail that the turn read."""


@attrs.frozen
class TurnNotStarted(Message["Session", None]):
    """The store kept refusing the turn's first write."""

    status: Status


@attrs.frozen
class WorkerEnded(Message["Session", None]):
    pass


class Session(Actor):
    def __init__(
        self, tree: Tree, agent: Agent, setup: Setup, status: Status, rollout: RolloutWriter
    ) -> None:
        super().__init__(f"Session {agent.path}")
        self.tree = tree
        self.agent = agent
        self.setup = setup
        self.last_status = status
        self.turn: trio.CancelScope | None = None
        self.due: set[str] = set()
        self.deferred: tuple[Mail, ...] = ()
        self.read: set[str] = set()
        self.permits: list[int] = []
        self.stopping: events.Cause | None = None
        self.ended = False
        worker = tree.design.worker(tree, agent, self.address, rollout)
        worker.start(tree.nursery)
        self.worker = worker.address

    @property
    def status(self) -> Status:
        return self.last_status if self.turn is None else RUNNING

    def expect(self, mail: Iterable[Mail], permit: int | None) -> None:
        """See to it that a turn reads this trigger mail."""
        self.due.update(one.id for one in mail)
        if permit is not None:
            self.permits.append(permit)
        if self.turn is None:
            self.advance()

    def on_wake(self, message: Wake) -> None:
        self.expect([message.mail], message.permit)

    def on_defer(self, message: Defer) -> None:
        self.deferred = message.mail

    def on_proceed(self, message: Proceed) -> None:
        mail, self.deferred = self.deferred, ()
        self.expect(mail, None)

    def on_turn_over(self, message: TurnOver) -> None:
        self.turn = None
        self.last_status = message.status
        self.read.update(message.read)
        self.advance()

    def on_turn_not_started(self, message: TurnNotStarted) -> None:
        # The mail stays in the Mailbox, where the next follow-up or load finds it.
        self.due = set()
        self.on_turn_over(TurnOver(message.status, ()))

    def advance(self) -> None:
        """Start the next turn, or go idle."""
        # A turn reads all the mail there is, so some was read before its Wake arrived.
        # Each is announced once, and can then be forgotten.
        self.due, self.read = self.due - self.read, self.read - self.due
        if self.due and self.stopping is None:
            self.start_turn()
            return
        if self.permits:
            self.tree.registry.tell(Dismiss(self.agent, tuple(self.permits)))
            self.permits = []
        self.wake(AwaitFinal)

    def start_turn(self) -> None:
        self.turn = trio.CancelScope()
        if self.tree.config.limits_running(self.agent) and not self.permits:
            self.worker.tell(AwaitPermit(self.turn))
        else:
            self.worker.tell(RunTurn(self.turn, self.setup))

    def on_permit_over(self, message: PermitOver) -> None:
        if message.granted:
            self.permits.append(RECOVERY_PERMIT)
        else:
            # The Registry may have granted it just as the wait was cancelled.
            self.tree.registry.tell(Dismiss(self.agent, (RECOVERY_PERMIT,)))
        self.turn = None
        self.advance()

    def on_get_status(self, message: GetStatus) -> Status:
        return self.status

    def on_await_final(self, message: AwaitFinal) -> Status | Later:
        return self.status if self.status.is_final else self.park(AwaitFinal)

    def on_interrupt(self, message: Interrupt) -> Status:
        # Only the Worker ends a turn, so it ends once whichever comes first (M4).
        if self.turn is not None:
            self.turn.cancel()
        return self.status

    def on_get_setup(self, message: GetSetup) -> Setup:
        return self.setup

    def on_refresh(self, message: Refresh) -> None:
        self.setup = message.setup

    def on_read_mail(self, message: ReadMail) -> Later:
        if self.turn is not None:
            raise InvalidRequest(f"{self.agent} is in a turn, and only that turn can read its mail")
        return self.hand_to_worker()

    def on_take_results(self, message: TakeResults) -> Later | None:
        if self.turn is None:
            return self.hand_to_worker()
        # The waiter is outside the turn, which has the rollout for as long as it likes.
        self.worker.tell(message)
        return None

    def on_save(self, message: Save) -> Later:
        return self.hand_to_worker()

    def hand_to_worker(self) -> Later:
        if self.stopping is not None:
            raise Stopped(f"{self.address} is stopping")
        return self.forward(self.worker)

    def on_stop(self, message: Stop) -> Later | None:
        if self.ended:
            return None
        if self.stopping is None:
            self.stopping = message.cause
            if self.turn is not None:
                self.tree.publish(events.TurnAborted(self.agent, message.cause))
                self.turn.cancel()
            self.worker.tell(Finish(save=message.cause is not events.Cause.EVICTION))
        return self.park(Stop)

    def on_worker_ended(self, message: WorkerEnded) -> None:
        assert self.stopping is not None
        self.ended = True
        self.tree.publish(events.SessionStopped(self.agent, self.stopping, self.last_status))
        if self.stopping is not events.Cause.EVICTION:
            self.last_status = SHUTDOWN
        # Sent before the inbox closes, so whoever finds it closed can read the status there (R8).
        self.tree.registry.tell(MarkCold(self.agent, self.last_status))
        self.wake(AwaitFinal)
        self.wake(Stop)
        self.stop()
