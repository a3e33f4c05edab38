"""One run of a merging search: it follows a route to a state, and then makes moves from there."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from hocket._data.schedule import CLOCK
from hocket._engine import (
    Debts,
    Group,
    Permutation,
    Renaming,
    Strand,
    Strands,
    Timer,
    by_place,
    symmetry_of,
)
from hocket._execute.harness import Harness
from hocket._execute.livelock import relative_to_now
from hocket._search.proof import drawing
from hocket._search.proof.contention import PATHS, StateFootprints, StepKeys
from hocket._search.proof.coverage import ProofScheduler
from hocket._search.proof.events import Action
from hocket._search.proof.graph import (
    EARLY,
    START,
    Digest,
    Edge,
    Move,
    Transition,
    Vertex,
    one_of,
)
from hocket._state.digests import digest_of
from hocket._state.states import Order

_THE_TIME = "the time"
IDENTITIES = "which task is which"  # A detail of states, with which none is interchangeable.

# Where only one strand can step there is nothing to branch on, but a loop must still be noticed.
_MOST_STEPS_UNCOMPARED = 16

# Told each move as it ends, and the place of the strand that stepped last. Gives the next move.
Guide = Callable[[Transition, int], Move | None]


class Walk(ProofScheduler):
    """With `shared`, the steps at all other sites are taken as private."""

    findings = ("steps", "difference", "obstacle", "references", "private", "transitions")
    groups: tuple[Group, ...] = ()  # Those that its run declared.
    _debts: Debts | None = None  # Since the move began.
    _time, _label = 0.0, ""
    _timers: Sequence[tuple[float, Timer]] = ()
    _uncompared: int

    def __init__(
        self,
        harness: Harness,
        source: Digest,
        vertex: Vertex,
        move: Move,
        guide: Guide,
        shared: set[str] | None = None,
    ) -> None:
        self._states, self._guide, self._shared = harness.states, guide, shared
        self._route = vertex.route[: vertex.length]
        self._position = 0
        self._expected: int | None = None if source == START else vertex.options
        self._source, self._move, self._cohort = source, move, vertex.cohort
        self._ranks, self._draws = vertex.ranks, harness.settings.graph is not None
        self.steps: list[StepKeys] = []
        self.transitions: list[tuple[Transition, int]] = []  # All that the guide was told.
        self._begin_move([])
        self.obstacle = ""  # Why some state could not be compared.
        self.references = self.private = 0
        self.footprints = None
        if shared is not None:
            self.footprints = StateFootprints(
                harness.loop.state_rules, self._step_ended, self._states.details
            )
        self._order: Order = by_place if shared is None else self._by_name
        self._epoch = 0
        self._alone = True  # Whether each step of this epoch was the only one possible.
        self._site, self._options = "", list[Strand]()
        self._sites: dict[Strand, tuple[int, str]] = {}

    def start(self, strands: Strands) -> None:
        self.strands = strands
        self._begin_epoch()

    def _begin_epoch(self) -> None:
        self._epoch += 1
        self._alone, self._options = True, []
        if self.footprints is not None:
            self.footprints.begin_epoch()

    def pick(self, woken: list[Strand]) -> Strand | None:
        if self._position < len(self._route):
            return self._follow()
        strands = self.strands
        if self._debts is not None:
            self._debts.look()
        ready = sorted(strands.ready(), key=self._order)
        options = self._options = [*(ready or [strands.clock]), *strands.faults()]
        self._alone &= len(options) == 1
        if self._expected is not None:
            if self._expected != len(options):
                self.differs("other tasks are ready than before")
                return None
            self._expected = None
            if self._ranks:
                self._arrange(ready, options, self._ranks)
            if self.footprints is not None:
                self.footprints.expect(self._cohort)
        elif (strand := self._without_a_branch(ready, options)) is not None:
            self._uncompared += 1
            return self._take(strand)
        elif not self._arrive(ready, options):
            strands.abandon()
            return None
        self._begin_move(ready)
        run, option = self.run, self._move[0]
        self._readings, self._time = run.timers.readings, run.timers.now
        self._timers = run.timers.by_deadline() if run.is_endless else []
        self._debts = Debts(run.watches) if run.watches and self._shared is None else None
        strand = strands.early_clock if option == EARLY else options[option]
        self._label = drawing.name_of(run, strand) if self._draws else ""
        return self._take(strand)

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
            self.differs("it offers another choice than before")
            return 0
        return index

    def finish(self) -> None:
        """The run has ended, and with it the move that it was making, if any."""
        if self._position < len(self._route) or self._expected is not None:
            self.difference = self.difference or "it ends sooner than it did"
        elif self._move:
            self._note_readings()
            self._ask(self._transition(None, (), None), -1)

    def _ask(self, transition: Transition, last: int) -> Move | None:
        self.transitions.append((transition, last))
        return self._guide(transition, last)

    def _follow(self) -> Strand | None:
        strands, path = self.strands, self._route[self._position]
        self._position += 1
        if path == CLOCK and not strands.busy():
            self._begin_epoch()
            return None
        strand = strands.find(path) if type(path) is str else None
        if strand is None or not strand.ready:
            self.differs("other tasks are ready than before")
            return None
        if self._alone and self._shared is not None:
            self._alone = len(strands.ready()) + len(strands.faults()) == 1
        return strand

    def _take(self, strand: Strand) -> Strand | None:
        self._route.append(sys.intern(strand.path))
        self._position += 1
        if strand is not self.strands.clock:
            return strand
        self._begin_epoch()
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
            site = sys.intern(f"{self.footprints.who[strand]} {self.run.loop.site_of(strand.task)}")
            self._sites[strand] = strand.steps, site
        return site

    def _arrive(self, ready: list[Strand], options: list[Strand]) -> bool:
        """Ends the move. Returns whether another follows."""
        digest = self._digest(ready, options)
        waiting = [
            options.index(strand) if strand.steps == steps and strand in options else -1
            for strand, steps in self._runnable
        ]
        cohort = one_of(self.footprints.cohort) if self.footprints else frozenset()
        timed = self.run.timers.can_move()
        where = self._route, self._position, self.run.steps
        vertex = Vertex(
            *where, len(options), len(ready), timed, cohort, self._ranks, self.run.is_endless
        )
        if self._draws:
            vertex = vertex._replace(label=drawing.label_of(self.run))
        current = self.strands.current
        last = options.index(current) if current in options else -1
        self._move = self._ask(self._transition(digest, waiting, vertex), last) or ()
        self._source = digest
        return bool(self._move)

    def _digest(self, ready: list[Strand], options: list[Strand]) -> Digest:
        """With interchangeable tasks, this also puts the strands in the order of their ranks."""
        run, states, self._ranks = self.run, self._states, ()
        labels = self.footprints.names if self.footprints else {}
        relative = relative_to_now(run) if self._is_timeless else None

        def arrange(ranks: Permutation) -> tuple[Order, list[object]]:
            self._ranks = one_of(ranks)
            order = self._arrange(ready, options, ranks)
            return order, self._more(options, order, symmetry_of(run.groups).renaming(ranks))

        is_unruled = self.footprints is not None and run.uses_network
        if not (obstacle := "it has begun to use sockets" if is_unruled else states.hidden_in(run)):
            if self._is_symmetric:
                digest, size, obstacle = states.of_orbit(
                    run, arrange, labels, self._order, relative
                )
            else:
                more = self._more(options, self._order, None)
                digest, size, obstacle = states.of(run, more, relative, labels, self._order)
            self.references += size
            if digest is not None:
                return digest
        self.obstacle = obstacle
        return digest_of([self._source, self._move, self._route[self._began :]])

    def _note_readings(self) -> None:
        if self.run.is_endless and self.run.timers.readings:
            self._states.details.add(_THE_TIME)

    @property
    def _is_timeless(self) -> bool:
        """An endless program that only sleeps is in the same state again at a later time."""
        self._note_readings()
        return self.run.is_endless and _THE_TIME not in self._states.details

    @property
    def _is_symmetric(self) -> bool:
        return bool(self.run.groups) and self._states.details.isdisjoint((IDENTITIES, PATHS))

    def _more(self, options: list[Strand], order: Order, renaming: Renaming | None) -> list[object]:
        run = self.run
        more = [*([run.timers.delay] if self._is_timeless else run.timers.reading()), *options]
        if (footprints := self.footprints) is not None:
            # Keys and tasks must have the same names after two states that are taken as one.
            strands = sorted(run.strands.tasks.values(), key=order)
            more += map(footprints.who.__getitem__, strands)
            if footprints.uses_paths:  # Then so may those that a task has yet to start.
                more.append(repr([(it.path, it.children) for it in strands]))
            cohort = sorted(
                footprints.cohort, key=None if renaming is None else renaming.__getitem__
            )
            more += (self._epoch, self._alone, (*cohort,))
        return more

    def _arrange(self, ready: list[Strand], options: list[Strand], ranks: Permutation) -> Order:
        symmetry, who = symmetry_of(self.run.groups), self.footprints.who if self.footprints else {}
        renamed, moved = symmetry.renaming(ranks), symmetry.moving(ranks)

        def order(strand: Strand) -> Any:
            return renamed[who.get(strand, "")], len(path := moved[strand.path]), path

        ready.sort(key=order)
        options[:] = *(ready or options[:1]), *sorted(options[len(ready) or 1 :], key=order)
        return order

    def _begin_move(self, ready: list[Strand]) -> None:
        self._runnable = [(strand, strand.steps) for strand in ready]
        self._began, self._first_step = self._position, len(self.steps)
        self._widths: list[int] = []
        self._private: set[str] = set()
        self._chosen = self._uncompared = self._readings = 0

    def _transition(
        self, target: Digest | None, waiting: Sequence[int], vertex: Vertex | None
    ) -> Transition:
        read = self.run.timers.readings > self._readings
        edge = Edge(target, one_of(tuple(waiting)), read, one_of(frozenset(self._private)))
        if self._debts or self._draws or self.run.is_endless:
            edge = edge._replace(
                unmet=one_of(self._unmet()), takes_time=self.run.timers.now > self._time
            )
            if self._timers:
                kept = [(when, it) for when, it in self._timers if it.deadline == when]
                keys = ((round(when - self._time, 6), it.only_sleeps()) for when, it in kept)
                edge = edge._replace(
                    outlasting=one_of(frozenset(keys)), drops_a_timer=kept[:1] != self._timers[:1]
                )
            if self._draws:
                edge = edge._replace(
                    label=drawing.move_of(self.run, self._label, self._route[self._began :])
                )
        steps = self.steps[self._first_step :]
        # A choice, or a step of the clock, adds to the route and not to these.
        is_plain = len(steps) == self._position - self._began and target is not None
        if is_plain and steps and not any(step.everything or step.disables for step in steps):
            reads = frozenset().union(*[step.reads for step in steps])
            writes = frozenset().union(*[(*step.writes, step.who) for step in steps])
            if self.run.groups:  # Two runs may meet in a state with the parts given out otherwise.
                mask = symmetry_of(self.run.groups).masking.__getitem__
                reads, writes = frozenset(map(mask, reads)), frozenset(map(mask, writes))
            edge = edge._replace(footprint=one_of(Action("", (), reads, writes)), steps=len(steps))
        return Transition(self._source, self._move, tuple(self._widths), edge, vertex)

    def _unmet(self) -> frozenset[tuple[str, int]]:
        watches, owed = self.run.watches, self._debts.look() if self._debts else ()
        namesakes = ([other for other in watches if other.name == it.name] for it in owed)
        debts = [(it.name, all_.index(it)) for it, all_ in zip(owed, namesakes, strict=True)]
        if self._is_symmetric:  # The edges of a cycle may come from runs with the parts swapped.
            return frozenset(map(symmetry_of(self.run.groups).masking.__getitem__, debts))
        return frozenset(debts)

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
            StepKeys(self._epoch, who, site, *keys, step.everything, disables, step.cohort)
        )
