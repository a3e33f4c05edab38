"""Runs that all begin with the same steps, and differ only after them."""

import attrs

from hocket.engine.observer import Observer
from hocket.engine.run import Run, Schedule
from hocket.engine.strand import CLOCK, HURRY, Scheduler, Strand
from hocket.running.determinism import not_deterministic
from hocket.running.stage import Stage


@attrs.define
class Resumed(Stage):
    """A stage on which a scheduler takes over only once `prefix` has been played."""

    prefix: Schedule = attrs.field(factory=list)
    random_seed: int = 0

    @classmethod
    def after(cls, stage: Stage, prefix: Schedule, random_seed: int) -> "Resumed":
        shared = stage.control, stage.target, stage.settings
        return cls(*shared, focused=stage.focused, prefix=prefix, random_seed=random_seed)

    def begin(self, chooser: Scheduler, random_seed: int, observer: Observer | None = None) -> Run:
        repeater = _Repeater(self.prefix, chooser)
        run = super().begin(repeater, self.random_seed, observer)
        repeater.start(run)
        return run

    def drive(self, run: Run, scheduler: Scheduler, steps: int) -> None:
        repeated = sum(isinstance(entry, str) for entry in self.prefix)
        super().drive(run, _Repeater(self.prefix, scheduler), repeated - run.steps)
        super().drive(run, scheduler, steps)


class _Repeater(Scheduler):
    def __init__(self, prefix: Schedule, then: Scheduler) -> None:
        self._prefix = prefix
        self._then = then

    def start(self, run: Run) -> None:
        self._run = run

    def pick(self, woken: list[Strand]) -> Strand | None:
        run = self._run
        path = self._prefix[len(run.schedule)] if len(run.schedule) < len(self._prefix) else None
        if path == CLOCK:
            return None
        strand = run.hurry if path == HURRY else run.strands.get(str(path))
        if strand is None or not strand.ready:
            raise not_deterministic(f"step {run.steps + 1:,} cannot be taken again")
        return strand

    def choose(self, options: int) -> int:
        position = len(self._run.schedule)
        if position >= len(self._prefix):
            return self._then.choose(options)
        index = self._prefix[position]
        return index if isinstance(index, int) and index < options else 0
