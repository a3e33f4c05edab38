"""Frees what earlier runs left in cycles, such as the frames of a failure.

Python's collector counts objects, not bytes, and seldom looks at those that it has seen alive. So a
program with a few large values would keep a copy of them from each of many runs.
"""

import gc

from hocket._data.clock import real_seconds
from hocket._engine import resident_pages

_SECONDS_OF_A_LARGE_RUN = 0.01
_FEWEST_LARGE_RUNS = 3  # One or two may only have waited for an import, or for Python's collector.
_SECONDS_BEFORE_THE_FIRST = 0.25  # Most searches are over by then.
_SHARE_OF_TIME = 0.1
_LEAST_GROWTH = 250  # In pages.


class Collector:
    def __init__(self) -> None:
        self._last_run = real_seconds()
        self._due = self._last_run + _SECONDS_BEFORE_THE_FIRST
        self._interval = 0.0
        self._collections = self._pages = 0
        self._large_runs = 0  # Since the last collection.

    def before_run(self) -> None:
        now = real_seconds()
        self._large_runs += now - self._last_run > _SECONDS_OF_A_LARGE_RUN
        if self._large_runs >= _FEWEST_LARGE_RUNS and now >= self._due and gc.isenabled():
            self._large_runs = 0
            if 0 < resident_pages() < self._pages + _LEAST_GROWTH:
                self._last_run = now
                return
            gc.collect()
            self._pages = resident_pages()
            # Only the looking is extra work, which a collection that frees nothing shows.
            self._collections += 1
            if self._collections.bit_count() == 1:  # Again and again, as the heap may grow.
                self._interval = _seconds_to_collect() / _SHARE_OF_TIME
            now = real_seconds()
            self._due = now + self._interval
        self._last_run = now


def _seconds_to_collect() -> float:
    began = real_seconds()
    gc.collect()
    return real_seconds() - began
