"""Flaws in what is written, and in what a reload makes of it."""

from collections.abc import Sequence

import attrs
import trio

from hocket_actors import Agent, CorruptRollout, Mail, Status, ThreadId
from hocket_actors.actor import Actor, Envelope
from hocket_actors.identity import unnamed
from hocket_actors.mail import result_mail
from hocket_actors.mailbox import Discard, Mailbox, MailWriter, Peek, Post, Put
from hocket_actors.protocols import closing, loading
from hocket_actors.protocols.results import Received
from hocket_actors.registry import Confirm
from hocket_actors.residency import Acquire, Claim, Pin
from hocket_actors.stores.rollout import History, Record, Summary, decode
from hocket_actors.stores.storage import Operation
from hocket_actors.stores.thread_store import RolloutWriter, ThreadStore
from hocket_actors.tree import Tree
from hocket_actors.worker import Worker
from hocket_scenarios.defining import flaw
from hocket_scenarios.flaws.reports import issues, pulls


class AppendsAfterAnything(RolloutWriter):
    async def repair(self) -> None:
        pass


TORN_TAIL_KEPT = flaw(
    "torn-tail-kept",
    "A failed append is tried again right behind whatever part of it was written",
    urls=issues(24425) + pulls(24471, 24474),
    writer=AppendsAfterAnything,
)


class CountsWhatItUnderstands(RolloutWriter):
    def __init__(self, store: ThreadStore, history: History) -> None:
        super().__init__(store, history)
        self.next_ordinal = len(history.records)


ORDINAL_REUSED = flaw(
    "ordinal-reused",
    "A reload skips a last record that it does not understand, and uses its number again",
    urls=issues(35746, 40630, 43142, 44440),
    writer=CountsWhatItUnderstands,
)


class FlushesOnly(RolloutWriter):
    async def append(self, records: Sequence[Record], *, sync: bool) -> None:
        await super().append(records, sync=False)


NO_SYNC = flaw(
    "no-sync",
    "Mail leaves the Mailbox once it is written to the rollout, before it is synced",
    writer=FlushesOnly,
)


async def all_stored_mail_is_unread(
    tree: Tree, agent: Agent, history: History, rollout: RolloutWriter
) -> tuple[Mail, ...]:
    return await tree.mailbox.ask(Peek(agent))


HAND_OVER_REPEATED = flaw(
    "hand-over-repeated",
    "A reload reads all that is in the Mailbox, even mail that a crash left in the history too",
    recover_mail=all_stored_mail_is_unread,
)


async def assume_it_was_sent(
    tree: Tree, agent: Agent, stored: History | Summary, received: Received
) -> None:
    pass


RESULT_NOT_RESENT = flaw(
    "result-not-resent",
    "Recovery takes a turn whose end is recorded to have sent its result",
    resend_result=assume_it_was_sent,
)


class TrustsTheIndex(ThreadStore):
    async def is_current(self, thread: ThreadId, stamp: str) -> bool:
        return True


INDEX_TRUSTED = flaw(
    "index-trusted",
    "A row of the index is believed without a look at the rollout",
    thread_store=TrustsTheIndex,
)


class IndexesOnlyTheStatus(ThreadStore):
    async def put_index(self, summary: Summary, stamp: str) -> None:
        await super().put_index(attrs.evolve(summary, turns=0), stamp)


INDEX_FORGETS_TURNS = flaw(
    "index-forgets-turns",
    "An index row keeps an agent's status but not its count of turns",
    thread_store=IndexesOnlyTheStatus,
)


class CutsOffDamage(ThreadStore):
    async def read(self, thread: ThreadId) -> History:
        try:
            return await super().read(thread)
        except CorruptRollout:
            first_line = self.storage.rollouts.read(thread).partition(b"\n")[0]
            return decode(thread, first_line + b"\n{")


DAMAGE_TAKEN_FOR_TORN = flaw(
    "damage-taken-for-torn",
    "Any damage is taken for a torn write, so the next append would cut off synced history",
    thread_store=CutsOffDamage,
)


async def load_any_version(tree: Tree, agent: Agent) -> Pin:
    if agent.takes_slot:
        return await loading.load(tree, agent)
    ticket = await tree.residency.ask(Acquire(agent))
    if isinstance(ticket, Pin):
        return ticket
    setup = await tree.registry.ask(Confirm(agent))
    history = await tree.store.read(agent.thread)
    return await tree.design.rebuild(tree, ticket, setup, history, True)


VERSION_UNCHECKED = flaw(
    "version-unchecked",
    "A send loads any cold agent, even one with a V1 history, which takes no slot",
    load=load_any_version,
)


async def retire_and_delete(tree: Tree, claim: Claim) -> tuple[Agent, ...]:
    children = await closing.retire(tree, claim)
    storage, thread = tree.store.storage, claim.agent.thread
    await storage.run(Operation.ROLLOUT_TRUNCATE, thread, storage.rollouts.truncate, thread, 0)
    return children


CLOSE_DELETES_HISTORY = flaw(
    "close-deletes-history",
    "Closed is taken to mean deleted, so a close empties the rollout",
    retire=retire_and_delete,
)


class SyncsOnlyMail(RolloutWriter):
    async def append(self, records: Sequence[Record], *, sync: bool) -> None:
        await super().append(records, sync=any(isinstance(one, Mail) for one in records))


END_UNSYNCED = flaw(
    "end-unsynced",
    "A turn's answer is reported once its end is written to the rollout, before it is synced",
    writer=SyncsOnlyMail,
)


async def trust_what_was_read(
    tree: Tree, agent: Agent, history: History, rollout: RolloutWriter
) -> tuple[Mail, ...]:
    stored = await tree.mailbox.ask(Peek(agent))
    tree.mailbox.tell(Discard(tuple(mail for mail in stored if mail in history.mail)))
    return tuple(mail for mail in stored if mail not in history.mail)


RECOVERY_UNSYNCED = flaw(
    "recovery-unsynced",
    "A reload drops mail that it finds in the rollout, which a dead process may not have synced",
    recover_mail=trust_what_was_read,
)


class GivesUpForGood(Worker):
    async def end_turn(self, number: int, status: Status) -> None:
        await super().end_turn(number, status)
        self.owed_end = self.owed_result = None


OWED_WRITE_FORGOTTEN = flaw(
    "owed-write-forgotten",
    "An end or a result that the store would not take is dropped, and not written later",
    worker=GivesUpForGood,
)


class CountsFromOne(Mailbox):
    def identify(self, mail: Mail) -> Mail:
        self.ids_issued += 1
        return attrs.evolve(mail, id=mail.id or f"m{self.ids_issued}")


IDS_START_AGAIN = flaw(
    "ids-start-again",
    "Mail is numbered from 1 after each restart, so new mail can pass for old",
    mailbox=CountsFromOne,
)


class AnswersAtOnce(Mailbox):
    def on_post(self, message: Post) -> Mail:
        mail = self.identify(message.mail)
        self.current = Envelope(message, None)
        super().on_post(attrs.evolve(message, mail=mail))
        return mail


ANSWERED_BEFORE_COMMIT = flaw(
    "answered-before-commit",
    "A post is answered as it joins a group, before the group is committed",
    mailbox=AnswersAtOnce,
)


class CommitsEach(MailWriter):
    async def gather_puts(self) -> list[Put]:
        return []


class SharesNoCommit(Mailbox):
    def start(self, nursery: trio.Nursery) -> None:
        Actor.start(self, nursery)
        writer = CommitsEach(self.storage, self.address)
        writer.start(nursery)
        self.writer = writer.address


COMMIT_PER_POST = flaw(
    "commit-per-post", "Each post has a commit of its own", mailbox=SharesNoCommit
)


async def link_and_leave_the_task(tree: Tree, child: Agent, task: Mail) -> None:
    assert child.parent is not None
    await tree.mailbox.ask(Post(task))
    await tree.graph.upsert(child.parent, child.thread)


TASK_LEFT_BEHIND = flaw(
    "task-left-behind",
    "A spawn that cannot write its edge leaves its task in the Mailbox for good",
    link=link_and_leave_the_task,
)


async def look_in_the_wrong_order(
    tree: Tree, agent: Agent, stored: History | Summary, received: Received
) -> None:
    if result := result_mail(agent, stored.turns, stored.status):
        read = (await tree.store.read(result.recipient)).mail
        if result not in (*read, *await tree.mailbox.ask(Peek(unnamed(result.recipient)))):
            await tree.mailbox.ask(Post(result))


HISTORY_BEFORE_MAILBOX = flaw(
    "history-before-mailbox",
    "Recovery looks for a result in the history and then the Mailbox, and misses one that moves",
    resend_result=look_in_the_wrong_order,
)


class ClaimsAllIsSynced(RolloutWriter):
    def __init__(self, store: ThreadStore, history: History) -> None:
        super().__init__(store, history)
        self.synced = self.next_ordinal


SYNC_ASSUMED = flaw(
    "sync-assumed",
    "A reload marks all that it read as synced, so zeros from a later power cut pass for damage",
    writer=ClaimsAllIsSynced,
)
