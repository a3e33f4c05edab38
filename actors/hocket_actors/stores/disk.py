"""Storage in a folder.

hocket.json            the format, and how often the folder was opened
hocket.lock            held by the one process that may write
rollouts/<id>.jsonl    one per thread
index.sqlite  graph.sqlite  mail.sqlite
"""

import contextlib
import fnmatch
import json
import logging
import os
import sqlite3
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import TypeVar, TypeVarTuple

import attrs
import filelock
import trio

from hocket_actors.errors import (
    FolderInUse,
    MissingRollout,
    NewerFormat,
    OutcomeUnknown,
    StoreError,
)
from hocket_actors.identity import ThreadId, epoch_of, is_thread_id, parse_thread_id
from hocket_actors.inspection.codex.layout import is_codex_home
from hocket_actors.stores.blocking import BlockingCalls
from hocket_actors.stores.rollout import UNREADABLE, converter
from hocket_actors.stores.sqlite import Database, SqliteEdges, SqliteIndex, SqliteMail
from hocket_actors.stores.storage import Operation

T = TypeVar("T")
Args = TypeVarTuple("Args")

FORMAT = 1
MAX_ROLLOUT_BYTES = 1 << 30

# What file systems, desktops and version control leave in a folder that nobody has used.
_LITTER = (
    *("lost+found", ".snapshot", ".snapshots", ".zfs", ".nfs*", ".Trash*", ".directory"),
    *(".DS_Store", "._*", ".fseventsd", ".Spotlight-V100", ".TemporaryItems", ".localized"),
    *("Thumbs.db", "desktop.ini", "System Volume Information", "$RECYCLE.BIN"),
    *(".gitkeep", ".keep", ".gitignore", ".gitattributes"),
)

logger = logging.getLogger("hocket_actors")


class DiskRollouts:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, thread: ThreadId) -> Path:
        return self.folder / f"{parse_thread_id(thread)}.jsonl"

    def threads(self) -> list[ThreadId]:
        stems = (path.stem for path in self.folder.glob("*.jsonl"))
        return sorted(ThreadId(stem) for stem in stems if is_thread_id(stem))

    def read(self, thread: ThreadId) -> bytes:
        self._check_size(thread, 0)
        return self.path(thread).read_bytes()

    def stamp(self, thread: ThreadId) -> str:
        stat = self._stat(thread)
        return f"{stat.st_size}:{stat.st_mtime_ns}"

    def create(self, thread: ThreadId, data: bytes) -> None:
        if self.path(thread).exists():
            raise StoreError(f"{thread} already has a rollout")
        write_whole(self.path(thread), data)

    def append(self, thread: ThreadId, data: bytes, sync: bool) -> None:
        self._check_size(thread, len(data))
        with self.path(thread).open("ab") as file:
            file.write(data)
            if sync:
                file.flush()
                os.fsync(file.fileno())

    def sync(self, thread: ThreadId) -> None:
        self.append(thread, b"", True)

    def truncate(self, thread: ThreadId, size: int) -> None:
        if self._stat(thread).st_size > size:
            os.truncate(self.path(thread), size)
        self.sync(thread)

    def _stat(self, thread: ThreadId) -> os.stat_result:
        try:
            return self.path(thread).stat()
        except FileNotFoundError:
            raise MissingRollout(f"{thread} has no rollout at {self.path(thread)}") from None

    def _check_size(self, thread: ThreadId, more: int) -> None:
        if self._stat(thread).st_size + more > MAX_ROLLOUT_BYTES:
            raise StoreError(f"rollout {thread} is past the limit of {MAX_ROLLOUT_BYTES:,} bytes")


@attrs.frozen
class Marker:
    """What `hocket.json` holds."""

    epoch: int
    codex: bool = False


class DiskStorage:
    """Constructing one touches nothing. A writer must hold the lock: see `open_disk_storage`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.epoch = 0
        self.marker = folder / "hocket.json"
        self.lock_file = folder / "hocket.lock"
        self.rollouts = DiskRollouts(folder / "rollouts")
        self.index = SqliteIndex(folder / "index.sqlite")
        self.edges = SqliteEdges(folder / "graph.sqlite")
        self.mail = SqliteMail(folder / "mail.sqlite")
        self.databases = self.index, self.edges, self.mail
        self._lock = filelock.FileLock(self.lock_file, thread_local=False)
        self._calls = BlockingCalls()
        # One call at a time per database, and a slow store cannot use up another's threads.
        self._limiters = {
            store: trio.CapacityLimiter(threads)
            for store, threads in {"rollout": 32, "index": 1, "graph": 1, "mail": 1}.items()
        }

    async def run(
        self,
        operation: Operation,
        thread: ThreadId | None,
        work: Callable[[*Args], T],
        *args: *Args,
    ) -> T:
        try:
            async with self._limiters[operation.store]:
                return await self._calls.finish(work, *args)
        except sqlite3.Error as error:
            file = self.folder / f"{operation.store}.sqlite"
            raise StoreError(f"{operation.label} failed in {file}: {error}") from error
        except OSError as error:
            raise StoreError(f"{operation.label} failed in {self.folder}: {error}") from error

    def abandon(self) -> None:
        self._calls.abandon()

    async def open(self, codex: bool | None) -> None:
        try:
            await self._calls.begin(self._open, codex)
        except (OSError, sqlite3.Error) as error:
            raise StoreError(f"cannot open {self.folder}: {error}") from error

    def lock(self) -> None:
        """Until `close`."""
        try:
            self._lock.acquire(blocking=False)
        except filelock.Timeout:
            raise FolderInUse(f"another runtime has {self.folder} open") from None

    def claim(self) -> None:
        """Make the folder if it is not a runtime's yet, unless it holds other things."""
        if self.marker.exists() or self.rollouts.threads():
            return
        if is_codex_home(self.folder):
            raise StoreError(f"{self.folder} is a Codex home: give the runtime a folder of its own")
        if others := self._other_things():
            names = ", ".join(map(repr, others[:3])) + (" and more" if others[3:] else "")
            raise StoreError(
                f"{self.folder} is neither empty nor a runtime's folder: it has {names}"
            )
        make_folder(self.folder)

    def _other_things(self) -> list[str]:
        """All but litter, and what a first opening or a restore leaves if it is cut short."""
        ours = [*_LITTER, self.lock_file.name, "hocket.draft", "damaged-[0-9]*"]
        # The lock is made first. Without it, a name alone does not make a file ours.
        begun = self.lock_file.exists()
        if begun or not any(self.rollouts.folder.glob("*")):
            ours.append(self.rollouts.folder.name)
        for database in self.databases:
            if begun or database.is_missing or not database.has_other_tables:
                name, stem = database.path.name, database.path.stem
                ours += name, f"{name}-*", f"{stem}.draft*"
        names = sorted(path.name for path in self.folder.glob("*"))
        return [name for name in names if not any(fnmatch.fnmatch(name, one) for one in ours)]

    def _open(self, codex: bool | None) -> None:
        """Take the lock and begin a new epoch."""
        self.claim()
        self.lock()
        stored = self.read_marker()
        if stored.epoch and codex not in (None, stored.codex):  # They keep different promises.
            whose = "a design of Codex" if stored.codex else "Hocket's design"
            raise StoreError(f"{self.folder} was written by {whose}, and no other may open it")
        for database in self.databases:
            if stored.epoch == 0:
                database.connect(create=True)
            else:
                _refuse_if_newer(database)
        self.rollouts.folder.mkdir(exist_ok=True)
        self.epoch = max(stored.epoch, self._latest_epoch_in_ids()) + 1
        # Written last: once it exists, a missing database is one that has been lost.
        self.write_marker(Marker(self.epoch, codex or stored.codex))

    def write_marker(self, marker: Marker) -> None:
        fields = attrs.asdict(marker, filter=lambda field, value: bool(value))
        write_whole(self.marker, f"{json.dumps({'format': FORMAT, **fields})}\n".encode())

    def _latest_epoch_in_ids(self) -> int:
        """A marker from a backup lags, and mail under an id used before would pass for a retry."""
        latest = max(map(epoch_of, self.rollouts.threads()), default=0)
        with contextlib.suppress(StoreError, sqlite3.Error):  # Reported by whoever needs the mail.
            latest = max(latest, self.mail.latest_epoch())
        return latest

    def read_marker(self) -> Marker:
        path = self.marker
        if not path.exists():
            if self.rollouts.threads():
                raise StoreError(f"{self.folder} has rollouts but no hocket.json")
            return Marker(0)
        try:
            marker = json.loads(path.read_bytes())
            if marker["format"] > FORMAT:
                raise NewerFormat(f"{path} has format {marker['format']}; this reads {FORMAT}")
            if (epoch := converter.structure(marker["epoch"], int)) not in range(1, 10**17):
                raise ValueError("the epoch is out of range")
        except UNREADABLE as error:
            raise StoreError(f"{path} is damaged: {error!r}") from error
        return Marker(epoch, marker.get("codex") is True)

    def close(self) -> None:
        """M7: nobody else may open the folder until every write has ended, abandoned or not."""
        self._calls.drain()
        for database in self.databases:
            database.close()
        self._lock.release()


@contextlib.asynccontextmanager
async def open_disk_storage(
    folder: str | os.PathLike[str], patience: float = 30.0, *, codex: bool | None = None
) -> AsyncIterator[DiskStorage]:
    """Opening and closing each wait at most `patience` seconds for the disk.

    `codex` says whether a design of Codex will write to it. None is for a repair.
    """
    storage = DiskStorage(Path(folder).absolute())
    try:
        with trio.move_on_after(patience) as opening:
            await storage.open(codex)
        if opening.cancelled_caught:
            raise OutcomeUnknown(f"{storage.folder} has not opened after {patience:g} s")
        yield storage
    finally:
        with trio.move_on_after(patience, shield=True) as closing:
            await trio.to_thread.run_sync(storage.close, abandon_on_cancel=True)
        if closing.cancelled_caught:
            logger.warning("%s stays locked until its disk answers", storage.folder)


def _refuse_if_newer(database: Database) -> None:
    """Any other fault is reported by the operations that need this database."""
    try:
        database.connect(create=False)
    except NewerFormat:
        raise
    except (StoreError, OSError, sqlite3.Error):
        pass


def write_whole(path: Path, data: bytes) -> None:
    draft = path.with_suffix(".draft")
    with draft.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    sync_folder(path.parent)


def make_folder(path: Path) -> None:
    """Syncs every folder above it: an earlier call may have made some of them, and crashed."""
    path.mkdir(parents=True, exist_ok=True)
    device = path.stat().st_dev
    for parent in path.resolve().parents:
        if parent.stat().st_dev != device:
            break
        with contextlib.suppress(PermissionError):  # It may be entered, but not opened.
            sync_folder(parent)


def sync_folder(path: Path) -> None:
    # Windows cannot open a folder, and needs no such sync.
    if os.name == "posix":
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
