"""Lets Python's collector work during a run whose memory keeps growing.

It is otherwise off, as it would finalise objects at a moment that no trace records.
"""

import gc
import mmap
import os
from collections.abc import Callable
from contextlib import suppress

_MOST_PAGES = 16 * 2**20 // mmap.PAGESIZE
_FEWEST_OBJECTS = 16  # A collection that frees fewer shows that the memory is in use.


def read_status(name: str) -> bytes:
    """One of Linux's files about this process, or nothing."""
    with suppress(OSError):
        file = os.open(f"/proc/self/{name}", os.O_RDONLY)
        try:
            return os.read(file, 200)
        finally:
            os.close(file)
    return b""


class Growth:
    def __init__(self, current: Callable[[], object]) -> None:
        """`current` gives the number of the run in progress, if there is one."""
        self._current = current
        self._run: object = None
        self._pages = 0
        self._makes_garbage = False

    def glance(self) -> None:
        """Called at intervals, from another thread."""
        if (run := self._current()) is None or gc.isenabled():
            return
        pages = _resident_pages()
        if run != self._run:
            self._run, self._pages = run, pages
        elif self._makes_garbage:
            gc.enable()
        elif pages > self._pages + _MOST_PAGES:
            self._pages = pages
            gc.callbacks.append(self._judge)
            gc.enable()

    def _judge(self, phase: str, counts: dict[str, int]) -> None:
        if phase == "stop":
            gc.callbacks.remove(self._judge)
            self._makes_garbage = counts["collected"] >= _FEWEST_OBJECTS
            if not self._makes_garbage and self._current() == self._run:
                gc.disable()


def _resident_pages() -> int:
    return int((read_status("statm") or b"0 0").split()[1])
