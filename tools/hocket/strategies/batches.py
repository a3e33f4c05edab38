"""Trio's own scheduling."""

from hocket._core import Strand, Strands
from hocket.strategies.base import Strategy


class Batches(Strategy):
    """Steps every ready task once, in waking order or its reverse, then takes the next batch."""

    fair = True

    def start(self, strands: Strands) -> None:
        strands.shuffle = self.rng.shuffle
        self._batch: list[Strand] = []
        self._next: list[Strand] = []
        self._timers: list[Strand] = []

    def pick(self, woken: list[Strand]) -> Strand | None:
        for strand in woken:
            (self._timers if strand.kind == "timer" else self._next).append(strand)
        if self._timers and not self._batch:  # Trio fires all that are due between two batches.
            return self._timers.pop(self.rng.randrange(len(self._timers)))
        if not self._batch:
            self._batch, self._next = self._next, []
            if self.rng.random() < 0.5:
                self._batch.reverse()
        return self._batch.pop() if self._batch else None
