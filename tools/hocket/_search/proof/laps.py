"""Holds a cycle of states against the program, by a real run that goes round it."""

from functools import partial

from hocket._engine import Ending
from hocket._execute.fairness import finish_fairly
from hocket._execute.harness import Harness
from hocket._execute.settings import MOST_MAX_STEPS
from hocket._search.proof.coverage import Coverage
from hocket._search.proof.cycles import Lap
from hocket._search.proof.graph import Digest, Graph, Move, Transition
from hocket._search.proof.walking import Walk

_STEPS_TO_CONFIRM_A_LOOP = 200


def probe(harness: Harness, coverage: Coverage, graph: Graph, state: Digest) -> None:
    """Goes on fairly from a state, while real time passes."""
    vertex = graph.vertices[state]
    walk = Walk(harness, state, vertex, (0,), lambda *_: None)
    finish = partial(finish_fairly, harness, steps=harness.settings.max_steps)
    coverage.run(harness, walk, then=finish, steps=vertex.steps)


def show_livelock(
    harness: Harness, coverage: Coverage, graph: Graph, start: Digest, lap: Lap
) -> str:
    """Counts it as a failure, or else returns why there can be no proof."""
    if any(found.first.kind == "livelock" for found in coverage.tally.failures.values()):
        return ""
    laps = 2 + _STEPS_TO_CONFIRM_A_LOOP // len(lap)
    if not _go_round(harness, Coverage(), graph, start, lap, laps):
        return "Some states seemed to form a loop, but the program did not keep to it."
    _go_round(harness, coverage, graph, start, lap, 1)
    return ""


def _go_round(
    harness: Harness, coverage: Coverage, graph: Graph, start: Digest, lap: Lap, laps: int
) -> bool:
    """Returns whether the program kept to these moves, in which case it is a livelock.

    A worker's digests may not be this process's, so each lap is compared with the others.
    """
    moves, ends = iter(lap * laps), set[Digest | None]()
    source, (move, target) = start, next(moves)
    owed: list[frozenset[tuple[str, int]]] = []

    def guide(transition: Transition, _: int) -> Move | None:
        nonlocal source, move, target
        if (
            transition.vertex is None
            or transition.vertex.options != graph.vertices[target].options
            or transition.edge.waiting != graph.edges[source][move].waiting
        ):
            return None
        owed.append(transition.edge.unmet)
        ends.update([transition.edge.target] if target == start else ())
        source, (move, target) = target, next(moves, ((), start))
        if not move and len(ends) == 1:
            loop = Ending.loop(graph.vertices[start].steps, walk.run.steps)
            walk.run.end(loop.owing(name for name, _ in sorted(frozenset.intersection(*owed))))
        return move

    walk = Walk(harness, start, graph.vertices[start], move, guide)
    ending = coverage.run(harness, walk, steps=MOST_MAX_STEPS).ending
    return ending is not None and ending.kind == "livelock"
