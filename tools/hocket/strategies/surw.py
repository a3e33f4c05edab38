"""Selectively uniform random walk (Zhao et al., ASPLOS 2025).

A task is picked in proportion to the steps that it and its unborn descendants have left, which
samples whole interleavings evenly where a plain walk favours short tasks finishing first. Half of
the runs select a random subset of the task functions, and step the other tasks at once.
"""

from math import log
from random import Random

from hocket.engine.strand import Strand
from hocket.strategies.base import Ranked
from hocket.strategies.profile import Profile


class SURW(Ranked):
    def __init__(self, rng: Random, profile: Profile) -> None:
        super().__init__(rng, profile)
        self._eager: set[str] = set()
        if self.random() < 0.5:
            self._eager = {function for function in profile.spans if self.random() < 0.3}
        self._last_step, self._steps_below = profile.last_step, profile.steps_below

    def rank(self, strand: Strand) -> float:
        weight = self._last_step.get(strand.path, 0) - strand.steps
        if weight < 1:
            weight = 1
        elif strand.function in self._eager:
            weight = 1_000_000
        below = self._steps_below.get(strand.path)
        if below is not None and strand.children < len(below):
            weight += below[strand.children]
        # The first of several exponential timers to ring is a draw weighted by their rates.
        return self.last_rank - log(1 - self.random()) / weight
