"""Takes over Trio, the world and signals for as long as a search lasts."""

import os
import signal
import sys
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import trio

from hocket._boundary import Boundary, Forbidden, hearing
from hocket._core.interception import stand_in_for_trio
from hocket._core.outside import allow_event_loops
from hocket._core.part import Part
from hocket._core.patches import Function, Patches
from hocket._core.places import Line, frames_of_thread, in_the_step, raising_line, user_line
from hocket._core.watchdog import Interrupt, Watchdog
from hocket._data.errors import Refused
from hocket._data.model import Assumption, Model

one_search_at_a_time = threading.RLock()
# Ctrl-C, and the signals by which pytest-timeout and its like end a test.
_STOPPING = [sent for sent in signal.Signals if sent.name in ("SIGINT", "SIGALRM", "SIGTERM")]


class Control:
    """What outlives a single run: a refusal or Ctrl-C can arrive between two."""

    findings = (
        *("assumes", "refusal", "stopped", "runs"),
        *("looked_at", "files_read", "databases_read", "clock_stood_still", "has_collected"),
    )

    def __init__(
        self,
        world: Sequence[Part],
        boundary: Boundary,
        faults: Collection[str],
        model: Model,
        step_seconds: float,
    ) -> None:
        self.world, self.boundary = world, boundary
        given = [fault.partition("=") for fault in faults]
        self.faults = {kind for kind, _, _ in given}
        self.budgets = {kind: int(budget) for kind, _, budget in given if budget}
        self.model = model
        self.faulty = [part for part in world if part.fault in self.faults]
        self.starts = [part.start for part in world if type(part).start is not Part.start]
        self.watchdog = Watchdog(step_seconds, self._note_a_collection if model.collects else None)
        self.assumes: dict[str, Assumption] = {}
        self.refusal: Refused | None = None
        self.refused = threading.Event()
        self.stopped: BaseException | None = None  # What came from outside to end the search.
        self.folder = os.getcwd()
        self.runs = 0
        self.looked_at: set[str] = set()  # Details that count in a state only once some run has.
        self.files_read: set[str] = set()
        self.databases_read: set[str] = set()
        self.has_collected = False  # Whether garbage was collected in the middle of some run.
        self.clock_stood_still = False  # Whether a program read the same time twice.

    def refuse(self, what: str) -> Refused:
        self.refusal = self.refusal or Refused(f"Hocket cannot control this program: {what}.")
        self.refused.set()
        return self.refusal

    def forbid(self, forbidden: Forbidden, line: Line | None) -> Refused:
        if (run := self.watchdog.run) is not None:
            run.strands.abandon()
        return self.refuse(forbidden.text(f" at {line.short}" if line else ""))

    def hear_of_a_denial(self, *_: object) -> None:
        """The kernel has had a system call fail, which the program may pass over in silence."""
        if forbidden := self.boundary.flags.take_denial():
            line = user_line(in_the_step(frames_of_thread(self.watchdog.stepping)))
            error = sys.exception()  # The failing call may have ended its task already.
            self.forbid(forbidden, line or (raising_line(error) if error else None))

    def stop(self, cause: BaseException) -> None:
        self.stopped = cause
        if (run := self.watchdog.run) is not None:
            run.strands.abandon()

    def check(self) -> None:
        if (stopped := self.stopped) is not None:
            raise stopped
        if self.refusal is not None:
            raise self.refusal

    def _note_a_collection(self) -> None:
        self.has_collected = True

    def _on_signal(self, handler: Function, *arguments: object) -> None:
        """What a handler raises is not the program's failure, even if the program catches it."""
        try:
            handler(*arguments)
        except BaseException as cause:
            self.stop(cause)
            # A hand-over between threads must not be torn. If need be, the watchdog ends the step.
            if (run := self.watchdog.run) is None or run.threads is None:
                raise


def check_that_trio_is_not_running() -> None:
    if trio.lowlevel.in_trio_run():
        raise Refused(
            "Hocket runs Trio itself, so call it from ordinary code, not inside trio.run."
        )


@contextmanager
def take_control(control: Control) -> Iterator[None]:
    check_that_trio_is_not_running()
    with one_search_at_a_time, Patches() as patches:
        control.watchdog.start(patches)
        for sent in _STOPPING if threading.current_thread() is threading.main_thread() else ():
            if callable(handler := signal.getsignal(sent)):
                handler = partial(control._on_signal, handler)
                patches.handle(sent, hearing(handler) if sent is signal.SIGINT else handler)
        if not control.boundary.unconfined:
            patches.handle(Boundary.denial_signal, control.hear_of_a_denial)
        stand_in_for_trio(patches)
        for part in control.world:
            part.install(patches)
        allow_event_loops(patches)  # Last, so that it acts before any part refuses one.
        try:
            yield
        except Interrupt:
            control.check()
            raise
