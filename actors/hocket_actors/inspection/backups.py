"""Backing a folder up, and putting back what it has lost.

A backup is a runtime's folder itself. A restore replaces only what is missing or damaged, so it
never takes back anything that was synced since, and it deletes nothing.
"""

import contextlib
import itertools
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path

import attrs

from hocket_actors.errors import CorruptRollout, InvalidRequest, NewerFormat, StoreError
from hocket_actors.identity import ThreadId
from hocket_actors.inspection.survey import read_copy, refuse_codex_home, require_runtime_folder
from hocket_actors.stores.disk import DiskStorage, make_folder, sync_folder, write_whole
from hocket_actors.stores.rollout import History, decode
from hocket_actors.stores.sqlite import Database, SqliteEdges, SqliteMail


@attrs.frozen
class Restored:
    files: list[str]
    set_aside: Path | None
    """Where the damaged files that they replace have gone."""


def back_up(folder: Path, backup: Path) -> int:
    """All or nothing. Returns the number of rollouts."""
    require_runtime_folder(folder)
    refuse_codex_home(backup)
    _require_apart(folder, backup)
    if backup.exists() and not (backup.is_dir() and not any(backup.iterdir())):
        raise InvalidRequest(f"{backup} exists already; a backup never overwrites anything")
    make_folder(backup.absolute().parent)
    with (
        _locked(folder) as source,
        tempfile.TemporaryDirectory(".draft", dir=backup.absolute().parent) as scratch,
    ):
        draft = DiskStorage(Path(scratch, "backup"))
        draft.rollouts.folder.mkdir(parents=True)
        # The index is left out: it goes by the rollouts' times, which a copy does not keep.
        for database in source.edges, source.mail:
            _copy_database(database, draft.folder / database.path.name)
        threads = source.rollouts.threads()
        for thread in threads:
            write_whole(draft.rollouts.path(thread), source.rollouts.path(thread).read_bytes())
        draft.write_marker(source.read_marker())
        draft.folder.replace(backup.absolute())
        sync_folder(backup.absolute().parent)
    return len(threads)


def restore(folder: Path, backup: Path) -> Restored:
    """Each file is put back whole or not at all, so one that is cut short can be run again."""
    refuse_codex_home(folder)
    require_runtime_folder(backup)
    _require_apart(folder, backup)
    source = DiskStorage(backup)
    for database in source.edges, source.mail:
        if damage := _damage(database):
            raise StoreError(f"the backup is damaged: {damage}")
    DiskStorage(folder).claim()
    with _locked(folder) as target:
        lost = [thread for thread in source.rollouts.threads() if _needs(target, source, thread)]
        broken = [database for database in (target.edges, target.mail) if _damage(database)]
        marked = _has_marker(target)
        aside = next(path for path in _names_for_set_aside(folder) if not path.exists())
        make_folder(target.rollouts.folder)
        for thread in lost:
            _set_aside(target.rollouts.path(thread), aside)
            write_whole(target.rollouts.path(thread), source.rollouts.read(thread))
        for database in broken:
            _replace_database(target, database, backup / database.path.name, aside)
        if not marked:
            _set_aside(target.marker, aside)
            # Opening raises it above the epochs in the stored ids.
            target.write_marker(source.read_marker())
    files = [*map(target.rollouts.path, lost), *(database.path for database in broken)]
    files += [] if marked else [target.marker]
    names = [file.relative_to(folder).as_posix() for file in files]
    return Restored(names, aside if aside.exists() else None)


def remember_read_mail(storage: DiskStorage, database: SqliteMail) -> None:
    """What the histories have read must not be read again, nor its ids be given out again."""
    with database.transaction():
        for thread in storage.rollouts.threads():
            with contextlib.suppress(StoreError):
                database.remember(decode(thread, storage.rollouts.read(thread)).mail)


def _needs(target: DiskStorage, source: DiskStorage, thread: ThreadId) -> bool:
    saved, current = _history(source, thread), _history(target, thread)
    if saved and current:
        # Only mail is compared: a power cut may have taken back replies that the backup has.
        shared = zip(saved.mail, current.mail, strict=False)
        if saved.agent != current.agent or any(old != new for old, new in shared):
            raise InvalidRequest(f"{source.folder} is a backup of another tree: {thread} differs")
        # Cut short, as by a copy that failed.
        return (len(current.mail), current.turns) < (len(saved.mail), saved.turns)
    return current is None and (saved is not None or not target.rollouts.path(thread).exists())


def _history(storage: DiskStorage, thread: ThreadId) -> History | None:
    with contextlib.suppress(FileNotFoundError, CorruptRollout):
        return decode(thread, storage.rollouts.path(thread).read_bytes())
    return None


def _damage(database: SqliteEdges | SqliteMail) -> str | None:
    try:
        with read_copy(database) as copy:
            copy.all() if isinstance(copy, SqliteEdges) else copy.unread()
    except NewerFormat:
        raise
    except StoreError as error:
        return str(error)
    return None


def _copy_database(database: Database, to: Path) -> None:
    """With its log, if a crash left one. The copy has none."""
    with read_copy(database) as copy, contextlib.closing(sqlite3.connect(to)) as written:
        copy.connection.backup(written)


def _replace_database(storage: DiskStorage, broken: Database, saved: Path, aside: Path) -> None:
    draft = type(broken)(broken.path.with_suffix(".draft"))
    draft.delete()
    _copy_database(type(broken)(saved), draft.path)
    with contextlib.closing(draft):
        if isinstance(draft, SqliteMail):
            remember_read_mail(storage, draft)
    # The log must be gone for good before another file has the database's name.
    for file in broken.files:
        _set_aside(file, aside)
    draft.path.replace(broken.path)
    sync_folder(storage.folder)


def _set_aside(file: Path, aside: Path) -> None:
    if file.exists():
        make_folder(aside)
        shutil.move(file, aside)
        sync_folder(aside)
        sync_folder(file.parent)


def _names_for_set_aside(folder: Path) -> Iterator[Path]:
    return (folder / f"damaged-{number}" for number in itertools.count(1))


def _has_marker(storage: DiskStorage) -> bool:
    try:
        return storage.read_marker().epoch > 0
    except NewerFormat:
        raise
    except StoreError:
        return False


def _require_apart(folder: Path, backup: Path) -> None:
    if backup.resolve().is_relative_to(folder.resolve()):
        raise InvalidRequest(f"a backup must be outside the folder {folder}")


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[DiskStorage]:
    """Without opening it, which a damaged folder would refuse."""
    with contextlib.closing(DiskStorage(folder)) as storage:
        storage.lock()
        try:
            yield storage
        except sqlite3.Error as error:
            raise StoreError(f"a database could not be copied: {error}") from error
