"""Every state instead of every schedule, as SPIN and TLC search. `graph` says in what order."""

from itertools import chain, islice

import attrs

from hocket._engine import Run, symmetry_of
from hocket._execute.fairness import finish_fairly
from hocket._execute.harness import Harness
from hocket._search.proof import cycles, laps
from hocket._search.proof.contention import Contention, StepKeys, with_their_images
from hocket._search.proof.coverage import REFERENCES_IN_A_STEP, Coverage
from hocket._search.proof.graph import EARLY, Digest, Graph, Move, Transition
from hocket._search.proof.walking import IDENTITIES, Guide, Walk

_FIRST_LOOK_FOR_CYCLES = 64  # In moves. Each look waits until they have doubled.
_SECONDS_TO_SEND_A_STATE = 2e-6
_SHARE_OF_TIME_SENDING = 0.05
_FEWEST_STARTS = 50  # In one job.


@attrs.define
class Merging:
    contention: Contention | None = None  # None for a search with no reduction.
    graph: Graph = attrs.Factory(Graph.new)
    details: frozenset[str] = frozenset()  # Those that its digests take in.
    obstacle: str = ""  # Why some state could not be compared.
    gap: str = ""  # Why it can be no proof.
    has_cycles: bool = False
    private_steps: int = 0
    steps: int = 0
    # A worker's piece lists what it finds, and leaves the conclusions to the whole.
    news: list[Transition] | None = None
    new_steps: set[StepKeys] = attrs.Factory(set)
    _imaged: set[StepKeys] = attrs.Factory(set)
    _next_look: int = _FIRST_LOOK_FOR_CYCLES
    _settled: int = 0  # So many states were looked at with all of their moves.
    _probes: int = 0

    @property
    def states(self) -> int:
        return len(self.graph.untried) - 1

    @property
    def finished(self) -> bool:
        looked_at_all = self.news is not None or self._settled == len(self.graph.untried)
        return looked_at_all and self.graph.earliest() is None

    @property
    def least_seconds(self) -> float:
        return self.states * _SECONDS_TO_SEND_A_STATE / _SHARE_OF_TIME_SENDING

    @property
    def reduces(self) -> bool:
        return self.contention is not None

    def fraction(self) -> float:
        """Moves that are left lead to more, and more so early on. The power fits known searches."""
        return (self.graph.tried / (self.graph.tried + self.graph.left)) ** 4

    def lighten(self) -> None:
        self.graph, self._imaged = Graph(), set()  # Its news is all that the whole needs.

    def split(self) -> "_Shares":
        return _Shares(self)

    def run_next(self, harness: Harness, coverage: Coverage) -> None:
        details = harness.states.details
        details |= self.details
        if not self.graph.tried and self.news is None:
            self.details = frozenset(details)
        if not self.must_look and (state := self._next_start()) is not None:
            move = self.graph.untried[state][0]
            walk = self._walk(harness, coverage, state, move, self._next_move)
            self.steps += len(walk.steps)
            self.private_steps += walk.private
            self.learn(self._steps_of(walk), frozenset(details))
        elif self.must_look:
            self._look_for_cycles(harness, coverage)

    def _steps_of(self, walk: Walk) -> set[StepKeys]:
        steps = set(walk.steps)
        if walk.groups:
            steps = with_their_images(steps - self._imaged, symmetry_of(walk.groups))
            self._imaged |= steps
        return steps

    @property
    def must_look(self) -> bool:
        graph = self.graph
        is_due = graph.tried >= self._next_look or not graph.left
        return self.news is None and is_due and self._settled < len(graph.untried)

    def learn(self, steps: set[StepKeys], details: frozenset[str]) -> None:
        if not details <= self.details:  # States that were taken as one may differ in these.
            self.details |= details
            self.graph = Graph.new() if self.news is None else Graph()
            self._next_look, self._settled = _FIRST_LOOK_FOR_CYCLES, 0
        if self.news is not None:
            self.new_steps |= steps
        elif self.contention and (sites := self.contention.learn(steps)):
            self.graph.forget(sites)
            self._settled = 0

    def _next_start(self) -> Digest | None:
        while (state := self.graph.earliest()) is not None and not self.moves_to_run(state):
            pass
        return state

    def moves_to_run(self, state: Digest) -> tuple[Move, ...]:
        if state in self.graph.vertices:
            deduced = self.graph.deduce(state)
            if self.news is not None:
                self.news += deduced
        return self.graph.untried[state]

    def _next_move(self, transition: Transition, last: int) -> Move | None:
        graph, target = self.graph, transition.edge.target
        if target in graph.untried:
            transition = transition._replace(vertex=None)
        graph.add(transition)
        if self.news is not None:
            self.news.append(transition)
        if target is None or not (moves := self.moves_to_run(target)):
            return None
        return next((move for move in moves if move[0] == last), moves[0])

    def _walk(
        self, harness: Harness, coverage: Coverage, state: Digest, move: Move, guide: Guide
    ) -> Walk:
        shared = self.contention.shared if self.contention else None
        walk = Walk(harness, state, self.graph.vertices[state], move, guide, shared)
        is_first_cut = not coverage.cut_off

        def at_the_end(run: Run) -> None:
            walk.finish()
            if run.ending is None and is_first_cut and not self.contention:
                finish_fairly(harness, run, harness.settings.max_steps)  # It may be a livelock.

        run = coverage.run(harness, walk, walk.footprints, at_the_end)
        if run.groups:
            walk.groups = run.groups
            coverage.keep_its_ending(run)
        for told in walk.transitions if harness.forks else ():  # The fork's graph is gone.
            guide(*told)
        coverage.effort += walk.references // REFERENCES_IN_A_STEP
        self.obstacle = self.obstacle or walk.obstacle
        return walk

    def _look_for_cycles(self, harness: Harness, coverage: Coverage) -> None:
        graph = self.graph
        states = list(islice(graph.untried, self._settled, None))
        self._next_look = 2 * graph.tried
        if is_complete := not graph.left:
            self._settled = len(graph.untried)
        cyclic = list(cycles.cyclic_components({it: graph.edges.get(it, {}) for it in states}))
        self.has_cycles |= bool(cyclic)
        looping = [] if self.contention else [*chain(*cyclic)]
        for component in cycles.spins(graph, looping) if is_complete else ():
            if cycles.fair_lap(graph, component, min(component)) is not None:
                self._let_time_pass(harness, component)
        for component in cycles.suspects(graph, looping):
            start = min(component, key=lambda state: (graph.vertices[state].length, state))
            if (lap := cycles.fair_lap(graph, component, start)) is None:
                continue
            if any(graph.vertices[state].ranks for state in component):
                # The lap may end with the parts given out otherwise, which no trace could show.
                self.learn(set(), self.details | {IDENTITIES})
                return
            if (way_out := cycles.ended_by_time(graph, component, start, lap)) is None:
                self.gap = laps.show_livelock(harness, coverage, graph, start, lap) or self.gap
            elif is_complete:
                self._probes += 1
                if self._probes.bit_count() == 1:  # It is slow, so ever more seldom.
                    laps.probe(harness, coverage, graph, way_out)
                self._let_time_pass(harness, component)
            if coverage.tally.has_failed(harness.settings):
                return

    def _let_time_pass(self, harness: Harness, component: cycles.Component) -> None:
        """A real clock goes on while tasks spin, so this cycle ends, or else starts again."""
        graph = self.graph
        if cycles.reads_the_clock(component):
            self.gap = "A task polls the clock, so the moments at which it may go on are endless."
        elif "timers" in harness.control.faults:
            return
        elif any(edge.drops_a_timer for edge in cycles.edges_of(component)):
            self.gap = (
                "A loop that takes no time keeps setting a timeout anew, so the timers after that "
                "one are never reached. Put a sleep in the loop, or give --faults timers."
            )
        else:
            for state in (it for it in component if graph.vertices[it].timed):
                if (EARLY,) not in (*graph.edges[state], *graph.untried[state]):
                    graph.add_moves(state, [(EARLY,)])
                    if graph.vertices[state].is_endless:
                        self._settled = 0  # That move may lead back to any state.


class _Shares:
    """Each piece knows every state and its moves, but starts its runs only at its own states."""

    def __init__(self, whole: Merging) -> None:
        self.whole = whole
        self._out: dict[int, list[Digest]] = {}
        # About what a job gets through. The later a state is begun, the more of it is deduced.
        self._starts = _FEWEST_STARTS

    def take(self, spare: bool) -> Merging | None:
        whole, graph = self.whole, self.whole.graph
        taken = {state for states in self._out.values() for state in states}
        queued = dict.fromkeys(state for *_, state in sorted(graph.queue) if state not in taken)
        free = list(islice(filter(whole.moves_to_run, queued), (1 + spare) * self._starts))
        if whole.must_look or not (own := free[: (len(free) + spare) // (1 + spare)]):
            return None
        part = graph.part(own, taken)
        contention = whole.contention and Contention(set(whole.contention.shared))
        piece = Merging(contention, part, whole.details, news=[])
        self._out[id(piece)] = own
        return piece

    def give_back(self, taken: Merging, worked: Merging) -> None:
        whole = self.whole
        own = self._out.pop(id(taken))
        whole.obstacle = whole.obstacle or worked.obstacle
        whole.steps += worked.steps
        whole.private_steps += worked.private_steps
        whole.learn(worked.new_steps, worked.details)
        shared = whole.contention.shared if whole.contention else set()
        for transition in worked.news or () if taken.details == whole.details else ():
            if transition.edge.sites.isdisjoint(shared):
                whole.graph.add(transition)
            elif transition.edge.target not in whole.graph.untried and transition.vertex:
                assert transition.edge.target is not None  # Later moves of the piece may end there.
                whole.graph.add_state(transition.edge.target, transition.vertex)
        done = sum(not whole.graph.untried.get(state) for state in own)
        self._starts = max(_FEWEST_STARTS, 3 * done // 2)

    def fraction(self) -> float:
        return self.whole.fraction()
