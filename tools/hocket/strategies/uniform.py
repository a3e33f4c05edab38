"""A random walk."""

from hocket._engine import Strand
from hocket.strategies.base import Strategy


class Uniform(Strategy):
    """Every ready strand is equally likely."""

    fair = True

    def pick(self, woken: list[Strand]) -> Strand | None:
        ready = self._ready
        ready += woken
        if not ready:
            return None
        index = int(self.rng.random() * len(ready))
        strand = ready[index]
        ready[index] = ready[-1]
        del ready[-1]
        return strand
