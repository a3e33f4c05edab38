"""The states that a merging search has met, and the moves between them.

A state cannot be restored, only reached again, so each keeps the decisions of the run that found
it. Runs start at the earliest state that has a move left, and go on for as long as they land on
others that have. So one run tries many moves, and set-up is paid for once for all of them.
"""

from collections.abc import Iterable
from functools import lru_cache
from heapq import heappop, heappush
from typing import Any, NamedTuple

import attrs

from hocket._data.schedule import Schedule
from hocket._engine import Permutation
from hocket._search.proof.events import Action

Digest = bytes
# The place of a strand among those that can step, and then the option of each choice that follows.
# A choice past its end takes the first option.
Move = tuple[int, ...]

START: Digest = b""
EARLY = -1  # In a move, the clock, although some task could step.


# Edges outlive their runs, so equal parts of them share one object.
one_of: Any = lru_cache(maxsize=50_000)(lambda it: it)


class Vertex(NamedTuple):
    route: Schedule  # Without choices that have one option. The states of a run share it.
    length: int  # How much of it leads here.
    steps: int
    options: int
    runnable: int  # The first so many options, which a fair schedule must take. Others are faults.
    timed: bool  # Whether a timer is set.
    cohort: frozenset[str] = frozenset()  # The tasks, by the names that the reduction gives them.
    ranks: Permutation = ()  # Of interchangeable tasks, at the end of this route.
    is_endless: bool = False
    label: str = ""  # For a drawing.


class Edge(NamedTuple):
    target: Digest | None  # None if the run ends.
    # For each runnable strand: its place in the target if it is still waiting to step, or else -1.
    waiting: tuple[int, ...]
    read_the_clock: bool
    sites: frozenset[str]  # Of the steps that were taken as private.
    # What its steps touch, and how many they are. None unless it could commute with another move.
    footprint: Action | None = None
    steps: int = 0
    unmet: frozenset[tuple[str, int]] = frozenset()  # What is owed throughout, by name and number.
    takes_time: bool = False
    # In an endless program: the timers that outlast it, each by how far off it is and whether it
    # is a sleep, and whether the one that was due first is not among them.
    outlasting: frozenset[tuple[float, bool]] = frozenset()
    drops_a_timer: bool = False
    label: str = ""  # For a drawing.


class Transition(NamedTuple):
    """What one move showed."""

    source: Digest
    move: Move
    widths: tuple[int, ...]  # Of the choices past its end.
    edge: Edge
    vertex: Vertex | None  # Of the target, if it is new.


@attrs.define
class Graph:
    untried: dict[Digest, tuple[Move, ...]] = attrs.Factory(dict)  # Has every state.
    vertices: dict[Digest, Vertex] = attrs.Factory(dict)
    edges: dict[Digest, dict[Move, Edge]] = attrs.Factory(dict)
    queue: list[tuple[int, int, Digest]] = attrs.Factory(list)
    # For each state, the moves with a footprint that lead to it.
    sources: dict[Digest, list[tuple[Digest, int]]] = attrs.Factory(dict)
    tried: int = 0
    left: int = 0
    merges: int = 0
    _queued: int = 0

    @classmethod
    def new(cls) -> "Graph":
        graph = cls()
        graph.add_state(START, Vertex([], 0, 0, 1, 0, False))
        return graph

    def part(self, own: list[Digest], taken: set[Digest]) -> "Graph":
        """For a worker. It has the edges into its own states, from which to deduce others."""
        sources = {it: self.sources[it] for it in own if it in self.sources}
        edges = {it: self.edges[it] for pairs in sources.values() for it, _ in pairs}
        vertices = {it: self.vertices[it] for it in own}
        part = Graph(self.untried | dict.fromkeys(taken, ()), vertices)
        part.sources = {state: list(pairs) for state, pairs in sources.items()}
        part.edges = {state: dict(moves) for state, moves in edges.items()}
        for state in own:
            part.enqueue(state)
        return part

    def add_state(self, state: Digest, vertex: Vertex) -> None:
        self.vertices[state], self.untried[state] = vertex, ()
        self.add_moves(state, [(option,) for option in range(vertex.options)])

    def add_moves(self, state: Digest, moves: Iterable[Move]) -> None:
        before = self.untried[state]
        self.untried[state] = (*before, *moves)
        self.left += len(self.untried[state]) - len(before)
        if not before and state in self.vertices:
            self.enqueue(state)

    def enqueue(self, state: Digest) -> None:
        self._queued += 1
        heappush(self.queue, (self.vertices[state].steps, self._queued, state))

    def earliest(self) -> Digest | None:
        """Of the states that have a move left."""
        queue = self.queue
        while queue and not self.untried[queue[0][2]]:
            heappop(queue)
        return queue[0][2] if queue else None

    def add(self, transition: Transition) -> None:
        """Another worker may have found the target, or made the move, in the meantime."""
        source, move, widths, edge, vertex = transition
        if vertex is not None and edge.target is not None and edge.target not in self.untried:
            self.add_state(edge.target, vertex)
        elif edge.target is not None:
            self.merges += 1
        if move not in (moves := self.untried.get(source, ())):
            return
        others = [
            (*move, *[0] * position, option)
            for position, width in enumerate(widths)
            for option in range(1, width)
        ]
        self.untried[source] = (*(it for it in moves if it != move), *others)
        self.edges.setdefault(source, {})[move] = edge
        if edge.footprint is not None and edge.target is not None:
            self.sources.setdefault(edge.target, []).append((source, move[0]))
        self.tried += 1
        self.left += len(others) - 1

    def deduce(self, state: Digest) -> list[Transition]:
        """Adds the moves from here that need no run, as three sides of their square are known.

        If `a` and `b` commute at some state, then `b` after `a` leads where `a` after `b` does.
        """
        deduced = []
        for source, a in self.sources.get(state, ()):
            edges, runnable = self.edges[source], self.vertices[state].runnable
            first = edges.get((a,))
            if first is None or first.target != state or a >= len(first.waiting):
                continue
            for b, place in enumerate(first.waiting):
                is_untried = (place,) in self.untried[state]
                if is_untried and (edge := self._fourth_side(first, a, edges.get((b,)), runnable)):
                    deduced.append(Transition(state, (place,), (), edge, None))
                    self.add(deduced[-1])
        return deduced

    def _fourth_side(self, first: Edge, a: int, other: Edge | None, runnable: int) -> Edge | None:
        if not (other and other.target and other.footprint and first.footprint):
            return None
        last = self.edges.get(other.target, {}).get((other.waiting[a],))
        if not (last and last.footprint) or first.footprint.conflicts(other.footprint):
            return None
        waiting = [-1] * runnable  # Of those that `a` made ready, the places are not known.
        for here, there in zip(first.waiting, other.waiting, strict=True):
            if here >= 0 and there >= 0:
                waiting[here] = last.waiting[there]
        # More steps may follow the two together than follow either alone.
        footprint = other.footprint if last.steps == first.steps else None
        sites = first.sites | other.sites | last.sites
        edge = Edge(
            last.target, one_of(tuple(waiting)), False, one_of(sites), footprint, other.steps
        )
        return edge._replace(label=other.label) if other.label else edge

    def forget(self, sites: set[str]) -> None:
        """The moves that went past these sites must be made again."""
        for state, edges in self.edges.items():
            options = {move[0] for move, edge in edges.items() if not edge.sites.isdisjoint(sites)}
            if options:
                self.edges[state] = {m: edge for m, edge in edges.items() if m[0] not in options}
                moves = self.untried[state]
                self.untried[state] = tuple(move for move in moves if move[0] not in options)
                self.left -= len(moves) - len(self.untried[state])
                self.add_moves(state, [(option,) for option in sorted(options)])
