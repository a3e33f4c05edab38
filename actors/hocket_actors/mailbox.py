"""The Mailbox: every agent's unread mail, whether the agent is loaded or not.

It never waits. Its MailWriter does the disk work, and stores mail in the order of its posting.
"""

from collections.abc import Iterable, Mapping

import attrs
import trio

from hocket_actors import events
from hocket_actors.actor import Actor, Address, Envelope, Later, Message
from hocket_actors.errors import StoreError
from hocket_actors.identity import Agent, ThreadId
from hocket_actors.mail import Mail, with_copies
from hocket_actors.stores.storage import Operation, Storage

MAX_GROUP = 1_000
"""A commit waits for no more posts once it has so many."""

QUIET_ROUNDS = 8
"""A burst of posts is over once the other tasks have had so many turns without adding to it."""


@attrs.frozen
class Post(Message["Mailbox", Mail | None]):
    """Store mail durably. The reply is None if its id is unread, or is a request id seen before."""

    mail: Mail
    copy_to: tuple[ThreadId, ...] = attrs.field(default=(), repr=False)
    """They get it too, in the same commit."""


@attrs.frozen
class BeginRequest(Message["Mailbox", None]):
    """Reply once no other try at this request is under way. `EndRequest` must follow."""

    mail: Mail


@attrs.frozen
class EndRequest(Message["Mailbox", None]):
    mail: Mail


@attrs.frozen
class Recall(Message["Mailbox", list[ThreadId]]):
    """Who has been sent mail under this request's id, once no try at it is under way."""

    mail_id: str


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
    copies: tuple[Mail, ...] = attrs.field(repr=False)
    request: Envelope = attrs.field(repr=False)


@attrs.frozen
class Erase(Message["MailWriter", None]):
    mail: tuple[Mail, ...]


@attrs.frozen
class PutDone(Message["Mailbox", None]):
    put: Put
    stored: tuple[Mail, ...] | StoreError = attrs.field(repr=False)
    """Those of the mail and its copies that were new."""


class Mailbox(Actor):
    def __init__(self, storage: Storage, publish: events.Observer, unread: Iterable[Mail]) -> None:
        super().__init__("Mailbox")
        self.storage = storage
        self.publish = publish
        self.ids_issued = 0
        self.unread: dict[ThreadId, dict[str, Mail]] = {}
        self.last_put: dict[ThreadId, Put] = {}
        self.requests: dict[str, list[ThreadId]] = {}  # To whom each id is being sent.
        self.writer: Address[MailWriter]
        for mail in unread:
            self.unread.setdefault(mail.recipient, {})[mail.id] = mail

    def start(self, nursery: trio.Nursery) -> None:
        super().start(nursery)
        writer = MailWriter(self.storage, self.address)
        writer.start(nursery)
        self.writer = writer.address

    def on_post(self, message: Post) -> Mail | Later | None:
        mail = with_copies(self.identify(message.mail), message.copy_to)
        put = Put(mail[0], mail[1:], self.current)
        for one in mail:
            self.last_put[one.recipient] = put
            self.publish(events.MailInTransit(one, finished=False))
        self.writer.tell(put)
        return Later.LATER

    def on_put_done(self, message: PutDone) -> None:
        put, stored = message.put, message.stored
        for mail in (put.mail, *put.copies):
            self.publish(events.MailInTransit(mail, finished=True))
        if isinstance(stored, StoreError):
            put.request.answer(stored)
        else:
            for mail in stored:
                self.keep(mail)
            put.request.answer(put.mail if put.mail in stored else None)
        for thread in (mail.recipient for mail in (put.mail, *put.copies)):
            if self.last_put[thread] is put:
                del self.last_put[thread]
            for peek in self.unpark((put.request, thread)):
                peek.answer(self.unread_of(thread))
            self.wake(thread)

    def on_begin_request(self, message: BeginRequest) -> Later | None:
        mail = message.mail
        if mail.recipient in self.requests.get(mail.id, ()):
            return self.park((mail.recipient, mail.id))
        self.requests.setdefault(mail.id, []).append(mail.recipient)
        return None

    def on_end_request(self, message: EndRequest) -> None:
        mail = message.mail
        self.requests[mail.id].remove(mail.recipient)
        if not self.requests[mail.id]:
            del self.requests[mail.id]
        self.wake((mail.recipient, mail.id))

    def on_recall(self, message: Recall) -> Later:
        if recipients := self.requests.get(message.mail_id):  # That try may yet be stored.
            return self.park((recipients[0], message.mail_id))
        return self.forward(self.writer)

    def on_peek(self, message: Peek) -> tuple[Mail, ...] | Later:
        thread = message.agent.thread
        # It waits for the earlier posts alone, so a stream of later ones cannot starve it.
        if put := self.last_put.get(thread):
            return self.park((put.request, thread))
        return self.unread_of(thread)

    def on_discard(self, message: Discard) -> None:
        self.forget(message.mail)
        self.writer.tell(Erase(message.mail))

    def on_await_mail(self, message: AwaitMail) -> Later | None:
        thread = message.agent.thread
        return None if self.unread.get(thread) else self.park(thread)

    def on_list_unread(self, message: ListUnread) -> Mapping[ThreadId, tuple[Mail, ...]]:
        return {thread: tuple(mail.values()) for thread, mail in self.unread.items()}

    def unread_of(self, thread: ThreadId) -> tuple[Mail, ...]:
        return tuple(self.unread.get(thread, {}).values())

    def identify(self, mail: Mail) -> Mail:
        if mail.id:
            return mail
        self.ids_issued += 1
        mail_id = f"m{self.storage.epoch}-{self.ids_issued}"
        return Mail(mail_id, mail.sender, mail.recipient, mail.kind, mail.text, mail.reply_to)

    def keep(self, mail: Mail) -> None:
        self.unread.setdefault(mail.recipient, {})[mail.id] = mail
        self.publish(events.MailStored(mail))

    def forget(self, gone: Iterable[Mail]) -> None:
        for mail in gone:
            unread = self.unread.get(mail.recipient, {})
            if unread.pop(mail.id, None):
                self.publish(events.MailRemoved(mail))
                if not unread:
                    del self.unread[mail.recipient]


class MailWriter(Actor):
    def __init__(self, storage: Storage, mailbox: Address[Mailbox]) -> None:
        super().__init__("MailWriter")
        self.storage = storage
        self.mailbox = mailbox
        self.unerased: list[Mail] = []

    async def on_put(self, message: Put) -> None:
        """Group commit: the posts share one sync, and none is answered before it."""
        storage = self.storage
        group = [message, *await self.gather_puts()]
        mail = [one for put in group for one in (put.mail, *put.copies)]
        try:
            is_new = iter(await storage.run(Operation.MAIL_PUT, None, storage.mail.put_all, mail))
        except StoreError as error:
            for put in group:
                self.mailbox.tell(PutDone(put, error))
        else:
            for put in group:
                stored = tuple(one for one in (put.mail, *put.copies) if next(is_new))
                self.mailbox.tell(PutDone(put, stored))

    async def gather_puts(self) -> list[Put]:
        """Posts pass the other actors one by one, so a fast disk would split up a burst of them.

        A post that is alone does not wait.
        """
        puts, quiet = self.take_waiting(Put), 0
        while 0 < len(puts) < MAX_GROUP and quiet < QUIET_ROUNDS:
            await trio.lowlevel.checkpoint()
            more = self.take_waiting(Put)
            puts += more
            quiet = 0 if more else quiet + 1
        return puts

    async def on_recall(self, message: Recall) -> list[ThreadId]:
        table = self.storage.mail
        return await self.storage.run(Operation.MAIL_LIST, None, table.recipients, message.mail_id)

    async def on_erase(self, message: Erase) -> None:
        storage = self.storage
        for erase in (message, *self.take_waiting(Erase)):
            self.unerased += erase.mail
        try:
            await storage.run(Operation.MAIL_DISCARD, None, storage.mail.discard, self.unerased)
        except StoreError:
            # Tried again with the next batch. After a restart, a resume drops what has been read.
            return
        self.unerased = []
