"""What the runtime needs from storage. The tables block, so they are called through `run`."""

import enum
from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar, TypeVarTuple

import attrs

from hocket_actors.identity import ThreadId
from hocket_actors.mail import Mail

T = TypeVar("T")
Args = TypeVarTuple("Args")


class Operation(enum.Enum):
    """What the runtime asks of its stores. A fault strikes one of these."""

    ROLLOUT_LIST = "rollout", "list"
    ROLLOUT_READ = "rollout", "read"
    ROLLOUT_CREATE = "rollout", "create"
    ROLLOUT_APPEND = "rollout", "append"
    ROLLOUT_SYNC = "rollout", "sync"
    ROLLOUT_TRUNCATE = "rollout", "truncate"
    INDEX_READ = "index", "read"
    INDEX_PUT = "index", "put"
    GRAPH_LIST = "graph", "list"
    GRAPH_PUT = "graph", "put"
    MAIL_LIST = "mail", "list"
    MAIL_PUT = "mail", "put"
    MAIL_DISCARD = "mail", "discard"

    def __init__(self, store: str, verb: str) -> None:
        self.store = store
        self.label = f"{store} {verb}"
        self.writes = verb not in ("list", "read")


class EdgeStatus(enum.StrEnum):
    OPEN = "open"
    CLOSED = "closed"


@attrs.frozen
class Edge:
    parent: ThreadId
    child: ThreadId
    status: EdgeStatus


class RolloutFiles(Protocol):
    def threads(self) -> list[ThreadId]:
        """Every thread with a rollout, in order."""

    def read(self, thread: ThreadId) -> bytes: ...

    def stamp(self, thread: ThreadId) -> str:
        """Changes whenever the rollout does."""

    def create(self, thread: ThreadId, data: bytes) -> None:
        """All or nothing, synced, and never over an existing rollout."""

    def append(self, thread: ThreadId, data: bytes, sync: bool) -> None:
        """If this fails, any part of `data` may have been written."""

    def sync(self, thread: ThreadId) -> None: ...

    def truncate(self, thread: ThreadId, size: int) -> None: ...


class IndexTable(Protocol):
    def get(self, thread: ThreadId) -> tuple[str, str] | None:
        """The stamp of the rollout when it was indexed, and its summary."""

    def put(self, thread: ThreadId, stamp: str, summary: str) -> None: ...

    def clear(self) -> None: ...


class EdgeTable(Protocol):
    def get(self, child: ThreadId) -> Edge | None: ...

    def put(self, edge: Edge) -> None: ...

    def children(self, parent: ThreadId) -> list[Edge]:
        """By child id."""

    def all(self) -> list[Edge]:
        """By child id."""


class MailTable(Protocol):
    def put(self, mail: Mail) -> bool:
        """False, and no change, if the table has or remembers this id for the recipient."""

    def put_all(self, mail: Sequence[Mail]) -> list[bool]:
        """`put` each, in one commit."""

    def discard(self, mail: Sequence[Mail]) -> None:
        """Drop the mail. A request id is remembered, so that a retry is known for one."""

    def recipients(self, mail_id: str) -> list[ThreadId]:
        """Those for whom the table has or remembers this id."""

    def unread(self) -> list[Mail]:
        """In the order stored."""


class Storage(Protocol):
    @property
    def epoch(self) -> int:
        """Larger on each opening, which keeps ids unique across restarts."""

    @property
    def rollouts(self) -> RolloutFiles: ...

    @property
    def index(self) -> IndexTable: ...

    @property
    def edges(self) -> EdgeTable: ...

    @property
    def mail(self) -> MailTable: ...

    async def run(
        self,
        operation: Operation,
        thread: ThreadId | None,
        work: Callable[[*Args], T],
        *args: *Args,
    ) -> T:
        """Do blocking work, or raise `StoreError`. A cancelled call has done nothing."""

    def abandon(self) -> None:
        """The runtime is ending: cancel even the calls that have begun, and take no more."""
