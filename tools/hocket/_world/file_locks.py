"""Locks that C code waits for: SQLite's, `flock`, and that of a buffer or a connection.

A thread that waited for one in C would never let its holder step. A crashed host loses its own.
"""

import fcntl
import gc
import io
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from time import sleep  # A test may replace the module's.
from typing import Any

from hocket._cpython import sqlite
from hocket._data.clock import real_time
from hocket._data.errors import Refused
from hocket._engine import Function, Interrupt, Patches, Run, Strand, active, block_until

_BUFFERED = (io.BufferedReader, io.BufferedWriter, io.BufferedRandom)
_METHODS = "read read1 readinto readinto1 readline __next__ peek write flush seek truncate close"
_METHODS_OF_SQLITE = "fetchone fetchmany fetchall __next__ close backup"  # Those that run no SQL.

_in_use: dict[int, Strand] = {}  # By id, the buffers and connections that a strand is within.
# The path of the strand that opened each connection, by id, and that locked each descriptor.
_connections: dict[int, str] = {}
_flocks: dict[int, str] = {}


def install(patches: Patches) -> None:
    patches.redirect(fcntl.flock, _locking)


def install_for_threads(patches: Patches) -> None:
    for kind in _BUFFERED:
        for name in vars(kind).keys() & _METHODS.split():
            patches.wrap(kind, name, one_at_a_time)


def take_turns_at_sqlite(patches: Patches, module: Any) -> None:
    for kind in (module.Connection, module.Cursor):
        for name in vars(kind).keys() & _METHODS_OF_SQLITE.split():
            patches.wrap(kind, name, one_at_a_time)
    if sqlite.is_within_reach():
        patches.callback(sqlite.redirect_sleep(_sleep_in_sqlite))


def one_at_a_time(original: Function) -> Function:
    is_of_a_cursor = original.__qualname__.startswith("Cursor.")

    def call(file: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (run := active.run) is None or run.threads is None:
            return original(file, *args, **kwargs)
        key = id(file.connection if is_of_a_cursor else file)
        if _in_use.get(key) is run.strands.current:
            return original(file, *args, **kwargs)
        if key in _in_use:
            holder = partial(_in_use.get, key)
            block_until(run, lambda: key not in _in_use, None, "a file that is in use", holder)
        _in_use[key] = run.strands.current
        try:
            return original(file, *args, **kwargs)
        finally:
            _in_use.pop(key, None)

    return call


def _sleep_in_sqlite(seconds: float) -> None:
    """No error can pass through SQLite, which then soon gives up."""
    if (run := active.run) is None or run.control.model.version < 3:
        real_time.sleep(seconds)
        return
    try:
        sleep(seconds)
    except (Interrupt, Refused):
        pass
    except BaseException as cause:
        run.control.stop(cause)


def _locking(original: Function) -> Function:
    def attempt(file: Any, operation: int) -> bool:
        with suppress(BlockingIOError):
            original(file, operation | fcntl.LOCK_NB)
            return True
        return False

    def is_free(file: Any, operation: int) -> bool:
        try:
            return attempt(file, operation) and attempt(file, fcntl.LOCK_UN)
        except (OSError, ValueError):  # The waiter's own attempt will say so.
            return True

    def flock(file: Any, operation: int, /) -> None:
        if (run := active.run) is None or run.control.model.version < 3:
            original(file, operation)
            return
        run.hidden = "the program locks a file"
        run.act_globally()
        descriptor = file if isinstance(file, int) else file.fileno()
        while not attempt(file, operation):
            if operation & fcntl.LOCK_NB or not _flocks:  # With none, another process has it.
                original(file, operation)
                break
            block_until(run, partial(is_free, file, operation), None, "a file's lock", type(None))
        _note(run, _flocks, descriptor)

    return flock


def note_a_connection(run: Run, connection: object) -> None:
    _note(run, _connections, id(connection))


def _note(run: Run, owners: dict[int, str], key: int) -> None:
    if not owners:
        run.defer(owners.clear)
    owners[key] = run.strands.current.path


def release_those_of(run: Run, has_crashed: Callable[[str], bool]) -> None:
    """Given a test of a strand's path."""
    if run.control.model.version < 3:
        return
    for descriptor in [it for it, path in _flocks.items() if has_crashed(path)]:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        del _flocks[descriptor]
    if not (lost := {it for it, path in _connections.items() if has_crashed(path)}):
        return
    run.act_globally()
    # To hold the connections would keep open those that the program drops.
    for it in gc.get_objects():
        is_lost = id(it) in lost and issubclass(type(it), sys.modules["_sqlite3"].Connection)
        if is_lost and not (sqlite.is_within_reach() and sqlite.let_go_of_locks(it)):
            run.refuse("a host crashes with an SQLite connection that Hocket cannot release")
