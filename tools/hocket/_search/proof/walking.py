"""One run of a merging search: it follows a route to a state, and then makes moves from there."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from hocket._core import Strand, Strands, by_place, time_of
from hocket._data.schedule import CLOCK
from hocket._execute.states import States
from hocket._observe.state.naming import digest_of
from hocket._search.proof.contention import StateFootprints, Step, site_of
from hocket._search.proof.coverage import ProofScheduler
from hocket._search.proof.events import Event
from hocket._search.proof.graph import (
    EARLY,
    START,
    Crossing,
    Digest,
    Edge,
    Move,
    Place,
    Route,
    one_of,
)

# Where only one strand can step there is nothing to branch on, but a loop must still be noticed.
_MOST_STEPS_UNCOMPARED = 16

# Told each move as it ends, and the place of the strand that stepped last. Gives the next move.
Guide = Callable[[Crossing, int], Move | None]


class Walk(ProofScheduler):
    """With `shared`, the steps at all other sites are taken as private."""

    findings = ("steps", "difference", "obstacle", "references", "private", "crossings")
    _uncompared: int

    def __init__(
        self,
        states: States,
        source: Digest,
        place: Place,
        move: Move,
        guide: Guide,
        shared: set[str] | None = None,
    ) -> None:
        self._states, self._guide, self._shared = states, guide, shared
        self._route: Route = place.route[: place.length]
        self._position = 0
        self._expected: int | None = None if source == START else place.options
        self._source, self._move, self._company = source, move, place.company
        self.steps: list[Step] = []
        self.crossings: list[tuple[Crossing, int]] = []  # All that the guide was told.
        self._begin_move([])
        self.difference = ""
        self.obstacle = ""  # Why some state could not be compared.
        self.references = self.private = 0
        self.footprints = None
        if shared is not None:
            self.footprints = StateFootprints(self._step_ended, states.details)
        self._order: Callable[[Strand], Any] = by_place if shared is None else self._by_name
        self._era, self._alone = 0, True  # Whether each step of this era was the only one possible.
        self._site, self._options = "", list[Strand]()
        self._sites: dict[Strand, tuple[int, str]] = {}

    def start(self, strands: Strands) -> None:
        self.strands = strands
        self._begin_era()

    def _begin_era(self) -> None:
        self._era += 1
        self._alone, self._options = True, []
        if self.footprints is not None:
            self.footprints.begin_era()

    def pick(self, woken: list[Strand]) -> Strand | None:
        if self._position < len(self._route):
            return self._follow()
        strands = self.strands
        ready = sorted(strands.ready(), key=self._order)
        options = self._options = [*(ready or [strands.clock]), *strands.faults()]
        self._alone &= len(options) == 1
        if self._expected is not None:
            if self._expected != len(options):
                self._differs("other tasks are ready than before")
                return None
            self._expected = None
            if self.footprints is not None:
                self.footprints.expect(self._company)
        elif (strand := self._without_a_branch(ready, options)) is not None:
            self._uncompared += 1
            return self._take(strand)
        elif not self._arrive(len(ready), options):
            strands.abandon()
            return None
        self._begin_move(ready)
        self._readings = self.run.timers.readings
        option = self._move[0]
        return self._take(self.run.timers.early_clock if option == EARLY else options[option])

    def choose(self, options: int) -> int:
        if options == 1:
            return 0
        if self._position < len(self._route):
            index = self._route[self._position]
            self._position += 1
        else:
            self._chosen += 1
            if self._chosen < len(self._move):
                index = self._move[self._chosen]
            else:
                index = 0
                self._widths.append(options)
            self._route.append(index)
            self._position += 1
        if type(index) is not int or index >= options:
            self._differs("it offers another choice than before")
            return 0
        return index

    def finish(self) -> None:
        """The run has ended, and with it the move that it was making, if any."""
        if self._position < len(self._route) or self._expected is not None:
            self.difference = self.difference or "it ends sooner than it did"
        elif self._move:
            self._ask(self._crossing(None, (), None), -1)

    def _ask(self, crossing: Crossing, last: int) -> Move | None:
        self.crossings.append((crossing, last))
        return self._guide(crossing, last)

    def _follow(self) -> Strand | None:
        strands, path = self.strands, self._route[self._position]
        self._position += 1
        if path == CLOCK and not strands.busy():
            self._begin_era()
            return None
        strand = strands.find(path) if type(path) is str else None
        if strand is None or not strand.ready:
            self._differs("other tasks are ready than before")
            return None
        if self._alone and self._shared is not None:
            self._alone = len(strands.ready()) + len(strands.faults()) == 1
        return strand

    def _take(self, strand: Strand) -> Strand | None:
        self._route.append(sys.intern(strand.path))
        self._position += 1
        if strand is not self.strands.clock:
            return strand
        self._begin_era()
        return None

    def _without_a_branch(self, ready: list[Strand], options: list[Strand]) -> Strand | None:
        if (shared := self._shared) is not None and len(options) > 1:
            for strand in ready:
                if strand.task is not None and (site := self._site_of(strand)) not in shared:
                    self._site = site
                    self._private.add(site)
                    self.private += 1
                    return strand
        if len(options) > 1 or self._chosen or self.strands.pinned is not None:
            return None
        may_loop = shared is None and self._uncompared >= _MOST_STEPS_UNCOMPARED
        return None if may_loop else options[0]

    def _by_name(self, strand: Strand) -> Any:
        assert self.footprints is not None
        return self.footprints.who.get(strand, ""), by_place(strand)

    def _site_of(self, strand: Strand) -> str:
        steps, site = self._sites.get(strand, (-1, ""))
        if steps != strand.steps:
            assert strand.task is not None and self.footprints is not None
            site = sys.intern(site_of(strand.task, self.footprints.who[strand]))
            self._sites[strand] = strand.steps, site
        return site

    def _arrive(self, runnable: int, options: list[Strand]) -> bool:
        """Ends the move. Returns whether another follows."""
        digest = self._digest(options)
        waiting = [
            options.index(strand) if strand.steps == steps and strand in options else -1
            for strand, steps in self._runnable
        ]
        company = one_of(self.footprints.company) if self.footprints else frozenset()
        timed = self.run.timers.can_move()
        place = Place(
            self._route, self._position, self.run.steps, len(options), runnable, timed, company
        )
        current = self.strands.current
        last = options.index(current) if current in options else -1
        self._move = self._ask(self._crossing(digest, waiting, place), last) or ()
        self._source = digest
        return bool(self._move)

    def _digest(self, options: list[Strand]) -> Digest:
        run, labels = self.run, None
        more = [*time_of(run), *options]
        if (footprints := self.footprints) is not None:
            # Keys and tasks must have the same names after two states that are taken as one.
            strands = sorted(run.runner.tasks.values(), key=self._order)
            labels, who = footprints.names, footprints.who
            by_path = footprints.uses_paths  # Then so may those that a task has yet to start.
            more.append(repr([(who[it], by_path and (it.path, it.children)) for it in strands]))
            more += (self._era, self._alone, repr(sorted(footprints.company)))
        obstacle = self._states.hidden_in(run)
        if not obstacle:
            digest, size, obstacle = self._states.of(run, more, labels=labels, order=self._order)
            self.references += size
            if digest is not None:
                return digest
        self.obstacle = obstacle
        return digest_of([self._source, self._move, self._route[self._began :]])

    def _begin_move(self, ready: list[Strand]) -> None:
        self._runnable = [(strand, strand.steps) for strand in ready]
        self._began, self._first_step = self._position, len(self.steps)
        self._widths: list[int] = []
        self._private: set[str] = set()
        self._chosen = self._uncompared = self._readings = 0

    def _crossing(
        self, target: Digest | None, waiting: Sequence[int], place: Place | None
    ) -> Crossing:
        read = self.run.timers.readings > self._readings
        edge = Edge(target, one_of(tuple(waiting)), read, one_of(frozenset(self._private)))
        steps = self.steps[self._first_step :]
        # A choice, or a step of the clock, adds to the route and not to these.
        is_plain = len(steps) == self._position - self._began and target is not None
        if is_plain and steps and not any(step.everything or step.disables for step in steps):
            reads = frozenset().union(*[step.reads for step in steps])
            writes = frozenset().union(*[(*step.writes, step.who) for step in steps])
            edge = edge._replace(footprint=one_of(Event("", (), reads, writes)), steps=len(steps))
        return Crossing(self._source, self._move, tuple(self._widths), edge, place)

    def _step_ended(self) -> None:
        site, options, self._site, self._options = self._site, self._options, "", []
        if not options or self._alone:
            return
        step, strands = self.footprints, self.strands
        assert step is not None
        strand = strands.current
        disables = any(
            not it.ready for it in options if it is not strand and it is not strands.clock
        )
        who = step.who.get(strand, strand.path)
        keys = step.take(step.reads), step.take(step.writes)
        self.steps.append(
            Step(self._era, who, site, *keys, step.everything, disables, step.company)
        )

    def _differs(self, difference: str) -> None:
        self.difference = self.difference or f"at step {self.strands.steps + 1:,}, {difference}"
        self.strands.abandon()
