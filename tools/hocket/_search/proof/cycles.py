"""Finds the cycles of states that could repeat for ever under a fair schedule.

A task that is ready stays so until it steps. So a strongly connected component (Tarjan, 1972) has a
fair cycle just if each task that is ready in one of its states can step without leaving it. A task
has no name in a state, only a place, so it is followed along the edges (Emerson and Sistla, 1997).

No fault need strike for ever, and no choice need come out one way for ever. So a component is first
cut down to the steps that stay in it whatever is chosen (end components: de Alfaro, 1997).
"""

from collections import deque
from collections.abc import Callable, Iterator

from hocket._search.proof.graph import Digest, Edge, Graph, Move

Component = dict[Digest, dict[Move, Edge]]  # Some states, each with some of its edges.
Lap = list[tuple[Move, Digest]]  # Each move, and the state that it leads to.


def suspects(graph: Graph, states: list[Digest]) -> Iterator[Component]:
    """Any loop is a failure, unless the program is endless. Then one must leave something owed."""
    edges = {state: graph.edges.get(state, {}) for state in states}
    yield from _end_components(
        graph, {it: edges[it] for it in states if not graph.vertices[it].is_endless}
    )
    endless = [it for it in states if graph.vertices[it].is_endless]
    for debt in sorted(
        {debt for it in endless for edge in edges[it].values() for debt in edge.unmet}
    ):
        owing = {}
        for state in endless:
            paying = {move[0] for move, edge in edges[state].items() if debt not in edge.unmet}
            owing[state] = {move: it for move, it in edges[state].items() if move[0] not in paying}
        yield from _end_components(graph, owing)


def spins(graph: Graph, states: list[Digest]) -> Iterator[Component]:
    """The loops of an endless program that take no time, and that a timer or a reading outlasts.

    They need not be failures, but a real clock would go on during them.
    """
    instant = {
        state: {move: it for move, it in graph.edges.get(state, {}).items() if not it.takes_time}
        for state in states
        if graph.vertices[state].is_endless
    }
    yield from filter(reads_the_clock, _end_components(graph, instant))
    for timer in sorted({it for edge in edges_of(instant) for it in edge.outlasting}):
        outlasted = {
            state: {move: it for move, it in edges.items() if timer in it.outlasting}
            for state, edges in instant.items()
        }
        yield from _end_components(graph, outlasted)


def ended_by_time(graph: Graph, component: Component, start: Digest, lap: Lap) -> Digest | None:
    """A state at which a real clock would let the program out of a loop that takes no time."""
    timed = [state for state in component if graph.vertices[state].timed]
    if graph.vertices[start].is_endless and not _is_outlasted(component, start, lap):
        timed = []  # Each is set anew before it can fire.
    if takes_time(component) or not (timed or reads_the_clock(component)):
        return None
    return (timed or [start])[0]


def _is_outlasted(component: Component, start: Digest, lap: Lap) -> bool:
    sources = [start, *(target for _, target in lap)]
    edges = (component[state][move] for state, (move, _) in zip(sources, lap, strict=False))
    return bool(frozenset.intersection(*(it.outlasting for it in edges)))


def edges_of(component: Component) -> Iterator[Edge]:
    return (edge for edges in component.values() for edge in edges.values())


def _end_components(graph: Graph, whole: Component) -> Iterator[Component]:
    parts = [whole]
    while parts:
        part = parts.pop()
        for members in cyclic_components(part):
            kept = {
                state: _staying(graph, state, part[state], members) for state in sorted(members)
            }
            if all(len(edges) == len(part[state]) for state, edges in kept.items()):
                yield kept
            else:
                parts.append(kept)


def _staying(
    graph: Graph, state: Digest, edges: dict[Move, Edge], members: set[Digest]
) -> dict[Move, Edge]:
    leaving = {move[0] for move, edge in edges.items() if edge.target not in members}
    leaving.update(move[0] for move in graph.untried[state])
    first_fault = max(1, graph.vertices[state].runnable)
    return {m: edge for m, edge in edges.items() if m[0] < first_fault and m[0] not in leaving}


def cyclic_components(part: Component) -> Iterator[set[Digest]]:
    low: dict[Digest | None, int] = dict.fromkeys(part, 0)  # Positive while on the stack.
    stack: list[Digest] = []

    def enter(state: Digest) -> tuple[Digest, int, Iterator[Edge]]:
        stack.append(state)
        low[state] = len(stack)
        return state, len(stack), iter(part[state].values())

    for root in list(low):
        path = [enter(root)] if root is not None and not low[root] else []
        while path:
            state, height, edges = path[-1]
            for target, *_ in edges:
                if (reached := low.get(target, -1)) > 0:
                    low[state] = min(low[state], reached)
                elif not reached and target is not None:
                    path.append(enter(target))
                    break
            else:
                path.pop()
                if low[state] < height:
                    low[path[-1][0]] = min(low[path[-1][0]], low[state])
                    continue
                component = set(stack[height - 1 :])
                del stack[height - 1 :]
                low.update(dict.fromkeys(component, -1))
                if len(component) > 1 or any(it.target == state for it in part[state].values()):
                    yield component


def fair_lap(graph: Graph, component: Component, start: Digest) -> Lap | None:
    """From `start` back to it, with a step of each strand that is ready there."""
    lap: Lap = []
    state, waiting = start, list(range(graph.vertices[start].runnable))
    while waiting:
        path = _shortest(component, state, waiting[0], lambda _, place: place < 0)
        if path is None:
            return None
        for move, target in path:
            places = component[state][move].waiting
            state, waiting = target, [places[it] for it in waiting if places[it] >= 0]
        lap += path
    timed = (it for it, edges in component.items() for edge in edges.values() if edge.takes_time)
    if (before := next(timed, None)) is not None:  # Time is to pass as well.
        lap += (
            _shortest(component, state, -1, lambda it, _: it == before) or []
            if state != before
            else []
        )
        move, edge = next(it for it in component[before].items() if it[1].takes_time)
        assert edge.target is not None
        lap.append((move, state := edge.target))
    if state != start or not lap:
        lap += _shortest(component, state, -1, lambda it, _: it == start) or []
    return lap


def takes_time(component: Component) -> bool:
    return any(edge.takes_time for edge in edges_of(component))


def reads_the_clock(component: Component) -> bool:
    return any(edge.read_the_clock for edge in edges_of(component))


def _shortest(
    component: Component, start: Digest, place: int, is_goal: Callable[[Digest, int], bool]
) -> Lap | None:
    """Follows the strand at `place`, which is -1 once it has stepped."""
    queue = deque([(start, place)])
    came_from: dict[tuple[Digest, int], tuple[Move, tuple[Digest, int]] | None] = {queue[0]: None}
    while queue:
        state, place = node = queue.popleft()
        for move, edge in component[state].items():
            assert edge.target is not None
            following = edge.target, edge.waiting[place] if place >= 0 else -1
            if is_goal(*following):
                path = [(move, edge.target)]
                while (before := came_from[node]) is not None:
                    path.append((before[0], node[0]))
                    node = before[1]
                return path[::-1]
            if following not in came_from:
                came_from[following] = move, node
                queue.append(following)
    return None
