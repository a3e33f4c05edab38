"""The Mailbox: every agent's unread mail, whether the agent is loaded or not.

It never waits. Its MailWriter does the disk work, in the order in which the requests arrived.
"""

from collections.abc import Iterable, Mapping

import attrs
import trio

from hocket_actors import events
from hocket_actors.actor import Actor, Address, Envelope, Later, Message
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
    """The reply includes all mail that was posted to the agent before this request."""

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


@attrs.frozen
class Put(Message["MailWriter", None]):
    mail: Mail
    request: Envelope = attrs.field(repr=False)


@attrs.frozen
class Erase(Message["MailWriter", None]):
    mail: tuple[Mail, ...]


@attrs.frozen
class PutDone(Message["Mailbox", None]):
    put: Put
    is_new: bool | StoreError


class Mailbox(Actor):
    def __init__(self, storage: Storage, publish: events.Observer, unread: Iterable[Mail]) -> None:
        super().__init__("Mailbox")
        self.storage = storage
        self.publish = publish
        self.ids_issued = 0
        self.unread: dict[ThreadId, dict[str, Mail]] = {}
        self.last_put: dict[ThreadId, Put] = {}
        self.writer: Address[MailWriter]
        for mail in unread:
            self.unread.setdefault(mail.recipient, {})[mail.id] = mail

    def start(self, nursery: trio.Nursery) -> None:
        super().start(nursery)
        writer = MailWriter(self.storage, self.address)
        writer.start(nursery)
        self.writer = writer.address

    def on_post(self, message: Post) -> Mail | Later | None:
        mail = self.identify(message.mail)
        put = self.last_put[mail.recipient] = Put(mail, self.current)
        self.writer.tell(put)
        return Later.LATER

    def on_put_done(self, message: PutDone) -> None:
        mail, request = message.put.mail, message.put.request
        if self.last_put[mail.recipient] is message.put:
            del self.last_put[mail.recipient]
        if message.is_new is True:
            self.keep(mail)
            request.answer(mail)
        else:
            request.answer(message.is_new or None)
        for peek in self.unpark(request):
            peek.answer(self.unread_of(mail.recipient))
        self.wake(mail.recipient)

    def on_peek(self, message: Peek) -> tuple[Mail, ...] | Later:
        thread = message.agent.thread
        # It waits for the earlier posts alone, so a stream of later ones cannot starve it.
        if put := self.last_put.get(thread):
            return self.park(put.request)
        return self.unread_of(thread)

    def on_discard(self, message: Discard) -> None:
        for mail in message.mail:
            if self.unread.get(mail.recipient, {}).pop(mail.id, None):
                self.publish(events.MailRemoved(mail))
        self.writer.tell(Erase(message.mail))

    def on_await_mail(self, message: AwaitMail) -> Later | None:
        thread = message.agent.thread
        return None if self.unread.get(thread) else self.park(thread)

    def on_list_unread(self, message: ListUnread) -> Mapping[ThreadId, tuple[Mail, ...]]:
        return {thread: tuple(mail.values()) for thread, mail in self.unread.items() if mail}

    def unread_of(self, thread: ThreadId) -> tuple[Mail, ...]:
        return tuple(self.unread.get(thread, {}).values())

    def identify(self, mail: Mail) -> Mail:
        if mail.id:
            return mail
        self.ids_issued += 1
        mail_id = f"m{self.storage.epoch}-{self.ids_issued}"
        return Mail(mail_id, mail.sender, mail.recipient, mail.kind, mail.text)

    def keep(self, mail: Mail) -> None:
        self.unread.setdefault(mail.recipient, {})[mail.id] = mail
        self.publish(events.MailStored(mail))


class MailWriter(Actor):
    def __init__(self, storage: Storage, mailbox: Address[Mailbox]) -> None:
        super().__init__("MailWriter")
        self.storage = storage
        self.mailbox = mailbox
        self.unerased: list[Mail] = []

    async def on_put(self, message: Put) -> None:
        storage = self.storage
        try:
            is_new = await storage.run(Operation.MAIL_PUT, None, storage.mail.put, message.mail)
        except StoreError as error:
            self.mailbox.tell(PutDone(message, error))
        else:
            self.mailbox.tell(PutDone(message, is_new))

    async def on_erase(self, message: Erase) -> None:
        storage = self.storage
        self.unerased += message.mail
        try:
            await storage.run(Operation.MAIL_DISCARD, None, storage.mail.discard, self.unerased)
        except StoreError:
            # Tried again with the next batch. After a restart, a load skips what is in its history.
            return
        self.unerased = []
