"""The ThreadStore: rollouts, which are the authority, and an index that may lag (F4)."""

import contextlib
from collections.abc import Sequence

from hocket_actors.errors import StoreError
from hocket_actors.identity import Agent, ThreadId
from hocket_actors.status import PENDING_INIT
from hocket_actors.stores.rollout import (
    UNREADABLE,
    History,
    Meta,
    Record,
    Summary,
    converter,
    decode,
    encode,
)
from hocket_actors.stores.storage import Operation, Storage


class ThreadStore:
    def __init__(self, storage: Storage) -> None:
        self.storage = storage

    async def threads(self) -> list[ThreadId]:
        return await self.storage.run(Operation.ROLLOUT_LIST, None, self.storage.rollouts.threads)

    async def is_empty(self) -> bool:
        return not await self.threads()

    async def create(self, agent: Agent) -> History:
        records = (Meta(agent),)
        data = encode(records, 0)
        await self.storage.run(
            Operation.ROLLOUT_CREATE, agent.thread, self.storage.rollouts.create, agent.thread, data
        )
        return History(agent, 0, PENDING_INIT, records, (0,), len(data))

    async def read(self, thread: ThreadId) -> History:
        return await self.storage.run(
            Operation.ROLLOUT_READ,
            thread,
            lambda: decode(thread, self.storage.rollouts.read(thread)),
        )

    async def sync(self, thread: ThreadId) -> None:
        await self.storage.run(Operation.ROLLOUT_SYNC, thread, self.storage.rollouts.sync, thread)

    async def summary(self, thread: ThreadId) -> Summary:
        """From the index if it has this very state of the rollout, and else from the rollout."""
        storage = self.storage
        with contextlib.suppress(StoreError, *UNREADABLE):
            row = await storage.run(Operation.INDEX_READ, thread, storage.index.get, thread)
            if row and await self.is_current(thread, row[0]):
                return converter.loads(row[1], Summary)
        return (await self.read(thread)).summary

    async def is_current(self, thread: ThreadId, stamp: str) -> bool:
        return stamp == await self.stamp(thread)

    async def stamp(self, thread: ThreadId) -> str:
        storage = self.storage
        return await storage.run(Operation.ROLLOUT_READ, thread, storage.rollouts.stamp, thread)

    async def put_index(self, summary: Summary, stamp: str) -> None:
        thread, storage = summary.agent.thread, self.storage
        await storage.run(
            Operation.INDEX_PUT, thread, storage.index.put, thread, stamp, converter.dumps(summary)
        )

    async def rebuild_index(self) -> dict[ThreadId, StoreError]:
        """F4. Returns the rollouts that could not be read."""
        await self.storage.run(Operation.INDEX_PUT, None, self.storage.index.clear)
        unreadable = {}
        for thread in await self.threads():
            try:
                stamp = await self.stamp(thread)
                history = await self.read(thread)
            except StoreError as error:
                unreadable[thread] = error
            else:
                await self.put_index(history.summary, stamp)
        return unreadable


class RolloutWriter:
    """Appends to one rollout. An append that fails is undone before anything else is written."""

    def __init__(self, store: ThreadStore, history: History) -> None:
        self.store = store
        self.thread = history.agent.thread
        self.summary = history.summary
        self.next_ordinal = history.ordinals[-1] + 1
        self.size = history.size
        self.torn = history.torn
        self.separator = b"\n" if history.unterminated else b""
        # Whoever wrote last may have died before its sync.
        self.synced = 0

    @property
    def turns(self) -> int:
        return self.summary.turns

    async def append(self, records: Sequence[Record], *, sync: bool) -> None:
        storage = self.store.storage
        await self.repair()
        data = self.separator + encode(records, self.next_ordinal, self.synced)
        self.torn = True
        await storage.run(
            Operation.ROLLOUT_APPEND, self.thread, storage.rollouts.append, self.thread, data, sync
        )
        self.torn = False
        self.separator = b""
        self.size += len(data)
        self.next_ordinal += len(records)
        self.summary = self.summary.after(records)
        if sync:
            self.synced = self.next_ordinal

    async def repair(self) -> None:
        if self.torn:
            storage, thread = self.store.storage, self.thread
            await storage.run(
                Operation.ROLLOUT_TRUNCATE, thread, storage.rollouts.truncate, thread, self.size
            )
            self.torn = False

    async def save(self) -> None:
        """Sync the rollout, and index it if the index can be written."""
        storage = self.store.storage

        def sync() -> str:
            storage.rollouts.sync(self.thread)
            return storage.rollouts.stamp(self.thread)

        await self.repair()
        stamp = await storage.run(Operation.ROLLOUT_SYNC, self.thread, sync)
        with contextlib.suppress(StoreError):
            await self.store.put_index(self.summary, stamp)
