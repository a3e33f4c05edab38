"""Passes control between the step loop and one real thread.

Python releases a lock with the GIL held. The thread that this wakes often takes the core at once,
only to wait for the GIL, so a hand-over costs three changes of thread instead of one. Called
through ctypes, the same locks are released without the GIL.
"""

import ctypes
from ctypes import c_int, c_longlong, c_void_p
from functools import cache, partial
from typing import Any

_MICROSECONDS_TO_WAIT = 250_000
_FOR_EVER = -1
RETURNED = 1  # PY_LOCK_ACQUIRED


@cache  # Not on import, since a browser's Python has no threads.
def _locks() -> tuple[Any, ...]:
    with_gil, without = ctypes.PYFUNCTYPE, ctypes.CFUNCTYPE
    prototypes = {
        "allocate_lock": with_gil(c_void_p),
        "acquire_lock_timed": without(c_int, c_void_p, c_longlong, c_int),
        "release_lock": without(None, c_void_p),
        "free_lock": with_gil(None, c_void_p),
    }
    return tuple(it((f"PyThread_{name}", ctypes.pythonapi)) for name, it in prototypes.items())


class Baton:
    """None of its calls makes a frame, so no tracer runs beside the thread that has control."""

    def __init__(self) -> None:
        allocate, acquire, release, self._free = _locks()
        self._locks = given, returned = allocate(), allocate()
        self.give, self.give_back = partial(release, given), partial(release, returned)
        self.await_turn = partial(acquire, given, _FOR_EVER, False)
        # Waits a quarter of a second, or until a signal comes if its argument is true.
        self.await_return = partial(acquire, returned, _MICROSECONDS_TO_WAIT)
        self.await_turn()
        self.await_return(False)

    def __del__(self) -> None:
        for lock in self._locks:
            self._free(lock)
