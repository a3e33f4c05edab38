"""Probabilistic concurrency testing (Burckhardt et al., ASPLOS 2010).

Tasks get random priorities, and the running one is demoted at d - 1 random steps. A bug that needs
d orderings is hit with probability at least 1 / (n * k^(d-1)), for n tasks and k steps. Unlike the
paper, d is drawn per run, and a run that outlasts the profile goes on demoting, so that a task
which polls cannot starve the one that it waits for.
"""

from heapq import heappop, heappush
from random import Random
from typing import ClassVar

from hocket._engine import Strand
from hocket.strategies.base import Ranked
from hocket.strategies.profile import Profile


class PCT(Ranked):
    demotions: ClassVar[tuple[int, ...]] = (0, 1, 1, 2, 2, 3, 5)

    def __init__(self, rng: Random, profile: Profile) -> None:
        super().__init__(rng, profile)
        count = self.demotions[int(rng.random() * len(self.demotions))] if profile.steps else 0
        points = {1 + int(rng.random() * profile.steps) for _ in range(count)}
        self._points = sorted(points, reverse=True)
        self._last_point = 0
        self._lowest = 1.0
        self._plan_a_demotion()

    def pick(self, woken: list[Strand]) -> Strand | None:
        heap = self.heap
        for strand in woken:
            rank = strand.rank
            if rank is None:
                rank = strand.rank = self.rng.random()
            heappush(heap, (rank, strand.path, strand))
        if not heap:
            return None
        strand = heappop(heap)[2]
        self._picks_left -= 1
        if not self._picks_left:
            self._lowest = strand.rank = self._lowest + 1
            self._plan_a_demotion()
        return strand

    def _plan_a_demotion(self) -> None:
        point = self._points.pop() if self._points else self._last_point + self.profile.patience
        self._picks_left: int = point - self._last_point
        self._last_point = point


class Priorities(PCT):
    """PCT of depth one: a task runs until it blocks, or wakes one that ranks above it."""

    demotions = (0,)
