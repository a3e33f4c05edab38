"""Ties a write-ahead log to the database file that it continues.

After a crash SQLite replays the log over whatever file has the database's name. If that file has
been put back from a backup, the result is corrupt (sqlite.org/howtocorrupt.html, 1.4), and SQLite
cannot tell. So each checkpoint leaves a random token in the file's `application_id`, and the log
that follows opens by adding one to it. The layouts are from sqlite.org/fileformat.html.
"""

import contextlib
import logging
import secrets
import sqlite3
from collections.abc import Iterator
from pathlib import Path

MAX_LOG_BYTES = 4 << 20
"""About where SQLite would make a checkpoint by itself."""

_HEADER, _LOG_HEADER, _FRAME_HEADER = 100, 32, 24
_PAGE_SIZE_AND_MODE, _SCHEMA_VERSION, _TOKEN = slice(16, 20), slice(40, 44), slice(68, 72)

logger = logging.getLogger("hocket_actors")


def begin_log(connection: sqlite3.Connection) -> None:
    """Make a checkpoint. The connection must make none by itself."""
    # If the log is empty, it must name the file as it is until the checkpoint has been made.
    (current,) = connection.execute("PRAGMA application_id").fetchone()
    connection.execute(f"PRAGMA application_id = {current}")
    token = 1 + secrets.randbelow(2**31 - 2)
    connection.execute(f"PRAGMA application_id = {token}")
    connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
    connection.execute(f"PRAGMA application_id = {token + 1}")


def set_aside_if_foreign(database: Path, log: Path, log_index: Path) -> None:
    """Call it before connecting. The log is renamed, as it may hold the only copy of something."""
    if not (database.is_file() and log.exists() and log.stat().st_size):
        return
    with database.open("rb") as file:
        header = file.read(_HEADER)
    logged = set(_headers_in(log))
    is_named = not logged or any(_may_precede(header, later) for later in logged)
    # No header shows that a copy was edited, so the replay is tried as well, without writing.
    if is_named and (_is_sound(database, "mode=ro") or not _is_sound(database, "immutable=1")):
        return
    log_index.unlink(missing_ok=True)
    log.replace(f"{log}.{secrets.token_hex(4)}.foreign")
    logger.warning("%s has been replaced, so the log beside it is not replayed", database.name)


def _may_precede(header: bytes, later: bytes) -> bool:
    return (
        # The file is where the log began, or a checkpoint has brought it to somewhere in the log.
        int.from_bytes(later[_TOKEN]) - int.from_bytes(header[_TOKEN]) in (0, 1)
        # A copy that was built row by row keeps the token, but has its rows on other pages. A
        # VACUUM raises the schema's version, and VACUUM INTO and a dump also drop the journal mode.
        and header[_SCHEMA_VERSION] <= later[_SCHEMA_VERSION]
        and header[_PAGE_SIZE_AND_MODE] == later[_PAGE_SIZE_AND_MODE]
    )


def _is_sound(database: Path, options: str) -> bool:
    """`immutable=1` reads the file without its log."""
    uri = f"{database.absolute().as_uri()}?{options}"
    try:
        with contextlib.closing(sqlite3.connect(uri, uri=True)) as connection:
            return connection.execute("PRAGMA integrity_check(1)").fetchall() == [("ok",)]
    except sqlite3.OperationalError:  # A busy or failing disk says nothing about the file.
        raise
    except sqlite3.DatabaseError:
        return False


def _headers_in(log: Path) -> Iterator[bytes]:
    """From each copy of the database's first page."""
    with log.open("rb") as file:
        header = file.read(_LOG_HEADER)
        page_size, salt = min(int.from_bytes(header[8:12]), 1 << 16), header[16:24]
        size = _FRAME_HEADER + page_size
        # A frame with another salt is left over from an earlier log.
        while len(frame := file.read(size)) == size and frame[8:16] == salt:
            if int.from_bytes(frame[:4]) == 1:
                yield frame[_FRAME_HEADER:][:_HEADER]
