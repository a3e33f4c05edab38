"""Trio's own scheduling."""

from hocket._engine import Strand, Strands
from hocket.strategies.base import Strategy


class Batches(Strategy):
    """Steps every ready task once, in waking order or its reverse, then takes the next batch."""

    fair = True

    def start(self, strands: Strands) -> None:
        self.strands = strands
        strands.shuffle = self.rng.shuffle
        self._batch: list[Strand] = []
        self._next: list[Strand] = []
        self._timers: list[Strand] = []

    def pick(self, woken: list[Strand]) -> Strand | None:
        for strand in woken:
            (self._timers if strand.kind == "timer" else self._next).append(strand)
        if self.strands.pinned is not None:  # Only threads are racing, and the batch goes on after.
            able = self.strands.ready()
            picked = self.rng.choice(able) if able else None
            for waiting in (self._batch, self._next):
                if picked in waiting:
                    waiting.remove(picked)
            return picked
        if self._timers and not self._batch:  # Trio fires all that are due between two batches.
            return self._timers.pop(self.rng.randrange(len(self._timers)))
        if not self._batch:
            self._batch, self._next = self._next, []
            if self.rng.random() < 0.5:
                self._batch.reverse()
        return self._batch.pop() if self._batch else None
