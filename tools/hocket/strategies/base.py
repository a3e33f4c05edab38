"""The interface of a sampling strategy, and a base for those that rank strands."""

from collections.abc import Sequence
from heapq import heappop, heappush, heappushpop
from random import Random
from typing import ClassVar

from hocket.engine.run import Run
from hocket.engine.strand import Scheduler, Strand
from hocket.strategies.profile import Profile


class Strategy(Scheduler):
    """Schedules one run. All of its randomness must come from `self.rng`."""

    # A strategy that cannot starve a task needs no fair stretch after it.
    fair: ClassVar[bool] = False

    def __init__(self, rng: Random, profile: Profile) -> None:
        self.rng = rng
        self.profile = profile

    def select(self, ready: Sequence[Strand]) -> int:
        """Returns the index of the strand to step next."""
        raise NotImplementedError

    def start(self, run: Run) -> None:
        self._ready: list[Strand] = []

    def pick(self, woken: list[Strand]) -> Strand | None:
        ready = self._ready
        ready += woken
        if not ready:
            return None
        return ready.pop(self.select(ready) if len(ready) > 1 else 0)

    def choose(self, options: int) -> int:
        return self.rng.randrange(options)


class Ranked(Strategy):
    """Steps the strand of lowest rank, from a heap, so that many tasks cost little."""

    def __init__(self, rng: Random, profile: Profile) -> None:
        super().__init__(rng, profile)
        self.random = rng.random
        self.last_rank = 0.0
        self.picks_to_alarm = -1

    def rank(self, strand: Strand) -> float:
        """Called each time that `strand` becomes ready."""
        raise NotImplementedError

    def alarm(self, strand: Strand) -> None:
        """Called with the strand just picked when `picks_to_alarm` has counted down to zero."""

    def start(self, run: Run) -> None:
        self.heap: list[tuple[float, str, Strand]] = []

    def pick(self, woken: list[Strand]) -> Strand | None:
        heap = self.heap
        if len(woken) == 1:
            strand = woken[0]
            self.last_rank, _, strand = heappushpop(heap, (self.rank(strand), strand.path, strand))
        else:
            for strand in woken:
                heappush(heap, (self.rank(strand), strand.path, strand))
            if not heap:
                return None
            self.last_rank, _, strand = heappop(heap)
        self.picks_to_alarm -= 1
        if not self.picks_to_alarm:
            self.alarm(strand)
        return strand
