"""A schedule in a form that still makes sense after it has been edited."""

from collections import Counter, OrderedDict
from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count, islice
from math import inf
from operator import itemgetter
from typing import Self

import attrs

from hocket._data.clock import real_seconds
from hocket._data.schedule import CLOCK, Recording, Schedule, is_fault
from hocket._engine import Opportunity, Run, Scheduler, Strand, Strands
from hocket._execute.harness import Harness

MOST_ALTERNATIVES = 8

# The n-th step, or the n-th choice, of the strand at a path. A trial makes several for each step,
# and a plain tuple is both quick to make and dropped from the collector's lists.
Move = tuple[str, int]
path_of: Callable[[Move], str] = itemgetter(0)


@attrs.frozen
class Plan:
    """A task runs on until it blocks or reaches one of `pauses`. Then `order` says who is next."""

    order: list[Move]
    pauses: list[Move]
    choices: dict[Move, int]

    @classmethod
    def of(cls, schedule: Schedule) -> Self:
        order: list[Move] = []
        choices: dict[Move, int] = {}
        steps: Counter[str] = Counter()
        chosen: Counter[str] = Counter()
        for entry in schedule:
            if isinstance(entry, str):
                order.append((entry, steps[entry]))
                steps[entry] += 1
            else:
                path = order[-1][0]
                choices[path, chosen[path]] = entry
                chosen[path] += 1
        return cls(order, order, choices)

    @property
    def faults(self) -> list[Move]:
        paths = set(filter(is_fault, set(map(path_of, self.order))))
        return [move for move in self.order if move[0] in paths] if paths else []


class Guide(Scheduler):
    """Follows a plan as closely as the program allows, and notes what really happened."""

    findings = ("done", "preemptions", "switches", "other_picks", "other_choices", "deviations")

    def __init__(self, plan: Plan, notes_others: bool = False) -> None:
        self._plan, self._notes_others = plan, notes_others
        self._ranks = dict(zip(plan.order, count()))
        self._pauses = set(plan.pauses)
        self._faults = plan.faults
        self._chosen: Counter[str] = Counter()
        self._entries = count()
        self.done = Plan([], [], {})
        self.preemptions = self.switches = 0
        self.delay = 0.0  # Set once its run is over.
        # Each decision that had alternatives: its step, its index in `done.order`, and those.
        self.other_picks: list[tuple[int, int, list[Move]]] = []
        self.other_choices: list[tuple[int, Move, int]] = []
        self.deviations: list[Move] = []

    def start(self, strands: Strands) -> None:
        self.strands = strands
        # Those that are ready, in the order in which they woke, each with its entry in the heap.
        self._ready: OrderedDict[Strand, int] = OrderedDict()
        self._heap: list[tuple[float, int, Strand]] = []
        self._current: Strand | None = None

    def pick(self, woken: list[Strand]) -> Strand | None:
        ready = self._ready
        for strand in woken:
            if strand.ready and strand not in ready:
                entry = ready[strand] = next(self._entries)
                rank = self._ranks.get((strand.path, strand.steps), inf)
                heappush(self._heap, (rank, entry, strand))
        last = self._current
        current = last if last in ready and last and self.strands.can_step(last) else None
        if current is not None and (current.path, current.steps) not in self._pauses:
            strand = current
        else:
            strand = self._first_in_order()
        ready.pop(strand, None)
        if self._notes_others:
            self._note_others(strand)
        self.done.order.append((strand.path, strand.steps))
        if current is not None and strand is not current:
            self.done.pauses.append(_next_move(current))
        if strand is not last and (strand.kind == "task" or strand.threaded):
            self.preemptions += current is not None
            self.switches += 1
            self._current = strand
        return None if strand.path == CLOCK else strand

    def _rank(self, strand: Strand) -> float:
        return self._ranks.get(_next_move(strand), inf)

    def _first_in_order(self) -> Strand:
        heap, first = self._heap, self.strands.clock
        if self.strands.pinned is not None:  # The other tasks are ready, but cannot step.
            first = min(filter(self.strands.can_step, self._ready), key=self._rank, default=first)
        while heap and self.strands.pinned is None:
            _, entry, strand = heap[0]
            if self._ready.get(strand) == entry:
                if strand.ready:
                    first = strand
                    break
                del self._ready[strand]
            heappop(heap)
        if self._faults and (possible := {s.path: s for s in self.strands.faults()}):
            for move in self._faults:
                if path_of(move) in possible and self._ranks[move] < self._rank(first):
                    self._faults.remove(move)
                    return possible[path_of(move)]
        return first

    def _others(self) -> list[Move]:
        """The next steps of the few that have been ready longest."""
        while True:
            first = list(islice(self._ready, MOST_ALTERNATIVES))
            withdrawn = [strand for strand in first if not strand.ready]
            if not withdrawn:
                return list(map(_next_move, first))
            for strand in withdrawn:
                del self._ready[strand]

    def _note_others(self, strand: Strand) -> None:
        others = self._others()
        if is_fault(strand.path) and not others:
            others = [_next_move(self.strands.clock)]
        if others:
            self.other_picks.append((self.strands.steps + 1, len(self.done.order), others))

    def choose(self, options: int) -> int:
        path = self.strands.current.path
        move = path, self._chosen[path]
        self._chosen[path] += 1
        index = self._plan.choices.get(move, 0) % options
        if index:
            self.done.choices[move] = index
        self.other_choices.append((self.strands.steps, move, options))
        return index

    def deviate(self, opportunity: Opportunity) -> int:
        """One more fault is no alternative worth showing."""
        index = self.choose(opportunity.options)
        _, move, _ = self.other_choices.pop()
        self.deviations += [move] if index else []
        return index

    @property
    def cost(self) -> tuple[float, ...]:
        faults = len(self.done.faults) + len(self.done.choices)
        size = sum(self.done.choices.values())
        return self.delay, faults, self.preemptions, size, self.switches, len(self.done.order)


def _next_move(strand: Strand) -> Move:
    return strand.path, strand.steps


class Trials:
    """Tries variations of one run, within a budget.

    The budget is in steps, so that the result is the same on every machine. The time limit is only
    for programs whose steps are slow.
    """

    def __init__(self, harness: Harness, original: Recording, steps: int, seconds: float) -> None:
        self._harness = harness
        self.random_seed = original.random_seed
        self._most_steps = 3 * len(original.schedule) + 500
        self._steps_left = steps
        self._deadline = real_seconds() + seconds

    @property
    def exhausted(self) -> bool:
        return self._steps_left <= 0 or real_seconds() > self._deadline

    def run(self, plan: Plan, notes_others: bool = False) -> tuple[Guide, Recording]:
        guide = Guide(plan, notes_others)
        run = self._harness.run(guide, self.random_seed, self._most_steps)
        self.charge(run)
        guide.delay = run.delay
        return guide, run.recording

    def charge(self, run: Run) -> None:
        self._steps_left -= run.steps + 20
