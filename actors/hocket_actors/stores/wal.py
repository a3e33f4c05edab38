"""Ties a write-ahead log to the database file that it continues.

After a crash SQLite replays the log over whatever file has the database's name. If that file has
been put back from a backup, the result is corrupt (sqlite.org/howtocorrupt.html, 1.4), and SQLite
cannot tell. So each checkpoint leaves a random token in the file's `application_id`, and the log
that follows opens by adding one to it. The layouts are from sqlite.org/fileformat.html.
"""

import logging
import secrets
import sqlite3
from collections.abc import Iterator
from pathlib import Path

MAX_LOG_BYTES = 4 << 20
"""About where SQLite would make a checkpoint by itself."""

_LOG_HEADER, _FRAME_HEADER = 32, 24
_TOKEN = slice(68, 72)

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
    tokens = set(_tokens_in(log)) if log.exists() and database.is_file() else set()
    if not tokens:
        return
    with database.open("rb") as file:
        token = int.from_bytes(file.read(_TOKEN.stop)[_TOKEN])
    # The file is where the log began, or a checkpoint has brought it to somewhere in the log.
    if tokens.isdisjoint((token + 1, token)):
        log_index.unlink(missing_ok=True)
        log.replace(f"{log}.{min(tokens):08x}.foreign")
        logger.warning("%s has been replaced, so the log beside it is not replayed", database.name)


def _tokens_in(log: Path) -> Iterator[int]:
    """From each copy of the database's first page."""
    with log.open("rb") as file:
        header = file.read(_LOG_HEADER)
        page_size, salt = min(int.from_bytes(header[8:12]), 1 << 16), header[16:24]
        size = _FRAME_HEADER + page_size
        # A frame with another salt is left over from an earlier log.
        while len(frame := file.read(size)) == size and frame[8:16] == salt:
            if int.from_bytes(frame[:4]) == 1:
                yield int.from_bytes(frame[_FRAME_HEADER:][_TOKEN])
