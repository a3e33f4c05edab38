"""Every schedule, with no assumption about the program.

The plain schedule lets each task run until it blocks, then takes the task that has waited longest,
and takes the first option of each choice. Any other schedule departs from that at some decisions,
and every preemption is a departure. The schedules form a tree, in which a child has one more
departure than its parent, after all the others.
"""

from math import inf, prod

import attrs

from hocket._engine import Strand, Strands
from hocket._execute.determinism import not_deterministic
from hocket._execute.harness import Harness
from hocket._search.proof.algorithm import Algorithm
from hocket._search.proof.coverage import Coverage, ProofScheduler

_MOST_COUNTED = 100  # Decisions. With more, a guess at the number of schedules is vast anyway.

# The option taken at each decision that departs, by the decision's number.
Departures = dict[int, int]


class _Departing(ProofScheduler):
    findings = ("widths",)

    def __init__(self, departures: Departures) -> None:
        self._departures = departures
        self.widths: list[int] = []  # The number of options at each decision.

    def start(self, strands: Strands) -> None:
        self.strands = strands
        self._ready: list[Strand] = []
        self._others: list[Strand] = []  # Unlike a task, these may be withdrawn before they step.
        self._task: Strand | None = None

    def pick(self, woken: list[Strand]) -> Strand | None:
        ready = self._ready
        if self._others and not all(strand.ready for strand in self._others):
            self._others = [strand for strand in self._others if strand.ready]
            ready[:] = [strand for strand in ready if strand.ready]
        for strand in woken:
            if strand.ready:
                if strand.kind != "task":
                    self._others.append(strand)
                ready.insert(0 if strand is self._task else len(ready), strand)
        faults = self.strands.faults()
        able = ready if self.strands.pinned is None else list(filter(self.strands.can_step, ready))
        ordinary = len(able) or 1
        index = self.choose(ordinary + len(faults))
        if index >= ordinary:
            return faults[index - ordinary]
        self._task = able[index] if able else None
        if self._task is not None:
            del ready[index if able is ready else ready.index(self._task)]
        return self._task

    def choose(self, options: int) -> int:
        if options == 1:
            return 0
        index = self._departures.get(len(self.widths), 0)
        self.widths.append(options)
        return index % options  # A program that offers fewer than before is refused afterwards.


@attrs.define
class Cursor:
    """A schedule that has been run, and a cursor over those of its children that have not."""

    departures: Departures
    widths: list[int]
    first: int
    decision: int
    stop: int
    option: int = 1

    def next_child(self) -> Departures:
        child = {**self.departures, self.decision: self.option}
        self.option += 1
        if self.option == self.widths[self.decision]:
            self.decision, self.option = self.decision + 1, 1
        return child

    def share_before(self, decision: int) -> float:
        """Guesses that a child's subtree halves with each decision that it lies later."""
        return 1 - 0.5 ** (decision - self.first)


@attrs.define
class Exhaustive(Algorithm):
    """Covers the schedules with at most `bound` departures."""

    bound: float = inf
    already_covered: float = -1  # The bound of the search before, whose runs must be repeated.
    frames: list[Cursor] = attrs.Factory(list)
    started: bool = False

    @property
    def finished(self) -> bool:
        return self.started and not self.frames

    def run_next(self, harness: Harness, coverage: Coverage) -> None:
        parent = self.frames[-1] if self.started else None
        self.started = True
        departures = parent.next_child() if parent else {}
        scheduler = _Departing(departures)
        scheduler.repeat = len(departures) <= self.already_covered
        run = coverage.run(harness, scheduler)
        coverage.most_schedules = max(
            coverage.most_schedules, prod(scheduler.widths[:_MOST_COUNTED])
        )
        first = max(departures, default=-1) + 1
        if parent and scheduler.widths[:first] != parent.widths[:first]:
            raise not_deterministic(f"by step {run.steps:,}, other tasks were ready than before")
        if parent and parent.decision == parent.stop:
            self.frames.pop()
        if first < len(scheduler.widths):
            if len(departures) < self.bound:
                widths = scheduler.widths
                self.frames.append(Cursor(departures, widths, first, first, len(widths)))
            else:
                coverage.bounded = True

    def fraction(self) -> float:
        done, share = 0.0, 1.0
        for frame in self.frames:
            if self.bound < inf:
                return (frame.decision - frame.first) / (frame.stop - frame.first)
            current = max(frame.first, frame.decision - (frame.option == 1))
            done += share * frame.share_before(current)
            share *= frame.share_before(current + 1) - frame.share_before(current)
        return done if self.frames else float(self.started)

    def split(self) -> "_Halves":
        return _Halves(self)

    def give_half(self) -> "Exhaustive | None":
        """Gives away about half of the work that is left, if that can be done."""
        if not self.frames:
            return None
        given = self.frames[0]
        if len(self.frames) > 1:
            del self.frames[0]
        elif given.decision + 1 < given.stop:
            cut = given.decision + 1
            self.frames[0] = attrs.evolve(given, stop=cut)
            given.decision, given.option = cut, 1
        else:
            return None
        return attrs.evolve(self, frames=[given])


class _Halves:
    def __init__(self, piece: Exhaustive) -> None:
        self._done = piece.fraction()
        self._free = [(piece, 1 - self._done)]
        self._shares: dict[int, float] = {}

    def take(self, spare: bool) -> Exhaustive | None:
        if not self._free:
            return None
        piece, share = self._free.pop(0)
        if spare and not self._free and (half := piece.give_half()):
            share /= 2
            self._free.append((half, share))
        self._shares[id(piece)] = share
        return piece

    def give_back(self, taken: Exhaustive, worked: Exhaustive) -> None:
        share, before = self._shares.pop(id(taken)), taken.fraction()
        done = share * max(0, worked.fraction() - before) / (1 - before or 1)
        self._done += done
        if not worked.finished:
            self._free.append((worked, share - done))

    def fraction(self) -> float:
        return self._done
