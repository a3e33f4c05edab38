"""Delay injection.

Picks one or two points in the program, each a task function and a step of it, and holds back every
task that arrives there until nothing else can run. Tasks that run the same code are held alike, so
many identical tasks do not dilute the chance of opening a narrow window.
"""

from random import Random

from hocket.engine.strand import Strand
from hocket.strategies.pos import POS
from hocket.strategies.profile import Profile


class Hold(POS):
    def __init__(self, rng: Random, profile: Profile) -> None:
        super().__init__(rng, profile)
        self._points: dict[str, int] = {}
        spans = list(profile.spans.items())
        for _ in range(1 + (self.random() < 0.4) if spans else 0):
            function, span = spans[int(self.random() * len(spans))]
            self._points[function] = span[int(self.random() * len(span))]
        if self.random() < 0.25:  # Sometimes the held tasks are let go early.
            self.picks_to_alarm = 1 + int(self.random() * profile.steps)

    def rank(self, strand: Strand) -> float:
        if self._points.get(strand.function) == strand.steps:
            return 1 + self.random()
        return self.random()
