"""Lets Python's collector work during a run whose memory keeps growing.

It is otherwise off, as it would finalise objects at a moment that no trace records.
"""

import gc
import mmap
import os
from collections.abc import Callable
from contextlib import suppress

_MOST_PAGES = 16 * 2**20 // mmap.PAGESIZE
_OBJECTS_BETWEEN_COLLECTIONS = 200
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
    def __init__(self, current: Callable[[], object], tell: Callable[[], None] | None) -> None:
        """`current` gives the number of the run in progress, if there is one."""
        self._current, self._tell = current, tell
        self._run: object = None
        self._pages = 0
        self._makes_garbage = False
        self._usual: tuple[int, int, int] | None = None

    def glance(self) -> None:
        """Called at intervals, from another thread."""
        if (run := self._current()) != self._run:
            self.stop()
            self._run, self._pages = run, 0  # Most runs are over before the next glance.
        elif run is None or self._tell is None or gc.isenabled():
            return
        elif self._makes_garbage:
            self._collect()
        elif not self._pages:
            self._pages = resident_pages()
        elif (pages := resident_pages()) > self._pages + _MOST_PAGES:
            self._pages = pages
            gc.callbacks.append(self._judge)
            self._collect()

    def stop(self) -> None:
        if self._usual is not None:
            gc.set_threshold(*self._usual)
            self._usual = None

    def _collect(self) -> None:
        """On the run's own thread, and more often than usual, to make up for the late start."""
        self._usual = self._usual or gc.get_threshold()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        gc.enable()

    def _judge(self, phase: str, counts: dict[str, int]) -> None:
        if phase == "stop":
            gc.callbacks.remove(self._judge)
            if counts["collected"] and self._tell is not None:
                self._tell()
            self._makes_garbage = counts["collected"] >= _FEWEST_OBJECTS
            if not self._makes_garbage and self._current() == self._run:
                gc.disable()


def resident_pages() -> int:
    return int((read_status("statm") or b"0 0").split()[1])
