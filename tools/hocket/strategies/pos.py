"""Partial-order sampling (Yuan et al., CAV 2018).

Each pending step gets a random priority, so a step that draws a poor one waits a long time. This is
the paper's basic form: a Trio step shows what it touches only by running, so there is no way to
tell which pending steps race the last one and should draw again.
"""

from heapq import heapify, heappop, heappush
from random import Random

from hocket._engine import Strand
from hocket.strategies.base import Ranked
from hocket.strategies.profile import Profile


class POS(Ranked):
    def __init__(self, rng: Random, profile: Profile) -> None:
        super().__init__(rng, profile)
        self.picks_left = profile.patience

    def pick(self, woken: list[Strand]) -> Strand | None:
        heap = self.heap
        for strand in woken:
            heappush(heap, (self.rng.random(), strand.path, strand))
        self.picks_left -= 1
        if not self.picks_left:
            self.draw_again()
        return heappop(heap)[2] if heap else None

    def draw_again(self) -> None:
        """So that a task which polls cannot starve the one that it waits for."""
        self.heap[:] = [(self.rng.random(), path, waiting) for _, path, waiting in self.heap]
        heapify(self.heap)
        self.picks_left = self.profile.patience
