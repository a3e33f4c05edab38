"""Injects faults into any strategy's schedule."""

from collections import defaultdict
from math import ceil, inf
from random import Random

from hocket._engine import Opportunity, Scheduler, Strand, Strands
from hocket.strategies.profile import Profile

_CALM_SHARE = 0.05  # Of runs, those with no fault.
# With no limit, as for TCP's splits: the runs with none, with a few, and with a burst.
_UNLIMITED_CALM_SHARE, _BURST_SHARE = 0.35, 0.15
_FEW, _BURST = 3, 40
_SLACK = 1.15  # A fault tends to lengthen the run.
_UNKNOWN_HORIZON = 64


class _Plan:
    def __init__(self) -> None:
        self.seen: defaultdict[str, int] = defaultdict(int)
        self.moments: dict[str, set[int]] = {}  # By kind, counted in its own opportunities.


class Planner:
    """Picks in advance which opportunities of a run are taken: first the kind, then the moment.

    The moments are spread over as many opportunities as the first runs had. A kind that has few,
    such as the loss of a datagram, is as likely as one that has many, such as a crash.
    """

    def __init__(self, rng: Random, profile: Profile, as_proved: bool = False) -> None:
        self._rng = rng
        self._known = profile.opportunities
        self._as_proved = as_proved
        self._plans: dict[str, _Plan] = {}

    def deviate(self, opportunity: Opportunity) -> int:
        budget, most, kinds, options, proved, declared = opportunity
        plan = self._plans.get(budget) or self._make_plan(budget, most, declared)
        seen, moments, first, index = plan.seen, plan.moments, 1, 0
        for kind, variants in kinds:
            if kind not in moments:  # None of the first runs came this far.
                moment = int(_UNKNOWN_HORIZON ** self._rng.random()) - 1
                moments[kind] = {moment} if self._rng.random() < 0.5 else set()
            if seen[kind] in moments[kind]:
                index = first + self._rng.randrange(variants)
            seen[kind] += 1
            first += variants
        return index if index < (proved if self._as_proved else options) else 0

    def _make_plan(self, budget: str, most: float, declared: int) -> _Plan:
        rng, known = self._rng, self._known.get(budget, {})
        plan = self._plans[budget] = _Plan()
        plan.moments = {kind: set() for kind in known}
        kinds = list(known)
        for earlier in range(self._how_many(most) if kinds else 0):
            kind = rng.choice(kinds)
            horizon = ceil(_SLACK * rng.choice(known[kind])) + earlier // 2
            # The first runs may have been short, or have stopped counting at an early fault.
            if declared and rng.random() < 0.5:
                horizon = declared * (earlier + 1)
            plan.moments[kind].add(int(rng.random() * horizon))
        return plan

    def _how_many(self, most: float) -> int:
        draw = self._rng.random()
        if most < inf:  # Mostly the whole budget, as shrinking drops what was not needed.
            return 0 if draw < _CALM_SHARE else ceil(most * self._rng.random() ** 0.5)
        if draw < _UNLIMITED_CALM_SHARE:
            return 0
        return self._rng.randint(1, _BURST if draw > 1 - _BURST_SHARE else _FEW)

    def teach(self, profile: Profile) -> None:
        for budget, plan in self._plans.items():
            for kind, seen in plan.seen.items():
                profile.opportunities.setdefault(budget, {}).setdefault(kind, []).append(seen)


class WithFaults(Scheduler):
    """For the faults that are steps of their own, and have no budget."""

    def __init__(self, inner: Scheduler, rng: Random, typical_steps: int) -> None:
        self._inner = inner
        self._rng = rng
        self._rate = _draw_a_rate(rng, typical_steps)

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

    def deviate(self, opportunity: Opportunity) -> int:
        return self._inner.deviate(opportunity)

    def overtime(self) -> Scheduler | None:
        return self._inner.overtime()


class WithDelays(WithFaults):
    """For a search with no faults. It draws nothing unless some timer is within the slack."""

    def __init__(self, inner: Scheduler, rng: Random, typical_steps: int, slack: float) -> None:
        self._inner, self._rng, self._rate = inner, rng, 0.0
        self._typical_steps, self._slack = typical_steps, slack

    def pick(self, woken: list[Strand]) -> Strand | None:
        if (strands := self.strands).has_timers and strands.may_hurry(self._slack):
            self._rate = self._rate or _draw_a_rate(self._rng, self._typical_steps)
            if self._rng.random() < self._rate:
                self._unseen += woken
                return self.strands.early_clock
        if self._unseen:
            woken, self._unseen = self._unseen + woken, []
        return self._inner.pick(woken)


def _draw_a_rate(rng: Random, typical_steps: int) -> float:
    """From a fault at every other chance to none in most runs, evenly on a log scale."""
    rate: float = 0.5 * (2.0 * max(typical_steps, 10)) ** -rng.random()
    return rate
