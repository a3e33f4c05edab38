"""Delay injection.

Picks one or two points in the program, each a task function and a step of it, and holds back every
task that arrives there until nothing else can run. Tasks that run the same code are held alike, so
many identical tasks do not dilute the chance of opening a narrow window.
"""

from heapq import heappop, heappush
from random import Random

from hocket._engine import Strand
from hocket.strategies.pos import POS
from hocket.strategies.profile import Profile


class Hold(POS):
    def __init__(self, rng: Random, profile: Profile) -> None:
        super().__init__(rng, profile)
        self._points: dict[str, int] = {}
        spans = list(profile.spans.items())
        for _ in range(1 + (rng.random() < 0.4) if spans else 0):
            function, span = spans[int(rng.random() * len(spans))]
            self._points[function] = span[int(rng.random() * len(span))]
        if rng.random() < 0.25:  # Sometimes the held tasks are let go early.
            self.picks_left = 2 + int(rng.random() * profile.steps)

    def pick(self, woken: list[Strand]) -> Strand | None:
        heap, points = self.heap, self._points
        if not heap and len(woken) == 1 and self.picks_left > 1:  # It needs no rank.
            self.picks_left -= 1
            self.rng.random()
            return woken[0]
        for strand in woken:
            rank = self.rng.random()
            if strand.function in points and points[strand.function] == strand.steps:
                rank += 1.0
            heappush(heap, (rank, strand.path, strand))
        self.picks_left -= 1
        if not self.picks_left:
            self.draw_again()
        return heappop(heap)[2] if heap else None
