"""SQLite. A run gets a private copy of a real database, as even a reader writes beside it."""

import hashlib
import os
import shutil
from collections.abc import Iterable
from contextlib import closing, suppress
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qs, quote, unquote, urlsplit

from hocket._boundary.rules import WRITES, Forbidden
from hocket._cpython import sqlite
from hocket._data.clock import real_seconds
from hocket._engine import (
    Control,
    Function,
    Part,
    Patches,
    Run,
    RunState,
    active,
    leaves,
    uncontrolled,
)
from hocket._world.file_locks import note_a_connection, one_at_a_time, take_turns_at_sqlite
from hocket._world.file_races import EVERY_DATABASE, before_a_use
from hocket._world.files import check_change, checking

LARGEST_COPY = 256 * 2**20  # A larger database is opened where it is, and can only be read.

_SQLITE: Any = find_spec("_sqlite3") and import_module("_sqlite3")  # A build may lack it.
_LOGS = ("-wal", "-journal")
_JOURNAL_MODE, _WRITE_AHEAD, _ROLLBACK = slice(18, 20), b"\2\2", b"\1\1"  # In the header.
_AS_COPIED = 10**9  # The time of a copy that has not been written to, in seconds.
_PLACE_OF_URI = 6
_SECONDS_TO_COPY = 3.0


class _Held(NamedTuple):
    """A connection that is older than the search, and now has its database in memory."""

    connection: Any
    image: bytes


class Databases(Part):
    def __init__(self) -> None:
        super().__init__()
        self.opened: dict[str, str] = {}  # What this run has in place of each real path.
        self.held: dict[str, list[_Held]] = {}

    def install(self, patches: Patches) -> None:
        if _SQLITE is not None:
            patches.wrap(_SQLITE.Connection, "__init__", _connecting)
            for name in ("execute", "executemany", "executescript"):
                patches.wrap(_SQLITE.Cursor, name, _running_sql)
                patches.wrap(_SQLITE.Connection, name, _running_sql)
        self._not_yet_for_threads: Patches | None = patches

    def threads_begin(self, run: RunState) -> None:
        patches, self._not_yet_for_threads = self._not_yet_for_threads, None
        if patches is not None and _SQLITE is not None:
            take_turns_at_sqlite(patches, _SQLITE)
            for name in ("commit", "rollback", "__exit__"):
                patches.wrap(_SQLITE.Connection, name, _running_sql)

    def start(self, run: RunState) -> None:
        if self.held:
            run.defer(partial(_check_that_all_agree, run))

    def failed(self, run: RunState) -> None:
        errors = leaves(run.error) if run.error else ()
        names = [str(getattr(error, "sqlite_errorname", "")) for error in errors]
        if "SQLITE_BUSY" in names and run.control.started_threads and not sqlite.is_within_reach():
            run.control.refuse("a thread waits for SQLite's lock, which this build of Python hides")
        for real, given in self.opened.items():
            if _is_uri(given) and any(name.startswith("SQLITE_READONLY") for name in names):
                run.control.refuse(Forbidden.change(real).text())


def detach_connections(objects: Iterable[Any], control: Control) -> bool:
    """Gives each connection among these a copy, in a child. Returns whether there was any.

    One that is busy, or of another thread, keeps its file, and can only read it.
    """
    connections = [it for it in objects if _SQLITE and issubclass(type(it), _SQLITE.Connection)]
    writable = {it.name for it in control.boundary.descriptors.in_force().values()}
    for connection in connections:
        with suppress(_SQLITE.Error, OSError, AttributeError, Forbidden):
            _detach(connection, control, writable)
    if connections:  # As SQLite lets go of a file, it may try to tidy up beside it.
        control.hear_of_a_denial()
        control.refusal = None
        control.refused.clear()
    return bool(connections)


def _detach(connection: Any, control: Control, writable: set[str]) -> None:
    boundary, cursor = control.boundary, _SQLITE.Cursor(connection)  # With no factory of rows.
    real = os.path.realpath(os.fsdecode(cursor.execute("pragma database_list").fetchall()[0][2]))
    has_a_log = os.path.exists(f"{real}-wal")
    if not os.path.isfile(real) or boundary.rules.allows(real) or _is_large(real):
        return
    if connection.in_transaction or (has_a_log and boundary.unconfined):
        return
    copy = Path(_copy_of(real, boundary.folder))
    image = bytearray(copy.read_bytes())
    image[_JOURNAL_MODE] = _ROLLBACK if image else b""
    if not has_a_log and real not in PART.held:  # Or it would make one, as it reads the schema.
        copy.with_suffix(".held").write_bytes(image)
        boundary.descriptors.substitute(real, str(copy.with_suffix(".held")))
    connection.deserialize(image)
    if real not in writable:
        cursor.execute("pragma query_only = true")
    PART.held.setdefault(real, []).append(_Held(connection, bytes(image)))
    control.databases_read.add(real)
    boundary.has_copies = True


def _connecting(original: Function) -> Function:
    def connect(connection: Any, database: Any, *args: Any, **kwargs: Any) -> None:
        if (run := active.run) is not None and isinstance(database, str | bytes | os.PathLike):
            path, options = os.fsdecode(database), ""
            if _is_uri(path):  # Many builds of SQLite take one without being asked to.
                path, options = unquote(urlsplit(path).path), urlsplit(path).query
            if (private := _in_place_of(run, path, parse_qs(options))) is not None:
                database = private if _is_uri(private) else _uri(private, options)
                if len(args) > _PLACE_OF_URI:
                    args = (*args[:_PLACE_OF_URI], True, *args[_PLACE_OF_URI + 1 :])
                else:
                    kwargs["uri"] = True
        original(connection, database, *args, **kwargs)
        if run is not None:
            note_a_connection(run, connection)
        if run is not None and database in PART.opened.values():
            with uncontrolled(), run.control.boundary.permitted(), suppress(_SQLITE.Error):
                _SQLITE.Cursor(connection).execute(
                    "pragma schema_version"
                ).fetchall()  # Opens its log.

    return connect


def _running_sql(original: Function) -> Function:
    """All databases count as one file, which any statement may write."""
    in_its_turn, has_text = one_at_a_time(original), original.__name__.startswith("execute")

    def call(*args: Any, **kwargs: Any) -> Any:
        if (run := active.run) is None:
            return original(*args, **kwargs)
        if run.threads is not None:
            before_a_use(run, EVERY_DATABASE, writes=True)
        if run.observer is not None and has_text and args[1:]:
            run.tell("sql", args[1])
        return (original if run.threads is None else in_its_turn)(*args, **kwargs)

    return call


def _in_place_of(run: Run, path: str, options: dict[str, list[str]]) -> str | None:
    (mode, *_), boundary = options.get("mode", ["rwc"]), run.control.boundary
    if path in ("", ":memory:") or "\0" in path or mode == "memory" or "vfs" in options:
        return None
    real = os.path.realpath(path)
    if boundary.rules.may_change(real) or not os.path.isfile(real):
        if mode == "rwc" and not os.path.isdir(real):
            with suppress(OSError):  # SQLite will say so in its own way.
                check_change(run, real, WRITES)
        return None
    if not PART.opened:
        run.defer(PART.opened.clear)
        run.defer(partial(_check_that_all_agree, run))
    if real not in PART.opened:
        run.hidden = "the program opens a database"
        run.control.databases_read.add(real)
        with checking(run), boundary.permitted():
            private = _for_reading(real) if _is_large(real) else _copy_of(real, boundary.folder)
        PART.opened[real] = private
    return PART.opened[real]


def _check_that_all_agree(run: RunState) -> None:
    """Where readers do not share one copy, none could see what another wrote."""
    in_place = {it.name for it in run.control.boundary.descriptors.in_force().values()}
    as_files = set(map(os.path.realpath, run.control.files_read))
    for real in sorted({*PART.opened, *PART.held}):
        held, copy = PART.held.get(real, []), PART.opened.get(real)
        readers = [*held, *filter(None, [copy, real in as_files, real in in_place and not held])]
        if len(readers) > 1 and (any(map(_has_changed, held)) or not _is_as_copied(copy)):
            advice = "It also reads that in another way, so copy it into a temporary folder first"
            run.control.refuse(Forbidden(Forbidden.change(real).args[0], advice).text())


def _has_changed(held: _Held) -> bool:
    with suppress(_SQLITE.Error):
        return bool(held.connection.serialize() != held.image)
    return False


def _is_large(real: str) -> bool:
    return os.path.getsize(real) > LARGEST_COPY


def _is_uri(name: str) -> bool:
    return name.startswith("file:")


def _uri(path: str, options: str) -> str:
    return f"file:{quote(os.fsencode(path))}?{options}"


def _for_reading(real: str) -> str:
    """A URI by which SQLite makes no file beside it."""
    with open(real, "rb") as file:
        is_logged = file.read(_JOURNAL_MODE.stop)[_JOURNAL_MODE] == _WRITE_AHEAD
    is_at_rest = is_logged and not os.path.exists(f"{real}-wal")
    return _uri(real, "mode=ro&immutable=1" if is_at_rest else "mode=ro")


def _is_as_copied(copy: str | None) -> bool:
    if copy is None or _is_uri(copy):
        return True
    is_logged = any(os.path.exists(copy + end) and os.path.getsize(copy + end) for end in _LOGS)
    return os.path.exists(copy) and os.path.getmtime(copy) == _AS_COPIED and not is_logged


def _copy_of(real: str, folder: str) -> str:
    """One serves every run, until a run writes to it.

    It takes no lock, so it holds up no other process. The files are copied as a crash would leave
    them, the logs last, and again if a transaction or a checkpoint has ended in the meantime.
    """
    copy = os.path.join(folder, hashlib.sha256(os.fsencode(real)).hexdigest()[:16])
    deadline = real_seconds() + _SECONDS_TO_COPY
    while not _is_as_copied(copy):
        if real_seconds() > deadline:
            raise Forbidden(f"it opens {real}, which changes too fast to copy", "Give it a backup")
        before = _version_of(real)
        for end in ("", "-shm", *_LOGS):
            with suppress(FileNotFoundError):
                os.unlink(copy + end)
        for end in ("", *_LOGS):
            with suppress(FileNotFoundError):
                shutil.copyfile(real + end, copy + end)
        if _version_of(real) == before and os.path.exists(copy):
            with suppress(_SQLITE.Error), closing(_SQLITE.Connection(copy)) as recovering:
                recovering.execute("pragma schema_version").fetchall()
            for end in _LOGS:
                with suppress(FileNotFoundError):
                    os.unlink(copy + end)
            os.utime(copy, (_AS_COPIED, _AS_COPIED))
    return copy


def _version_of(real: str) -> list[object]:
    """Pages move from a write-ahead log into the file at any time, but stay in that log too."""
    headers: dict[str, bytes] = {}
    for end, length in (("", 100), ("-wal", 32), ("-journal", 28)):
        with suppress(FileNotFoundError), open(real + end, "rb") as file:
            headers[end] = file.read(length)
    return [headers["-wal"]] if headers.get("-wal") else [headers, os.stat(real).st_mtime_ns]


PART = Databases()
