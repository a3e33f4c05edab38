"""Storage in memory, for exploring: fast, with faults on demand, and able to lose power."""

import enum
from collections.abc import Callable, Sequence
from typing import TypeVar, TypeVarTuple

import attrs
import trio

from hocket_actors.errors import MissingRollout, StoreError
from hocket_actors.identity import ThreadId
from hocket_actors.mail import Mail
from hocket_actors.stores.storage import Edge, Operation

T = TypeVar("T")
Args = TypeVarTuple("Args")

STALL_SECONDS = 10_000.0


class Fault(enum.Enum):
    """How an operation on a `MemoryDisk` can go wrong."""

    FAIL = "fail"
    """Nothing is done: a full disk, an unavailable database, an index that lags."""
    TEAR = "tear"
    """An append writes half of its bytes and fails. Anything else just fails."""
    UNSYNCED = "unsynced"
    """An append writes all of its bytes, and fails to sync them. Anything else just fails."""
    ZEROS = "zeros"
    """Like `UNSYNCED`, but the first half of its bytes never reach the disk, and read as zeros."""
    STALL = "stall"
    """The operation succeeds after `STALL_SECONDS`. As on a real disk, a cancelled caller waits."""
    LATE = "late"
    """The operation is done at once, and answers after `STALL_SECONDS`: what it read may be old."""

    def __repr__(self) -> str:
        return self.value


@attrs.define
class MemoryFile:
    data: bytes
    synced: int
    changes: int = 0


class MemoryRollouts:
    def __init__(self) -> None:
        self.files: dict[ThreadId, MemoryFile] = {}
        self.fault: Fault | None = None

    def threads(self) -> list[ThreadId]:
        return sorted(self.files)

    def read(self, thread: ThreadId) -> bytes:
        return self._file(thread).data

    def stamp(self, thread: ThreadId) -> str:
        file = self._file(thread)
        return f"{len(file.data)}:{file.changes}"

    def create(self, thread: ThreadId, data: bytes) -> None:
        if thread in self.files:
            raise StoreError(f"{thread} already has a rollout")
        self.files[thread] = MemoryFile(data, len(data))

    def append(self, thread: ThreadId, data: bytes, sync: bool) -> None:
        fault, self.fault = self.fault, None
        file = self._file(thread)
        half = len(data) // 2
        if fault is Fault.TEAR:
            data = data[:half]
        elif fault is Fault.ZEROS:
            data = bytes(half) + data[half:]
        file.data += data
        file.changes += 1
        if fault is not None:
            raise StoreError(f"rollout append failed (injected: {fault.value})")
        if sync:
            file.synced = len(file.data)

    def sync(self, thread: ThreadId) -> None:
        file = self._file(thread)
        file.synced = len(file.data)

    def truncate(self, thread: ThreadId, size: int) -> None:
        file = self._file(thread)
        file.data = file.data[:size]
        file.synced = len(file.data)
        file.changes += 1

    def _file(self, thread: ThreadId) -> MemoryFile:
        if thread not in self.files:
            raise MissingRollout(f"{thread} has no rollout")
        return self.files[thread]


class MemoryIndex:
    def __init__(self) -> None:
        self.rows: dict[ThreadId, tuple[str, str]] = {}

    def get(self, thread: ThreadId) -> tuple[str, str] | None:
        return self.rows.get(thread)

    def put(self, thread: ThreadId, stamp: str, summary: str) -> None:
        self.rows[thread] = stamp, summary

    def clear(self) -> None:
        self.rows.clear()


class MemoryEdges:
    def __init__(self) -> None:
        self._incoming: dict[ThreadId, Edge] = {}
        self._outgoing: dict[ThreadId, set[ThreadId]] = {}

    def get(self, child: ThreadId) -> Edge | None:
        return self._incoming.get(child)

    def put(self, edge: Edge) -> None:
        if old := self._incoming.get(edge.child):
            self._outgoing[old.parent].remove(edge.child)
        self._incoming[edge.child] = edge
        self._outgoing.setdefault(edge.parent, set()).add(edge.child)

    def children(self, parent: ThreadId) -> list[Edge]:
        return [self._incoming[child] for child in sorted(self._outgoing.get(parent, ()))]

    def all(self) -> list[Edge]:
        return [self._incoming[child] for child in sorted(self._incoming)]


class MemoryMail:
    def __init__(self) -> None:
        self._rows: dict[tuple[ThreadId, str], Mail | None] = {}

    def put(self, mail: Mail) -> bool:
        if (mail.recipient, mail.id) in self._rows:
            return False
        self._rows[mail.recipient, mail.id] = mail
        return True

    def put_all(self, mail: Sequence[Mail]) -> list[bool]:
        return [self.put(one) for one in mail]

    def discard(self, mail: Sequence[Mail]) -> None:
        for one in mail:
            if not one.has_request_id:
                self._rows.pop((one.recipient, one.id), None)
            elif (one.recipient, one.id) in self._rows:
                self._rows[one.recipient, one.id] = None

    def recipients(self, mail_id: str) -> list[ThreadId]:
        return sorted(recipient for recipient, known in self._rows if known == mail_id)

    def unread(self) -> list[Mail]:
        return [mail for mail in self._rows.values() if mail is not None]


class MemoryDisk:
    """What outlives a runtime. `open_runtime(disk, ...)` is a start or a restart."""

    def __init__(self) -> None:
        self.epoch = 0
        self.rollouts = MemoryRollouts()
        self.index = MemoryIndex()
        self.edges = MemoryEdges()
        self.mail = MemoryMail()

    def open(
        self,
        inject: Callable[[Operation, ThreadId | None], Fault | None] = lambda *_: None,
        touch: Callable[[Operation, ThreadId | None], None] = lambda *_: None,
        leave: Callable[[], None] = lambda: None,
    ) -> "MemoryStorage":
        """`inject` picks each operation's fault. Its step calls `touch` first and `leave` last."""
        self.epoch += 1
        return MemoryStorage(self, inject, touch, leave)

    @property
    def has_unsynced_data(self) -> bool:
        return any(file.synced < len(file.data) for file in self.rollouts.files.values())

    def lose_power(
        self,
        surviving: Callable[[int], int] = lambda unsynced: 0,
        zeroed: Callable[[int], int] = lambda kept: 0,
    ) -> None:
        """Of each rollout's unsynced bytes, keep as many as `surviving` says.

        A disk writes pages in any order, so the first `zeroed` of those may read as zeros.
        """
        for _, file in sorted(self.rollouts.files.items()):
            if unsynced := len(file.data) - file.synced:
                kept = file.data[file.synced :][: surviving(unsynced)]
                hole = zeroed(len(kept))
                file.data = file.data[: file.synced] + bytes(hole) + kept[hole:]
                file.synced = len(file.data)
                file.changes += 1


class MemoryStorage:
    def __init__(
        self,
        disk: MemoryDisk,
        inject: Callable[[Operation, ThreadId | None], Fault | None],
        touch: Callable[[Operation, ThreadId | None], None],
        leave: Callable[[], None],
    ) -> None:
        self.epoch = disk.epoch
        self.rollouts = disk.rollouts
        self.index = disk.index
        self.edges = disk.edges
        self.mail = disk.mail
        self._inject = inject
        self._touch = touch
        self._leave = leave
        self._stalls: list[trio.CancelScope] = []

    async def run(
        self,
        operation: Operation,
        thread: ThreadId | None,
        work: Callable[[*Args], T],
        *args: *Args,
    ) -> T:
        # Other tasks run while a real disk works, so they must be able to here.
        await trio.lowlevel.checkpoint()
        fault = self._inject(operation, thread)
        if fault is Fault.STALL:
            await self._stall()
        self._touch(operation, thread)
        if fault is not None and fault not in (Fault.STALL, Fault.LATE):
            if fault is Fault.FAIL or operation is not Operation.ROLLOUT_APPEND:
                raise StoreError(f"{operation.label} failed (injected: {fault.value})")
            self.rollouts.fault = fault
        try:
            result = work(*args)
        finally:
            self._leave()
        if fault is Fault.LATE:
            await self._stall()
        return result

    def abandon(self) -> None:
        for stall in self._stalls:
            stall.cancel()

    async def _stall(self) -> None:
        with trio.CancelScope(shield=True) as stall:
            self._stalls.append(stall)
            try:
                return await trio.sleep(STALL_SECONDS)
            finally:
                self._stalls.remove(stall)
        await trio.lowlevel.checkpoint_if_cancelled()
        raise StoreError("the disk was closed during a call to it")
