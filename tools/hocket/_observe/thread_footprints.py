"""The footprints of steps in a program with threads, which needs to promise nothing.

Steps conflict if they use one lock or queue, or instructions that have been seen to race. All else
that they share is ordered by those, or else `Races` finds it, and the proof starts again. Tasks are
not told apart: each step that begins or ends in the event loop conflicts with every other.
"""

from collections.abc import Callable

from hocket._engine import WORLD, Parked, Strand
from hocket._observe.footprints import Footprints


class ThreadFootprints(Footprints):
    def __init__(self, on_step: Callable[[], None]) -> None:
        super().__init__({}, on_step, frozenset())
        self._latest: dict[Strand, int] = {}

    def step_begins(self, strand: Strand) -> None:
        super().step_begins(strand)
        if self.run.threads is None:
            self.writes.add(WORLD)
        if (races := self.run.races) is not None:
            races.reads, races.writes, races.joined = self.reads, self.writes, []
            races.touches_anything = False

    def begins_among_threads(self, strand: Strand, parked: Parked | None) -> None:
        self._stands(strand, parked)

    def ends_among_threads(self, strand: Strand, parked: Parked | None) -> None:
        races, threads = self.run.races, self.run.threads
        assert races is not None and threads is not None
        self._stands(strand, parked)
        self.everything |= races.touches_anything or not races.is_on
        self.enablers += [self._latest.get(it, -1) for it in races.joined]
        if strand.kind == "thread":
            self._latest[strand] = self.position
        for woken in self.run.strands.woken:
            if woken is strand:
                continue
            if (its := threads.parked.get(woken)) is None:
                self.writes.update([WORLD] * (not woken.threaded))
            elif not isinstance(its.what, str):
                self.everything |= races.of(its.what).name not in self.writes
            else:
                self.everything |= not its.is_ruled

    def _stands(self, strand: Strand, parked: Parked | None) -> None:
        if parked is None and strand.kind == "thread" and (strand.threaded or not strand.ready):
            return  # A thread begins or ends. A job's result is handed over by the loop.
        if parked is None or not parked.is_ruled:
            self.writes.add(WORLD)
        if (
            parked
            and parked.what is not None
            and not isinstance(parked.what, str)
            and self.run.races
        ):
            self.reads.add(self.run.races.of(parked.what).name)

    def synchronised(self, kind: str, primitive: object) -> None:
        """`Races` is told too."""
