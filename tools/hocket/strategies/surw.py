"""Selectively uniform random walk (Zhao et al., ASPLOS 2025).

A task is picked in proportion to the steps that it and its unborn descendants have left, which
samples whole interleavings evenly where a plain walk favours short tasks finishing first. Half of
the runs select a random subset of the task functions, and step the other tasks at once.
"""

from heapq import heappop, heappush
from math import log2
from random import Random
from typing import ClassVar

from hocket._engine import Strand
from hocket.strategies.base import Ranked
from hocket.strategies.profile import Profile

_AT_ONCE = 1_000_000


class SURW(Ranked):
    selective_share: ClassVar[float] = 0.5

    def __init__(self, rng: Random, profile: Profile) -> None:
        super().__init__(rng, profile)
        self._eager: set[str] = set()
        if rng.random() < self.selective_share:
            self._eager = {function for function in profile.spans if rng.random() < 0.3}
        self._work = profile.work
        self._now = 0.0

    def pick(self, woken: list[Strand]) -> Strand | None:
        heap = self.heap
        if not heap and len(woken) == 1:
            return woken[0]
        for strand in woken:
            last_step, below = self._work.get(strand.path, (0, ()))
            weight = last_step - strand.steps
            if weight < 1:
                weight = 1
            elif strand.function in self._eager:
                weight = _AT_ONCE
            if below and strand.children < len(below):
                weight += below[strand.children]
            # The first of several exponential timers to ring is a draw weighted by their rates.
            rings = self._now - log2(1.0 - self.rng.random()) / weight
            heappush(heap, (rings, strand.path, strand))
        if not heap:
            return None
        self._now, _, strand = heappop(heap)
        return strand
