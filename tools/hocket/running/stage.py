"""Runs one target again and again under different schedulers. Every search builds on this."""

from collections.abc import Iterator
from contextlib import contextmanager
from random import Random
from typing import TYPE_CHECKING

import attrs

from hocket.engine.control import Control, take_control
from hocket.engine.ending import Ending
from hocket.engine.in_turn import InTurn
from hocket.engine.observer import Observer
from hocket.engine.run import Run
from hocket.engine.strand import Scheduler, Strand
from hocket.errors import Refused
from hocket.settings import Settings
from hocket.strategies.profile import Extents, Profile
from hocket.strategies.uniform import Uniform
from hocket.targets import Target

if TYPE_CHECKING:
    from hocket.running.following import Recording

_FEWEST_STEPS_BETWEEN_HURRIES = 20
_PATIENT_HURRIES = 10
_STEPS_WATCHING_THE_CLOCK = 50


@attrs.define
class Stage:
    control: Control
    target: Target
    settings: Settings
    # Whether only the part inside `hocket.explored()` is explored.
    focused: bool = False
    executions: int = 0
    rehearsal: "Recording | None" = None
    rehearsal_extents: Extents | None = None
    # The stretches of the latest run's schedule that lay inside a marker.
    marked: list[slice] = attrs.Factory(list)

    def begin(self, chooser: Scheduler, random_seed: int, observer: Observer | None = None) -> Run:
        self.executions += 1
        self.marked = []
        faults = self.settings.faults
        return Run(self.control, self.target.program, chooser, random_seed, faults, observer)

    def drive(self, run: Run, scheduler: Scheduler, steps: int) -> None:
        """Takes up to `steps` more steps. `scheduler` picks those of the explored part."""
        until = run.steps + steps
        while run.ending is None and run.steps < until:
            inside, start = run.marker_depth, len(run.schedule)
            run.drive(scheduler if inside or not self.focused else InTurn(), until)
            if inside:
                self.marked.append(slice(start, len(run.schedule)))
        if self.focused and not self.marked and run.ending and run.ending.kind == "returned":
            raise Refused(
                "A run took no step inside hocket.explored(), so none of it would be explored. "
                "Put the marker around a whole nursery, on every path through the program."
            )

    def finish_fairly(self, run: Run, steps: int, fair: Scheduler | None = None) -> None:
        """Only a run that outlasts a fair scheduler is a livelock."""
        rng = Random(run.random_seed)
        fair = fair or Uniform(rng, Profile())
        self.drive(run, fair, steps)
        polled = run.timers.is_polled(lambda: self.drive(run, fair, _STEPS_WATCHING_THE_CLOCK))
        if run.ending is None and (polled or run.can_hurry()):
            # Tasks may be polling the clock, or for what a timer brings. Real time would pass.
            until = run.steps + steps
            hurrying = _Hurrying(rng, steps // (4 * _PATIENT_HURRIES), polled)
            while run.ending is None and run.steps < until:
                run.drive(hurrying, until)
        run.end(livelock(steps))


class _Hurrying(Uniform):
    """Moves the clock on although tasks are busy.

    Hurrying a timeout could fail work that was about to finish, so each second of one is first
    given `patience` steps. So are the first few sleeps, in case one is a watchdog.
    """

    def __init__(self, rng: Random, patience: int, polled: bool) -> None:
        super().__init__(rng, Profile())
        self._polled = polled
        self._patience = patience
        self._waited = self._hurries = 0

    def start(self, run: Run) -> None:
        super().start(run)
        self._run = run

    def pick(self, woken: list[Strand]) -> Strand | None:
        self._waited += 1
        if self._waited % _FEWEST_STEPS_BETWEEN_HURRIES == 0 and self._has_waited_enough():
            self._waited = 0
            self._hurries += 1
            self._ready += woken
            return self._run.hurry
        return super().pick(woken)

    def _has_waited_enough(self) -> bool:
        timers = self._run.timers
        if not self._run.can_hurry():
            return self._polled and self._run.busy()
        if self._hurries >= _PATIENT_HURRIES and timers.next_is_a_sleep():
            return True
        return self._waited >= self._patience * min(1.0, timers.next_deadline() - timers.now)


def livelock(steps: int) -> Ending:
    return Ending(
        "livelock",
        f"the program had not finished after {steps:,} fairly scheduled steps; "
        "if it needs more, raise --max-steps (max_steps in Python)",
    )


@contextmanager
def open_stage(target: Target, settings: Settings) -> Iterator[Stage]:
    with take_control() as control:
        yield Stage(control, target, settings)
