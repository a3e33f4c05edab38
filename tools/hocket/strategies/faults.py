"""Injects the faults that the user turned on into any strategy's schedule."""

from random import Random

from hocket._core import Scheduler, Strand, Strands


class WithFaults(Scheduler):
    def __init__(self, inner: Scheduler, rng: Random, typical_steps: int) -> None:
        self._inner = inner
        self._rng = rng
        # From a fault at every other chance to none in most runs, evenly on a log scale.
        self._rate = 0.5 * (2.0 * max(typical_steps, 10)) ** -rng.random()

    def start(self, strands: Strands) -> None:
        self.strands = strands
        self._unseen: list[Strand] = []
        self._inner.start(strands)

    def pick(self, woken: list[Strand]) -> Strand | None:
        self._unseen += woken
        if self._rng.random() < self._rate and (faults := self.strands.faults()):
            return self._rng.choice(faults)
        woken, self._unseen = self._unseen, []
        return self._inner.pick(woken)

    def choose(self, options: int) -> int:
        return self._inner.choose(options)
