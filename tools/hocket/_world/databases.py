"""SQLite. A run gets a private copy of a real database, as even a reader writes beside it."""

import hashlib
import os
from contextlib import closing, suppress
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from urllib.parse import parse_qs, quote, unquote, urlsplit

from hocket._boundary import Effect, Forbidden
from hocket._core import Function, Part, Patches, Run, active, leaves, uncontrolled
from hocket._world.files import check_change

LARGEST_COPY = 256 * 2**20  # A larger database is opened where it is, and can only be read.

_SQLITE: Any = find_spec("_sqlite3") and import_module("_sqlite3")  # A build may lack it.
_BESIDE = ("-wal", "-shm", "-journal")
_WRITE_AHEAD = b"\2\2"  # At byte 18 of the header.
_AS_COPIED = 10**9  # The time of a copy that has not been written to, in seconds.


class Databases(Part):
    opened: dict[str, str] | None = None  # What this run has for each real path.

    def install(self, patches: Patches) -> None:
        if _SQLITE is not None:
            patches.wrap(_SQLITE.Connection, "__init__", _connecting)

    def failed(self, run: Run) -> None:
        errors = leaves(run.error) if run.error and self.opened else ()
        names = [getattr(error, "sqlite_errorname", "") for error in errors]
        for real, given in (self.opened or {}).items():
            if given.startswith("file:") and any(it.startswith("SQLITE_READONLY") for it in names):
                run.control.refuse(Forbidden.change(real).text())


def _connecting(original: Function) -> Function:
    def connect(connection: Any, database: Any, *args: Any, **kwargs: Any) -> None:
        if (run := active.run) is not None and isinstance(database, str | bytes | os.PathLike):
            given, options = os.fsdecode(database), ""
            # Many builds of SQLite take a URI without being asked to.
            if is_uri := given.startswith("file:"):
                given, options = unquote(urlsplit(given).path), urlsplit(given).query
            if (private := _in_place_of(run, given, parse_qs(options))) is not None:
                if is_uri and not private.startswith("file:"):
                    private = f"file:{quote(os.fsencode(private))}?{options}"
                database = private
                kwargs |= {"uri": True} if len(args) < 7 else {}
        original(connection, database, *args, **kwargs)

    return connect


def _in_place_of(run: Run, path: str, options: dict[str, list[str]]) -> str | None:
    (mode, *_), boundary = options.get("mode", ["rwc"]), run.control.boundary
    if path in ("", ":memory:") or "\0" in path or mode == "memory" or "vfs" in options:
        return None
    real = os.path.realpath(path)
    if boundary.rules.owns(real) or boundary.rules.allows(real) or not os.path.isfile(real):
        if mode == "rwc" and not os.path.isdir(real):
            with suppress(OSError):  # SQLite will say so in its own way.
                check_change(run, real, Effect(True, None))
        return None
    if PART.opened is None:
        PART.opened = {}
        run.defer(lambda: _close_the_books(run))
    if real not in PART.opened:
        run.hidden = "the program opens a database"
        run.control.files_read.add(real)
        with uncontrolled(), boundary.permitted():
            is_large = os.path.getsize(real) > LARGEST_COPY
            PART.opened[real] = _for_reading(real) if is_large else _copy_of(real, boundary.folder)
    return PART.opened[real]


def _close_the_books(run: Run) -> None:
    """A connection from before the run could not see what was written to the copy."""
    opened, PART.opened = PART.opened or {}, None
    for held in run.control.boundary.descriptors.disarmed.values():
        if held.name in opened and not _is_as_copied(opened[held.name]):
            run.control.refuse(Forbidden.change(held.name).text())


def _for_reading(real: str) -> str:
    """A URI by which SQLite makes no file beside it."""
    with open(real, "rb") as file:
        is_at_rest = file.read(20)[18:] == _WRITE_AHEAD and not os.path.exists(f"{real}-wal")
    return f"file:{quote(os.fsencode(real))}?{'immutable=1' if is_at_rest else 'mode=ro'}"


def _is_as_copied(copy: str) -> bool:
    if copy.startswith("file:"):
        return True
    is_logged = any(
        os.path.exists(copy + end) and os.path.getsize(copy + end) for end in _BESIDE[::2]
    )
    return os.path.exists(copy) and os.path.getmtime(copy) == _AS_COPIED and not is_logged


def _copy_of(real: str, folder: str) -> str:
    """One serves every run, until a run writes to it."""
    copy = os.path.join(folder, hashlib.sha256(os.fsencode(real)).hexdigest()[:16])
    while not _is_as_copied(copy):
        for end in ("", *_BESIDE):
            with suppress(FileNotFoundError):
                os.unlink(copy + end)
        uri, before = _for_reading(real), os.stat(real).st_mtime_ns
        with (
            closing(_SQLITE.Connection(uri, uri=True)) as source,
            closing(_SQLITE.Connection(copy)) as target,
        ):
            target.execute("pragma synchronous = off")
            source.backup(target)
        # Without a lock, a writer may have come in the meantime.
        if "immutable" not in uri or os.stat(real).st_mtime_ns == before:
            os.utime(copy, (_AS_COPIED, _AS_COPIED))
    return copy


PART = Databases()
