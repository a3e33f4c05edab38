"""Ends a step that blocks or spins, and a run that outlasts the search's time.

Nothing inside a step can be relied on to return to Hocket, so a thread looks on from outside. It is
a bare thread, which `threading.enumerate` does not show to the program. In a browser there are
no threads, so the host sends the signal at each interval instead, and its handler takes the look.
"""

import _thread
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import cycle
from typing import Protocol

from hocket._cpython.natives import raise_in
from hocket._data.clock import cpu_seconds
from hocket._engine.growth import Growth, read_status
from hocket._engine.patches import Patches

_SECONDS_BETWEEN_LOOKS = 0.125
_GLANCES_PER_LOOK = 5  # At memory, which can grow by a gigabyte a second.
_SIGNAL = getattr(signal, "SIGURG", None)  # Little used, and ignored by default.


class Interrupt(BaseException):
    """Unwinds a step that has been given up on."""


class Watched(Protocol):
    """The run in progress."""

    number: int

    @property
    def steps(self) -> int: ...

    def abandon(self) -> None: ...

    def must_be_interrupted(self, seconds: float) -> bool:
        """Its latest step has lasted so long."""


class Watchdog:
    def __init__(self, step_seconds: float, on_collection: Callable[[], None] | None) -> None:
        """With no `on_collection`, garbage is never collected during a run."""
        self.step_seconds = step_seconds
        self.deadline = float("inf")
        self.suspect_step: int | None = None  # Known to stick, so not waited for long.
        self.patient = False  # Set while an interruption is being dealt with.
        self.run: Watched | None = None
        self.stepping = self._driver = _thread.get_ident()  # The thread that has control.
        self._given_up: tuple[int, int] | None = None
        self._stop = _thread.allocate_lock()
        self._growth = Growth(lambda: (run := self.run) and run.number, on_collection)
        self._signals = self._unheard = self.spinning = False

    def start(self, patches: Patches) -> None:
        if sys.platform == "emscripten":
            self._look_on_each_signal(patches)
            return
        if _SIGNAL is not None and threading.current_thread() is threading.main_thread():
            self._signals = True
            patches.handle(_SIGNAL, self._on_signal)
        self._stop.acquire()
        patches.callback(self._growth.stop)
        patches.callback(self._stop.release)
        self.start_thread()

    def start_thread(self) -> None:
        """Again in a forked child, which has none of its parent's."""
        _thread.start_new_thread(self._watch, ())

    def _position(self) -> tuple[int, int] | None:
        return None if (run := self.run) is None else (run.number, run.steps)

    def _watch(self) -> None:
        looks = self._looks()
        for glance in cycle(range(1 - _GLANCES_PER_LOOK, 1)):
            if self._stop.acquire(timeout=_SECONDS_BETWEEN_LOOKS / _GLANCES_PER_LOOK):
                return
            self._growth.glance()
            if not glance and next(looks):
                self._interrupt()

    def _look_on_each_signal(self, patches: Patches) -> None:
        looks, looking = self._looks(), False

        def look(*_: object) -> None:
            nonlocal looking
            if not looking:
                looking = True
                stuck, looking = next(looks), False
                if stuck:
                    raise Interrupt

        assert _SIGNAL is not None
        patches.handle(_SIGNAL, look)

    def _looks(self) -> Iterator[bool]:
        """For each look, whether the step must be interrupted."""
        last, seconds = None, 0.0  # Counted in looks, so that a suspended process loses none.
        last_cpu = 0.0
        while True:
            position, cpu = self._position(), cpu_seconds()
            used, last_cpu = cpu - last_cpu, cpu
            is_new, last = position != last, position
            self.spinning = used > _SECONDS_BETWEEN_LOOKS / 20 or (not is_new and wants_a_core())
            # A step that only waits for a busy machine is neither spinning nor blocked.
            seconds = (
                0.0 if is_new else seconds + (used if self.spinning else _SECONDS_BETWEEN_LOOKS)
            )
            if stuck := (run := self.run) is not None and run.must_be_interrupted(seconds):
                self._given_up, seconds = position, 0.0
            del run
            yield stuck

    def _interrupt(self) -> None:
        if self._signals:  # Only a signal also ends a wait in C.
            assert _SIGNAL is not None
            was_unheard, self._unheard = self._unheard, True
            signal.pthread_kill(self._driver, _SIGNAL)
            # From Python 3.13, a loop sees no signal in a fork of any thread but the main one.
            if not (was_unheard and self.spinning and self.stepping == self._driver):
                return
        raise_in(self._driver, Interrupt)

    def _on_signal(self, *_: object) -> None:
        self._unheard = False
        if not self.patient and self._given_up is not None and self._given_up == self._position():
            raise Interrupt


def wants_a_core() -> bool:
    """Whether Linux has another thread of this process ready to run."""
    with suppress(OSError):
        others = [it for it in os.listdir("/proc/self/task") if int(it) != _thread.get_native_id()]
        return any(b") R " in read_status(f"task/{thread}/stat") for thread in others)
    return False


def seconds_without_a_core() -> float:
    """For how long Linux has had this process's main thread ready to run, and waiting."""
    return int((read_status("schedstat") or b"0 0").split()[1]) / 1e9
