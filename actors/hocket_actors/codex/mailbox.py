"""Unread mail is in memory alone."""

from collections.abc import Iterable

import attrs
import trio

from hocket_actors import events
from hocket_actors.actor import Actor, Later, Message
from hocket_actors.identity import Agent
from hocket_actors.mail import Mail
from hocket_actors.mailbox import Discard, Mailbox, Post
from hocket_actors.stores.storage import Storage


@attrs.frozen
class Stamp(Message[Mailbox, Mail]):
    """Give mail its id. Codex has none, but the invariants follow mail by it."""

    mail: Mail


@attrs.frozen
class Drop(Message[Mailbox, None]):
    """Throw the agent's unread mail away."""

    agent: Agent


class MemoryMailbox(Mailbox):
    def __init__(self, storage: Storage, publish: events.Observer, unread: Iterable[Mail]) -> None:
        super().__init__(storage, publish, ())

    def start(self, nursery: trio.Nursery) -> None:
        Actor.start(self, nursery)

    def on_stamp(self, message: Stamp) -> Mail:
        return self.identify(message.mail)

    def on_post(self, message: Post) -> Mail:
        mail = self.identify(message.mail)
        self.keep(mail)
        self.wake(mail.recipient)
        return mail

    def on_submit(self, message: object) -> Later:
        """A stopping Session left it unanswered, so its sender waits until the runtime ends."""
        return self.park("unanswered")

    def on_discard(self, message: Discard) -> None:
        self.forget(message.mail)

    def on_drop(self, message: Drop) -> None:
        self.forget(self.unread_of(message.agent.thread))
