"""Keeps a run's threads on one core. Only one steps at a time, and to wake another core is slow.

The program is told of the cores that it had, and has them back if it sets its own.
"""

import os
import sys
import threading
from contextlib import suppress

from hocket._cpython.libc import current_core
from hocket._engine import Function, Part, Patches, RunState, active


class _Thread(threading.local):
    core = -1


class Cores(Part):
    usual: set[int] | None = None  # Set while a run is kept to one.
    is_the_programs = False  # Whether it has set any.
    core, thread = -1, _Thread()

    def install(self, patches: Patches) -> None:
        self.is_the_programs = sys.platform != "linux"
        if sys.platform == "linux":
            patches.redirect(os.sched_getaffinity, _asking)
            patches.redirect(os.sched_setaffinity, _setting)

    def threads_begin(self, run: RunState) -> None:
        """Each run takes the core that Linux has given it, so that searches can spread out."""
        if not self.is_the_programs and len(usual := os.sched_getaffinity(0)) > 1:
            self.usual, self.core = usual, current_core()
            _keep_to({self.core})
            run.defer(self.release)

    def follow(self) -> None:
        if self.usual is not None and self.thread.core != self.core:
            self.thread.core = self.core
            _keep_to({self.core})

    def release(self) -> None:
        if (usual := self.usual) is not None:
            self.usual = None
            _keep_to(usual)


def _keep_to(cores: set[int]) -> None:
    run, active.run = active.run, None
    with suppress(OSError):
        os.sched_setaffinity(0, cores)
    active.run = run


def _asking(original: Function) -> Function:
    def sched_getaffinity(pid: int, /) -> object:
        return set(PART.usual) if PART.usual and pid in (0, os.getpid()) else original(pid)

    return sched_getaffinity


def _setting(original: Function) -> Function:
    def sched_setaffinity(pid: int, mask: object, /) -> None:
        if active.run is not None:
            PART.is_the_programs = True
            PART.release()
        original(pid, mask)

    return sched_setaffinity


PART = Cores()
