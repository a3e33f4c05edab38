"""Reads every store of a folder, and writes nothing to it."""

import contextlib
import shutil
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import attrs

from hocket_actors.errors import NewerFormat, StoreError
from hocket_actors.identity import ROOT_THREAD, ThreadId
from hocket_actors.inspection.codex.layout import is_codex_home
from hocket_actors.inspection.walk import Node, walk
from hocket_actors.mail import Mail
from hocket_actors.stores.disk import DiskStorage
from hocket_actors.stores.rollout import Summary, decode
from hocket_actors.stores.sqlite import Database, SqliteEdges, SqliteIndex, SqliteMail
from hocket_actors.stores.storage import Edge

D = TypeVar("D", bound=Database)
T = TypeVar("T")


@attrs.frozen
class Digest:
    """What the checks need of a rollout, which may be too large to keep."""

    summary: Summary
    stamp: str
    torn: bool
    in_sequence: bool
    mail_ids: Counter[str]


@attrs.define
class Survey:
    rollouts: dict[ThreadId, Digest] = attrs.Factory(dict)
    unreadable: dict[ThreadId, str] = attrs.Factory(dict)
    edges: dict[ThreadId, Edge] = attrs.Factory(dict)
    """By child."""
    unread: dict[ThreadId, list[Mail]] = attrs.Factory(dict)
    index: dict[ThreadId, tuple[str, str]] = attrs.Factory(dict)
    unavailable: dict[str, str] = attrs.Factory(dict)
    """Why `graph`, `mail` or `index` could not be read."""
    changed: bool = False
    """Whether the folder was written to meanwhile, so that the stores may only seem to disagree."""

    def exists(self, thread: ThreadId) -> bool:
        return thread in self.rollouts or thread in self.unreadable

    def nodes(self) -> Iterator[Node]:
        """Each thread that any store names, depth-first: the root's tree, and then the rest."""
        return walk({*self.rollouts, *self.unreadable, *self.unread}, self.edges, {ROOT_THREAD})


def holds_only_codex(folder: Path) -> bool:
    """A runtime's folder stays one, whatever else is in it."""
    return not DiskStorage(folder).marker.exists() and is_codex_home(folder)


def refuse_codex_home(folder: Path) -> None:
    if holds_only_codex(folder):
        raise StoreError(f"{folder} is a Codex home, which only `show` and `check` can read")


def require_runtime_folder(folder: Path) -> None:
    if not folder.is_dir():
        raise StoreError(f"there is no folder {folder}")
    refuse_codex_home(folder)
    if DiskStorage(folder).read_marker().epoch == 0:
        raise StoreError(f"{folder} is not a runtime's folder: it has no hocket.json")


def take_survey(folder: Path) -> Survey:
    require_runtime_folder(folder)
    storage, survey = DiskStorage(folder), Survey()
    before = _fingerprint(folder)
    for thread in storage.rollouts.threads():
        try:
            survey.rollouts[thread] = _digest(storage, thread)
        except (StoreError, OSError) as error:
            survey.unreadable[thread] = str(error)
    for edge in _read(survey, storage.edges, SqliteEdges.all) or ():
        survey.edges[edge.child] = edge
    for mail in _read(survey, storage.mail, SqliteMail.unread) or ():
        survey.unread.setdefault(mail.recipient, []).append(mail)
    survey.index = _read(survey, storage.index, SqliteIndex.all) or {}
    survey.changed = _fingerprint(folder) != before
    return survey


def _digest(storage: DiskStorage, thread: ThreadId) -> Digest:
    stamp = storage.rollouts.stamp(thread)
    history = decode(thread, storage.rollouts.read(thread))
    return Digest(
        history.summary,
        stamp,
        history.torn,
        history.ordinals == tuple(range(len(history.ordinals))),
        Counter(mail.id for mail in history.mail),
    )


@contextlib.contextmanager
def private_copy(database: Path) -> Iterator[Path]:
    """With its log. Even a read-only SQLite connection writes files beside its database."""
    with tempfile.TemporaryDirectory() as scratch:
        for name in database.name, f"{database.name}-wal", f"{database.name}-journal":
            with contextlib.suppress(FileNotFoundError, IsADirectoryError):
                shutil.copyfile(database.with_name(name), Path(scratch, name))
        yield Path(scratch, database.name)


@contextlib.contextmanager
def read_copy(database: D) -> Iterator[D]:
    """A verified private copy."""
    with private_copy(database.path) as path:
        copy = type(database)(path)
        try:
            copy.verify()
            yield copy
        except (ValueError, sqlite3.Error) as error:
            raise StoreError(f"{database.path.name} is unreadable: {error}") from error
        finally:
            copy.close()


def _read(survey: Survey, database: D, rows: Callable[[D], T]) -> T | None:
    try:
        with read_copy(database) as copy:
            return rows(copy)
    except NewerFormat:
        raise
    except StoreError as error:
        survey.unavailable[database.path.stem] = str(error)
    except OSError as error:
        survey.unavailable[database.path.stem] = f"{database.path.name} is unreadable: {error}"
    return None


def _fingerprint(folder: Path) -> dict[Path, tuple[int, int]]:
    return stamps((*folder.glob("*.sqlite"), *folder.glob("*-wal"), *folder.glob("rollouts/*")))


def stamps(paths: Iterable[Path]) -> dict[Path, tuple[int, int]]:
    found = {}
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            stat = path.stat()
            found[path] = stat.st_size, stat.st_mtime_ns
    return found
