"""Probabilistic concurrency testing (Burckhardt et al., ASPLOS 2010).

Tasks get random priorities, and the running one is demoted at d - 1 random steps. A bug that needs
d orderings is hit with probability at least 1 / (n * k^(d-1)), for n tasks and k steps. Unlike the
paper, d is drawn per run, and a run that outlasts the profile goes on demoting, so that a task
which polls cannot starve the one that it waits for.
"""

from random import Random
from typing import ClassVar

from hocket.engine.strand import Strand
from hocket.strategies.base import Ranked
from hocket.strategies.profile import Profile


class PCT(Ranked):
    demotions: ClassVar[tuple[int, ...]] = (0, 1, 1, 2, 2, 3, 5)

    def __init__(self, rng: Random, profile: Profile) -> None:
        super().__init__(rng, profile)
        count = self.demotions[int(self.random() * len(self.demotions))] if profile.steps else 0
        points = {1 + int(self.random() * profile.steps) for _ in range(count)}
        self._points = sorted(points, reverse=True)
        self._picks = 0
        self._lowest = 1.0
        self._set_alarm()

    def rank(self, strand: Strand) -> float:
        rank = strand.rank
        if rank is None:
            rank = strand.rank = self.random()
        return rank

    def alarm(self, strand: Strand) -> None:
        self._lowest = strand.rank = self._lowest + 1
        self._set_alarm()

    def _set_alarm(self) -> None:
        point = self._points.pop() if self._points else self._picks + self.profile.patience
        self.picks_to_alarm, self._picks = point - self._picks, point


class Priorities(PCT):
    """PCT of depth one, which needs no profile."""

    demotions = (0,)
