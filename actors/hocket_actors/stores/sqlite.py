"""The three SQLite tables. Each has a file of its own, so that one can be lost without the rest."""

import contextlib
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import ClassVar

from hocket_actors.errors import NewerFormat, StoreError
from hocket_actors.identity import ThreadId
from hocket_actors.mail import Mail, epoch_of_mail
from hocket_actors.stores import wal
from hocket_actors.stores.rollout import UNREADABLE, converter
from hocket_actors.stores.storage import Edge, EdgeStatus

FORMAT = 1

_REMEDIES = "use `hocket store restore`, or start another with `hocket store recreate`"


class Database:
    """Connects on first use, so a database that is unavailable is tried again each time."""

    schema: ClassVar[str]
    synchronous: ClassVar[str] = "FULL"
    expendable: ClassVar[bool] = False
    """Whether an empty one may stand in for one that is missing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.files = path, Path(f"{path}-wal"), Path(f"{path}-shm")
        """The database, its write-ahead log, and the log's index."""
        self._connection: sqlite3.Connection | None = None
        self._log_begun = False

    @property
    def connection(self) -> sqlite3.Connection:
        return self._connection or self.connect(create=self.expendable)

    @property
    def is_missing(self) -> bool:
        return not self.path.exists() or self.path.stat().st_size == 0

    @property
    def has_other_tables(self) -> bool:
        """Whether the file is another program's. Asking creates nothing beside it."""
        uri = f"{self.path.absolute().as_uri()}?immutable=1"
        try:
            with contextlib.closing(sqlite3.connect(uri, uri=True)) as connection:
                rows = connection.execute("SELECT sql FROM sqlite_master WHERE sql IS NOT NULL")
                return any(sql not in self.schema for (sql,) in rows)
        except sqlite3.Error:
            return True

    def connect(self, *, create: bool) -> sqlite3.Connection:
        if self.is_missing and not create:
            raise StoreError(f"{self.path.name} is missing: {_REMEDIES}")
        wal.set_aside_if_foreign(*self.files)
        connection = sqlite3.connect(self.path, check_same_thread=False)
        try:
            self._prepare(connection, create)
        except BaseException:
            connection.close()
            raise
        self._connection, self._log_begun = connection, False
        return connection

    def _prepare(self, connection: sqlite3.Connection, create: bool) -> None:
        (found,) = connection.execute("PRAGMA user_version").fetchone()
        if found > FORMAT:
            raise NewerFormat(f"{self.path.name} has format {found}; this reads {FORMAT}")
        connection.execute(f"PRAGMA synchronous = {self.synchronous}")
        # `transaction` makes the checkpoints, and goes by the size of the log.
        connection.execute("PRAGMA wal_autocheckpoint = 0")
        connection.execute("PRAGMA journal_size_limit = 0")
        if found == 0:
            if not create:
                raise StoreError(f"{self.path.name} is not a database of Hocket's")
            connection.execute("PRAGMA journal_mode = WAL")
            connection.executescript(f"BEGIN; {self.schema} PRAGMA user_version = {FORMAT}; COMMIT")

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """One inside another is part of it."""
        connection, log = self.connection, self.files[1]
        if connection.in_transaction:
            yield connection
            return
        if not self._log_begun or (log.exists() and log.stat().st_size > wal.MAX_LOG_BYTES):
            self._log_begun = False
            wal.begin_log(connection)
            self._log_begun = True
        with connection:
            connection.execute("BEGIN")
            yield connection

    def verify(self) -> None:
        """Read every page."""
        (verdict,) = self.connection.execute("PRAGMA integrity_check(1)").fetchone()
        if verdict != "ok":
            raise StoreError(f"{self.path.name} is damaged: {verdict}")

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def delete(self) -> None:
        self.close()
        for file in reversed(self.files):
            file.unlink(missing_ok=True)


class SqliteIndex(Database):
    schema = (
        "CREATE TABLE threads (id TEXT PRIMARY KEY, stamp TEXT NOT NULL, summary TEXT NOT NULL);"
    )
    # A row that a power cut loses only makes the index lag.
    synchronous = "NORMAL"
    expendable = True

    def get(self, thread: ThreadId) -> tuple[str, str] | None:
        query = "SELECT stamp, summary FROM threads WHERE id = ?"
        row: tuple[str, str] | None = self.connection.execute(query, (thread,)).fetchone()
        return row

    def put(self, thread: ThreadId, stamp: str, summary: str) -> None:
        with self.transaction() as connection:
            connection.execute("REPLACE INTO threads VALUES (?, ?, ?)", (thread, stamp, summary))

    def all(self) -> dict[ThreadId, tuple[str, str]]:
        rows = self.connection.execute("SELECT id, stamp, summary FROM threads")
        return {thread: (stamp, summary) for thread, stamp, summary in rows}

    def clear(self) -> None:
        """Starts a new file, so this mends a damaged index too."""
        self.delete()


class SqliteEdges(Database):
    schema = """
        CREATE TABLE edges (
            parent TEXT NOT NULL,
            child TEXT PRIMARY KEY,
            status TEXT NOT NULL CHECK (status IN ('open', 'closed'))
        );
        CREATE INDEX edges_by_parent ON edges (parent, child);
    """

    def get(self, child: ThreadId) -> Edge | None:
        return next(iter(self._select("WHERE child = ?", child)), None)

    def put(self, edge: Edge) -> None:
        with self.transaction() as connection:
            row = edge.parent, edge.child, edge.status.value
            connection.execute("REPLACE INTO edges VALUES (?, ?, ?)", row)

    def children(self, parent: ThreadId) -> list[Edge]:
        return self._select("WHERE parent = ?", parent)

    def all(self) -> list[Edge]:
        return self._select("")

    def _select(self, where: str, *values: str) -> list[Edge]:
        query = f"SELECT parent, child, status FROM edges {where} ORDER BY child"
        rows = self.connection.execute(query, values)
        return [Edge(parent, child, EdgeStatus(status)) for parent, child, status in rows]


class SqliteMail(Database):
    # Read mail with a request id keeps its row, with no body, so that a retry is known for one.
    # A row with no recipient keeps the latest epoch in the ids of the mail that has gone.
    schema = """
        CREATE TABLE mail (
            position INTEGER PRIMARY KEY,
            recipient TEXT NOT NULL,
            id TEXT NOT NULL,
            body TEXT,
            UNIQUE (recipient, id)
        );
        CREATE INDEX unread_mail ON mail (position) WHERE body IS NOT NULL;
    """

    def put(self, mail: Mail) -> bool:
        with self.transaction() as connection:
            cursor = connection.execute(
                "INSERT OR IGNORE INTO mail (recipient, id, body) VALUES (?, ?, ?)",
                (mail.recipient, mail.id, converter.dumps(mail)),
            )
        return cursor.rowcount == 1

    def put_all(self, mail: Sequence[Mail]) -> list[bool]:
        with self.transaction():
            return [self.put(one) for one in mail]

    def discard(self, mail: Sequence[Mail]) -> None:
        with self.transaction() as connection:
            for one in mail:
                change = "UPDATE mail SET body = NULL" if one.has_request_id else "DELETE FROM mail"
                row = one.recipient, one.id
                connection.execute(f"{change} WHERE recipient = ? AND id = ?", row)
            self._remember_epoch(mail)

    def remember(self, mail: Sequence[Mail]) -> None:
        """Record mail as read, whether it was ever stored or not."""
        with self.transaction() as connection:
            connection.executemany(
                "INSERT OR IGNORE INTO mail (recipient, id) VALUES (?, ?)",
                ((one.recipient, one.id) for one in mail if one.has_request_id),
            )
            self.discard(mail)

    def _remember_epoch(self, mail: Iterable[Mail]) -> None:
        if epoch := max(map(epoch_of_mail, mail), default=0):
            older = "DELETE FROM mail WHERE recipient = '' AND CAST(substr(id, 2) AS INTEGER) < ?"
            self.connection.execute(older, (epoch,))
            newer = "INSERT OR IGNORE INTO mail (recipient, id) VALUES ('', ?)"
            self.connection.execute(newer, (f"m{epoch}-0",))

    def recipients(self, mail_id: str) -> list[ThreadId]:
        query = "SELECT recipient FROM mail WHERE id = ? ORDER BY recipient"
        return [recipient for (recipient,) in self.connection.execute(query, (mail_id,))]

    def latest_epoch(self) -> int:
        """Of the ids that the Mailbox made up, such as `m3-12`."""
        query = "SELECT max(CAST(substr(id, 2) AS INTEGER)) FROM mail WHERE id GLOB 'm[0-9]*'"
        return self.connection.execute(query).fetchone()[0] or 0

    def unread(self) -> list[Mail]:
        query = "SELECT body FROM mail WHERE body IS NOT NULL ORDER BY position"
        try:
            return [converter.loads(body, Mail) for (body,) in self.connection.execute(query)]
        except UNREADABLE as error:
            raise StoreError(f"{self.path.name} has a damaged row: {error}") from error
