"""The times of the files that a run writes, which follow the run's clock.

The kernel stamps each with the real time. Before the clock moves, and before the program looks,
each fresh stamp is replaced. That is slow, so it is done only if the program's code names a time.
"""

import os
from collections.abc import Set
from contextlib import suppress
from functools import partial
from typing import Any

from hocket._data.clock import real_time
from hocket._engine import Function, Part, Patches, Run, RunState, active, uncontrolled
from hocket._world.time import present

_NAMES = frozenset(name for x in "amc" for name in (f"st_{x}time", f"st_{x}time_ns", f"get{x}time"))
_LAG_OF_A_STAMP = 20_000_000  # The kernel's clock for files is coarse. In nanoseconds.


class FileTimes(Part):
    def install(self, patches: Patches) -> None:
        self._patches, self.is_on = patches, False
        self.before_a_look: Function | None = None

    def notice(self, names: Set[str]) -> None:
        """Given those that the program's code, or that of a library, has."""
        if not names.isdisjoint(_NAMES):
            self.is_on = True
            watch_looks(self._patches, self.before_a_look)
            self._patches.redirect(os.fstat, _looking)

    def start(self, run: RunState) -> None:
        if self.is_on:
            assert isinstance(run, Run)
            self.stamps: dict[int, int] = {}  # By inode.
            self._began = real_time.time_ns() - _LAG_OF_A_STAMP
            run.timers.before_a_move = partial(self.restamp, run)

    def restamp(self, run: Run) -> None:
        boundary = run.control.boundary
        if not (boundary.touched or boundary.unconfined):
            return
        with uncontrolled(), boundary.permitted():
            fresh = [it for it in boundary.paths_of_the_run() if self._is_fresh(it)]
        # Never ahead of the clock, however it is rounded.
        now = (int(present(run) * 1e6) - 1) * 1_000 if fresh else 0
        with uncontrolled(), boundary.permitted():
            for path in fresh:
                os.utime(path, ns=(now, now), follow_symlinks=False)
                self.stamps[os.lstat(path).st_ino] = now

    def _is_fresh(self, path: str) -> bool:
        """A time that the program has set is either far from the present, or after its change."""
        with suppress(OSError):
            status = os.lstat(path)
            is_recent = self._began <= status.st_mtime_ns <= status.st_ctime_ns
            return is_recent and self.stamps.get(status.st_ino) != status.st_mtime_ns
        return False


def watch_looks(patches: Patches, before: Function | None) -> None:
    """A builtin can have only one wrapper, so this also serves those who care who looks."""
    PART.before_a_look = before
    for function in (os.stat, os.lstat, os.scandir):
        patches.redirect(function, _looking)


def _looking(original: Function) -> Function:
    def look(*args: Any, **kwargs: Any) -> Any:
        if (run := active.run) is None:
            return original(*args, **kwargs)
        if PART.before_a_look is not None and original.__name__ != "fstat":
            PART.before_a_look(run, args, kwargs)
        if not PART.is_on:
            return original(*args, **kwargs)
        PART.restamp(run)
        found = original(*args, **kwargs)
        if type(found) is not os.stat_result or not (stamp := PART.stamps.get(found.st_ino)):
            return found
        reduced: Any = found.__reduce__()
        numbers, named = reduced[1]
        changed = {"st_ctime": stamp / 1e9, "st_ctime_ns": stamp}  # No call can set this one.
        return os.stat_result((*numbers[:9], stamp // 10**9), named | changed)

    return look


PART = FileTimes()
