"""Partial-order sampling (Yuan et al., CAV 2018).

Each pending step gets a random priority, so a step that draws a poor one waits a long time. This is
the paper's basic form: a Trio step shows what it touches only by running, so there is no way to
tell which pending steps race the last one and should draw again.
"""

from heapq import heapify
from random import Random

from hocket.engine.strand import Strand
from hocket.strategies.base import Ranked
from hocket.strategies.profile import Profile


class POS(Ranked):
    def __init__(self, rng: Random, profile: Profile) -> None:
        super().__init__(rng, profile)
        self.picks_to_alarm = profile.patience

    def rank(self, strand: Strand) -> float:
        return self.random()

    def alarm(self, strand: Strand) -> None:
        self.heap[:] = [(self.random(), path, waiting) for _, path, waiting in self.heap]
        heapify(self.heap)
        self.picks_to_alarm = self.profile.patience
