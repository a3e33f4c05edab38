"""The interface of a sampling strategy, and a base for those that rank strands."""

from collections.abc import Sequence
from random import Random
from typing import ClassVar

from hocket._engine import Opportunity, RoundRobin, Scheduler, Strand, Strands
from hocket.strategies.faults import Planner
from hocket.strategies.profile import Profile


class Strategy(Scheduler):
    """Schedules one run. All of its randomness must come from `self.rng`."""

    # A strategy that cannot starve a task needs no fair stretch after it.
    fair: ClassVar[bool] = False
    planner: Planner | None = None

    def __init__(self, rng: Random, profile: Profile) -> None:
        self.rng = rng
        self.profile = profile

    def select(self, ready: Sequence[Strand]) -> int:
        """Returns the index of the strand to step next."""
        raise NotImplementedError

    def start(self, strands: Strands) -> None:
        self.strands = strands
        self._ready: list[Strand] = []

    def pick(self, woken: list[Strand]) -> Strand | None:
        ready = self._ready
        ready += woken
        if not ready:
            return None
        return ready.pop(self.select(ready) if len(ready) > 1 else 0)

    def choose(self, options: int) -> int:
        """Returns the index of the option that `hocket.choose` gives."""
        return self.rng.randrange(options)

    def deviate(self, opportunity: Opportunity) -> int:
        if self.planner is None:
            self.planner = Planner(self.rng, self.profile)
        return self.planner.deviate(opportunity)

    def overtime(self) -> Scheduler:
        return RoundRobin()


class Ranked(Strategy):
    """Keeps the ready strands in a heap, lowest rank first, so that many tasks cost little.

    Each subclass writes the whole of `pick`, since a call per rank would add half to its cost.
    """

    def start(self, strands: Strands) -> None:
        self.heap: list[tuple[float, str, Strand]] = []
