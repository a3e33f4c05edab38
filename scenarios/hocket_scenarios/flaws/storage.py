"""Flaws in what is written, and in what a reload makes of it."""

from collections.abc import Sequence

from hocket_actors import Agent, Mail, ThreadId
from hocket_actors.mailbox import Peek
from hocket_actors.protocols import closing, loading
from hocket_actors.registry import Confirm
from hocket_actors.residency import Acquire, Claim, Pin
from hocket_actors.stores.rollout import History, Record, Summary
from hocket_actors.stores.storage import Operation
from hocket_actors.stores.thread_store import RolloutWriter, ThreadStore
from hocket_actors.tree import Tree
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


async def assume_it_was_sent(tree: Tree, agent: Agent, stored: History | Summary) -> None:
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
