"""Shrinks a failing run to the least delay, and the fewest faults and context switches.

This is delta debugging over schedules (Choi and Zeller, ISSTA 2002). Deleting from a list of picks
would change the meaning of all that follows, so the edits are made to a `Plan`, which names each
step by its task and number. An edit is kept only if the same failure comes at a lower cost.
"""

from collections.abc import Callable, Sequence
from itertools import groupby, product

import attrs

from hocket._data.schedule import Recording
from hocket._engine import TICK
from hocket._execute.harness import Harness
from hocket._execute.sampler import Sampler
from hocket._explain.plans import Move, Plan, Trials, path_of

_STEPS, _SECONDS = 200_000, 5.0
_RUNS_FOR_LESS_DELAY = 300
_SHIFTS, _MOST_MERGED = (1, 2, 3, -1), 32


def shrink(harness: Harness, failing: Recording) -> Recording:
    if failing.kind == "livelock":  # Cutting its fair stretch would fake the failure.
        return failing
    trials = Trials(harness, failing, _STEPS, _SECONDS)
    while (shrinker := _Shrinker(trials, failing)).attempt(Plan.of(failing.schedule)):
        shrinker.run()
        if not shrinker.delay or (sooner := _with_less_delay(harness, trials, shrinker)) is None:
            return shrinker.best
        failing = sooner
        trials.random_seed = failing.random_seed
    return failing


def _with_less_delay(harness: Harness, trials: Trials, shrunk: "_Shrinker") -> Recording | None:
    """Other timers may have to fire early instead, which no edit of the plan would bring about."""
    sampler = Sampler(harness, "auto")
    for number in range(_RUNS_FOR_LESS_DELAY):
        if trials.exhausted:
            break
        # Half of the runs try for far less, so that a long chain of timers takes few rounds.
        sampler.slack = (shrunk.delay - TICK) / (1 if number >= _RUNS_FOR_LESS_DELAY // 2 else 2)
        trials.charge(run := sampler.run(number))
        if run.delay < shrunk.delay and run.recording.signature == shrunk.best.signature:
            return run.recording
    return None


class _Shrinker:
    plan: Plan

    def __init__(self, trials: Trials, failing: Recording) -> None:
        self._trials = trials
        self._cost: tuple[float, ...] | None = None
        self.best, self.delay = failing, 0.0

    def attempt(self, plan: Plan) -> bool:
        if self._trials.exhausted:
            return False
        guide, recording = self._trials.run(plan)
        if recording.signature != self.best.signature or (self._cost and guide.cost >= self._cost):
            return False
        self.plan, self._cost, self.best = guide.done, guide.cost, recording
        self.delay = guide.delay
        return True

    def run(self) -> None:
        before = None
        while before != self._cost:
            before = self._cost
            self.attempt(Plan([], [], self.plan.choices))
            self._drop(lambda: list(self.plan.choices), self._without_choices)
            self._drop_and_renumber()
            self._drop(lambda: self.plan.faults, self._without_faults)
            self._drop(lambda: self.plan.pauses, self._without_pauses)
            self._lower_choices()
            self._join_turns(preempted_only=True)
            if before == self._cost:
                self._join_turns(preempted_only=False)
                self._merge_choices()

    def _drop(
        self, moves: Callable[[], Sequence[Move]], without: Callable[[set[Move]], Plan]
    ) -> None:
        """Delta debugging: drops all of the moves, then halves, and so on down to single ones."""
        size = len(moves())
        while size:
            start = 0
            while start < len(moves()) and not self._trials.exhausted:
                if not self.attempt(without(set(moves()[start : start + size]))):
                    start += size
            size //= 2

    def _without_choices(self, moves: set[Move]) -> Plan:
        kept = {move: index for move, index in self.plan.choices.items() if move not in moves}
        return attrs.evolve(self.plan, choices=kept)

    def _drop_and_renumber(self) -> None:
        """A split or a fault may add choices, as of a retry. Without it, later ones come sooner."""
        for move in reversed(list(self.plan.choices)[:-1]):
            for shift, everywhere in product(_SHIFTS, (False, True)):
                if move in self.plan.choices:
                    self.attempt(self._renumbered(move, shift, everywhere))

    def _merge_choices(self) -> None:
        """Two splits in a row may do no more than one in another place."""
        for move in reversed(list(self.plan.choices)):
            first = _shifted(move, -1)
            for index in range(1, _MOST_MERGED):
                if first in self.plan.choices and move in self.plan.choices:
                    plan = self._renumbered(move, 1, everywhere=False)
                    self.attempt(attrs.evolve(plan, choices={**plan.choices, first: index}))

    def _renumbered(self, dropped: Move, shift: int, everywhere: bool) -> Plan:
        choices, passed = {}, False
        for move, index in self.plan.choices.items():
            moved = passed and (everywhere or path_of(move) == path_of(dropped))
            passed |= move == dropped
            if move != dropped:
                choices[_shifted(move, -shift * moved)] = index
        return attrs.evolve(self.plan, choices=choices)

    def _without_faults(self, moves: set[Move]) -> Plan:
        return attrs.evolve(self.plan, order=[m for m in self.plan.order if m not in moves])

    def _without_pauses(self, moves: set[Move]) -> Plan:
        return attrs.evolve(self.plan, pauses=[m for m in self.plan.pauses if m not in moves])

    def _lower_choices(self) -> None:
        for move, index in list(self.plan.choices.items()):
            for lower in sorted({1, index // 2, index - 1} & set(range(1, min(index, 1_000)))):
                if self.attempt(
                    attrs.evolve(self.plan, choices={**self.plan.choices, move: lower})
                ):
                    break

    def _join_turns(self, preempted_only: bool) -> None:
        """Moves a task's turn next to its following one, or the other way round."""
        position = 0
        while not self._trials.exhausted:
            turns = [list(turn) for _, turn in groupby(self.plan.order, path_of)]
            pauses = set(self.plan.pauses)
            for index in range(position, len(turns)):
                following = _shifted(turns[index][-1], 1)
                if (following in pauses or not preempted_only) and self._join(
                    turns, index, following
                ):
                    position = index
                    break
            else:
                return

    def _join(self, turns: list[list[Move]], index: int, following: Move) -> bool:
        if self._trials.exhausted:
            return False
        later = next((i for i in range(index, len(turns)) if turns[i][0] == following), len(turns))
        before, between, after = turns[:index], turns[index + 1 : later], turns[later + 1 :]
        joined = [turns[index], *turns[later : later + 1]]
        pauses = self._without_pauses({following}).pauses
        for new in ([*before, *between, *joined, *after], [*before, *joined, *between, *after]):
            order = [move for turn in new for move in turn]
            if order != self.plan.order and self.attempt(Plan(order, pauses, self.plan.choices)):
                return True
        return False


def _shifted(move: Move, by: int) -> Move:
    path, number = move
    return path, number + by
