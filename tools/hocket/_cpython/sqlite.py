"""The SQLite library beneath `sqlite3`, for two things that the module does not offer."""

import ctypes
import sys
from collections.abc import Callable
from ctypes import CFUNCTYPE, c_char_p, c_int, c_void_p
from functools import cache
from typing import Any

from hocket._cpython.natives import Undo

_Sleep = CFUNCTYPE(c_int, c_void_p, c_int)


class _FileSystem(ctypes.Structure):
    """`sqlite3_vfs`, whose layout SQLite keeps."""

    _fields_ = (
        ("numbers", c_int * 3),
        ("links", c_void_p * 3),
        ("earlier_methods", c_void_p * 9),
        ("sleep", c_void_p),
    )


@cache
def _library() -> Any:
    """None if this build of Python keeps the library's names to itself."""
    library = ctypes.CDLL(getattr(sys.modules["_sqlite3"], "__file__", None))
    if not hasattr(library, "sqlite3_vfs_find"):
        return None
    for function in (library.sqlite3_vfs_find, library.sqlite3_next_stmt, library.sqlite3_db_mutex):
        function.restype = c_void_p
    return library


def is_within_reach() -> bool:
    return _library() is not None


def redirect_sleep(sleep: Callable[[float], None]) -> Undo:
    """SQLite sleeps between its tries for a lock, and counts the timeout by what it asked for."""
    file_system = _FileSystem.from_address(_library().sqlite3_vfs_find(None))
    before = file_system.sleep
    file_system.sleep = ctypes.cast(_callback(sleep), c_void_p).value
    return lambda: setattr(file_system, "sleep", before)


@cache  # Also keeps the callback alive.
def _callback(sleep: Callable[[float], None]) -> Any:
    def call(_: object, microseconds: int) -> int:
        sleep(microseconds / 1e6)
        return microseconds

    return _Sleep(call)


def let_go_of_locks(connection: object) -> bool:
    """Rolls back, and ends its queries, from any thread. False says that it is in use."""
    library, handle = _library(), c_void_p.from_address(id(connection) + object.__basicsize__)
    if not handle:  # It is closed.
        return True
    mutex = c_void_p(library.sqlite3_db_mutex(handle))
    if library.sqlite3_mutex_try(mutex):
        return False
    library.sqlite3_exec(handle, c_char_p(b"rollback"), None, None, None)
    statement = c_void_p()
    while statement := c_void_p(library.sqlite3_next_stmt(handle, statement)):
        library.sqlite3_reset(statement)
    library.sqlite3_mutex_leave(mutex)
    return True
