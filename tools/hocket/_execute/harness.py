"""Runs one target again and again under different schedulers. Every search builds on this."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import attrs

from hocket._core import Control, Observer, Patches, RoundRobin, Run, Scheduler, drive, take_control
from hocket._data.errors import Refused
from hocket._data.model import Assumption
from hocket._data.schedule import Recording
from hocket._execute.garbage import Collector
from hocket._execute.settings import Settings
from hocket._execute.targets import Target
from hocket._observe.state.leftovers import Leftovers, Stale
from hocket._world import WORLD
from hocket.strategies.profile import Extents

if TYPE_CHECKING:
    from hocket._execute.states import States


@attrs.define
class Harness:
    control: Control
    target: Target
    settings: Settings
    leftovers: Leftovers
    # Whether only the part inside `hocket.explored()` is explored.
    focused: bool = False
    executions: int = 0
    rehearsal: Recording | None = None
    rehearsal_extents: Extents | None = None
    # The stretches of the latest run's schedule that lay inside a marker.
    marked: list[slice] = attrs.Factory(list)
    collector: Collector = attrs.Factory(Collector)
    _states: "States | None" = None

    @property
    def states(self) -> "States":
        """Made on first use, as naming all that is older than the run takes some time."""
        from hocket._execute.states import States

        self._states = self._states or States(self.leftovers, self.control.looked_at)
        return self._states

    @property
    def roots(self) -> list[object]:
        return [self.target.program, *self.target.roots.values()]

    def begin(self, chooser: Scheduler, random_seed: int, observer: Observer | None = None) -> Run:
        self.leftovers.undo()
        self.collector.before_run()
        self.executions += 1
        self.marked = []
        run = Run(self.control, self.target.program, chooser, random_seed, observer)
        self.leftovers.pending = run
        return run

    def drive(self, run: Run, scheduler: Scheduler, steps: int) -> None:
        """Takes up to `steps` more steps. `scheduler` picks those of the explored part."""
        until = run.steps + steps
        while run.ending is None and run.steps < until:
            inside, start = run.marker.depth, len(run.strands.schedule)
            drive(run, scheduler, until, RoundRobin() if self.focused else None)
            if inside or (run.threads is not None and run.threads.stepped_in_marker):
                self.marked.append(slice(start, len(run.strands.schedule)))
        if self.focused and not self.marked and run.ending and run.ending.kind == "returned":
            raise Refused(
                "A run took no step inside hocket.explored(), so none of it would be explored. "
                "Put the marker around a whole nursery, on every path through the program."
            )


@contextmanager
def open_harness(target: Target, settings: Settings) -> Iterator[Harness]:
    control = Control(WORLD, settings.faults, settings.model, settings.step_seconds)
    with take_control(control), Patches() as patches:
        leftovers = Leftovers(
            {target.name: target.program, **target.roots}, patches, target.scratch
        )
        if unseen := ", ".join(sorted(leftovers.reach.unseen)):
            text = f"state: no run changes the insides of a shared object of these types: {unseen}"
            control.assumes["state"] = Assumption(text, "assumed")
        try:
            yield Harness(control, target, settings, leftovers)
        finally:
            with suppress(Stale, Refused):  # No later run can be misled.
                leftovers.confirm()
