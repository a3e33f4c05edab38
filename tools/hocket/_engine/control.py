"""What the runs of one search share."""

import os
import sys
import threading
from collections.abc import Collection

from hocket._boundary import Boundary, Forbidden
from hocket._data.errors import Refused, WrongLoop
from hocket._data.model import Assumption, Model
from hocket._data.story import Line
from hocket._engine.places import frames_of_thread, in_the_step, raising_line, user_line
from hocket._engine.watchdog import Watchdog


class Control:
    """A refusal or Ctrl-C can arrive between two runs."""

    findings = (
        *("assumes", "refusal", "stopped", "runs"),
        *("looked_at", "files_read", "databases_read", "clock_stood_still", "has_collected"),
        *("unreal", "needs_real_time", "started_threads"),
    )

    def __init__(
        self,
        boundary: Boundary,
        faults: Collection[str],
        slack: float,
        model: Model,
        step_seconds: float,
    ) -> None:
        self.boundary = boundary
        given = [fault.partition("=") for fault in faults]
        self.faults = {kind for kind, _, _ in given}
        self.budgets = {kind: int(budget) for kind, _, budget in given if budget}
        self.slack, self.model = slack, model
        self.watchdog = Watchdog(step_seconds, self._note_a_collection if model.collects else None)
        self.assumes: dict[str, Assumption] = {}
        self.refusal: Refused | None = None
        self.refused = threading.Event()
        self.stopped: BaseException | None = None  # What came from outside to end the search.
        self.folder = os.getcwd()
        self.runs = 0
        self.keeps_what_is_shown = False  # By `hocket.show`, for a graph of states.
        self.looked_at: set[str] = set()  # Details that count in a state only once some run has.
        self.files_read: set[str] = set()
        self.databases_read: set[str] = set()
        self.has_collected = False  # Whether garbage was collected in the middle of some run.
        self.clock_stood_still = False  # Whether a program read the same time twice.
        self.unreal = ""  # What some run did that a plain one must not, as a clause.
        self.started_threads = False  # In some run.
        self.needs_real_time = False  # Whether more than the event loop's own clock was used.

    def refuse(self, what: str) -> Refused:
        self.refusal = self.refusal or Refused(f"Hocket cannot control this program: {what}.")
        self.refused.set()
        return self.refusal

    def refuse_the_loop(self, running: str, needed: str) -> Refused:
        self.refusal = self.refusal or WrongLoop(
            f"The program uses {needed}, and this search runs on {running}. "
            f"Name its loop, as in --loop {needed.lower()}. It cannot use both on one thread."
        )
        return self.refuse("")

    def forbid(self, forbidden: Forbidden, line: Line | None) -> Refused:
        if (run := self.watchdog.run) is not None:
            run.abandon()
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
            run.abandon()

    def check(self) -> None:
        if (stopped := self.stopped) is not None:
            raise stopped
        if self.refusal is not None:
            raise self.refusal

    def _note_a_collection(self) -> None:
        self.has_collected = True
