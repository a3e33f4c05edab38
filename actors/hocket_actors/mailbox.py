"""The Mailbox: every agent's unread mail, whether the agent is loaded or not.

It is the only writer of its table and waits for nothing else, so mail is stored in the order in
which it arrived.
"""

from collections.abc import Iterable, Mapping

import attrs

from hocket_actors import events
from hocket_actors.actor import Actor, Later, Message
from hocket_actors.errors import StoreError
from hocket_actors.identity import Agent, ThreadId
from hocket_actors.mail import Mail
from hocket_actors.stores.storage import Operation, Storage


@attrs.frozen
class Post(Message["Mailbox", Mail | None]):
    """Store mail durably. The reply is None if mail with its id was ever stored before."""

    mail: Mail


@attrs.frozen
class Peek(Message["Mailbox", tuple[Mail, ...]]):
    agent: Agent


@attrs.frozen
class Discard(Message["Mailbox", None]):
    mail: tuple[Mail, ...]


@attrs.frozen
class AwaitMail(Message["Mailbox", None]):
    agent: Agent


@attrs.frozen
class ListUnread(Message["Mailbox", Mapping[ThreadId, tuple[Mail, ...]]]):
    pass


class Mailbox(Actor):
    def __init__(self, storage: Storage, publish: events.Observer, unread: Iterable[Mail]) -> None:
        super().__init__("Mailbox")
        self.storage = storage
        self.publish = publish
        self.ids_issued = 0
        self.unread: dict[ThreadId, dict[str, Mail]] = {}
        self.undiscarded: list[Mail] = []
        for mail in unread:
            self.unread.setdefault(mail.recipient, {})[mail.id] = mail

    async def on_post(self, message: Post) -> Mail | None:
        mail = message.mail
        if not mail.id:
            self.ids_issued += 1
            mail_id = f"m{self.storage.epoch}-{self.ids_issued}"
            mail = Mail(mail_id, mail.sender, mail.recipient, mail.kind, mail.text)
        if not await self.store(mail):
            return None
        self.unread.setdefault(mail.recipient, {})[mail.id] = mail
        self.publish(events.MailStored(mail))
        self.wake(mail.recipient)
        return mail

    def on_peek(self, message: Peek) -> tuple[Mail, ...]:
        return tuple(self.unread.get(message.agent.thread, {}).values())

    async def on_discard(self, message: Discard) -> None:
        for mail in message.mail:
            if self.unread.get(mail.recipient, {}).pop(mail.id, None):
                self.publish(events.MailRemoved(mail))
        self.undiscarded += message.mail
        try:
            await self.storage.run(
                Operation.MAIL_DISCARD, None, self.storage.mail.discard, self.undiscarded
            )
        except StoreError:
            # Tried again with the next batch. After a restart, a load skips what is in its history.
            return
        self.undiscarded = []

    def on_await_mail(self, message: AwaitMail) -> Later | None:
        thread = message.agent.thread
        return None if self.unread.get(thread) else self.park(thread)

    def on_list_unread(self, message: ListUnread) -> Mapping[ThreadId, tuple[Mail, ...]]:
        return {thread: tuple(mail.values()) for thread, mail in self.unread.items() if mail}

    async def store(self, mail: Mail) -> bool:
        return await self.storage.run(Operation.MAIL_PUT, None, self.storage.mail.put, mail)
