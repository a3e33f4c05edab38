"""The private names of the standard library, and of NumPy, that the world cannot do without."""

import contextlib
import importlib._bootstrap
import socket
import threading
from collections.abc import Callable
from operator import attrgetter, methodcaller
from queue import SimpleQueue
from typing import Any

IMPORT_SYSTEM = importlib._bootstrap
LOADER = IMPORT_SYSTEM, "_load_unlocked"  # It runs a module that has been found.
GENERATOR_MANAGERS = (contextlib._GeneratorContextManager, contextlib._AsyncGeneratorContextManager)
_POOL_STATE = ("_work_queue", "_threads", "_idle_semaphore", "_shutdown", "_broken")
_Socket: Any = socket.socket
close_socket, send_file_by_sends = _Socket._real_close, _Socket._sendfile_use_send
lock_of = attrgetter("_lock")  # Of a condition.
is_owned = methodcaller("_is_owned")  # Of an RLock, by this thread.
release_fully = methodcaller("_release_save")  # An RLock, whichever thread holds it.
seed_of = attrgetter("_seed_seq")  # Of a bit generator.


def bit_generator_of(generator: Any) -> Any:
    return getattr(generator, "bit_generator", None) or generator._bit_generator


def mark_as_open(sock: Any) -> None:
    """As `socket.__init__` would."""
    sock._io_refs, sock._closed = 0, False


def wrap_in_memory(context: Any, *args: Any, **kwargs: Any) -> Any:
    return context._wrap_bio(*args, **kwargs)


def can_start(thread: Any) -> bool:
    return thread._initialized and thread.ident is None


def start_as_a_daemon(thread: Any, start: Callable[[Any], object]) -> None:
    daemon, thread._daemonic = thread._daemonic, True
    try:
        start(thread)
    finally:
        thread._daemonic = daemon


def target_of(thread: Any) -> Any:
    return getattr(thread, "function", thread._target)


def call_excepthook(thread: Any) -> None:
    thread._invoke_excepthook(thread)


def empty_pool(pool: Any, work: SimpleQueue[None]) -> tuple[dict[str, object], bool]:
    """Gives it this queue and no threads. Returns the attributes it had, and if it had threads."""
    before = {name: getattr(pool, name) for name in _POOL_STATE}
    pool._work_queue, pool._threads, pool._idle_semaphore = work, set(), threading.Semaphore(0)
    return before, bool(before["_threads"])


def close_pool(pool: Any) -> None:
    pool._shutdown = True


def living_threads() -> object:
    """What `threading.enumerate` reads."""
    return vars(threading)["_active"]
