"""Finds the cycles of states that could repeat for ever under a fair schedule.

A task that is ready stays so until it steps. So a strongly connected component (Tarjan, 1972) has a
fair cycle just if each task that is ready in one of its states can step without leaving it. A task
has no name in a state, only a place, so it is followed along the edges (Emerson and Sistla, 1997).
"""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator

from hocket._search.proof.graph import Digest, Edge, Graph, Move

Lap = list[tuple[Move, Digest]]  # Each move, and the state that it leads to.


def cyclic_components(graph: Graph, states: Iterable[Digest]) -> Iterator[set[Digest]]:
    """Among these states alone."""
    low: dict[Digest | None, int] = dict.fromkeys(states, 0)  # Positive while on the stack.
    stack: list[Digest] = []

    def enter(state: Digest) -> tuple[Digest, int, Iterator[Edge]]:
        stack.append(state)
        low[state] = len(stack)
        return state, len(stack), iter(graph.edges.get(state, {}).values())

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
                if len(component) > 1 or any(_inside(graph, state, component)):
                    yield component


def fair_lap(graph: Graph, component: Collection[Digest], start: Digest) -> Lap | None:
    """From `start` back to it, with a step of each strand that is ready there."""
    lap: Lap = []
    state, waiting = start, list(range(graph.places[start].runnable))
    while waiting:
        path = _shortest(graph, component, state, waiting[0], lambda _, place: place < 0)
        if path is None:
            return None
        for move, target in path:
            places = graph.edges[state][move].waiting
            state, waiting = target, [places[it] for it in waiting if places[it] >= 0]
        lap += path
    if state != start or not lap:
        lap += _shortest(graph, component, state, -1, lambda it, _: it == start) or []
    return lap


def _inside(graph: Graph, state: Digest, part: Collection[Digest]) -> Iterator[tuple[Move, Edge]]:
    return (it for it in graph.edges.get(state, {}).items() if it[1].target in part)


def reads_the_clock(graph: Graph, component: Collection[Digest]) -> bool:
    edges = (edge for state in component for _, edge in _inside(graph, state, component))
    return any(edge.read_the_clock for edge in edges)


def _shortest(
    graph: Graph,
    component: Collection[Digest],
    start: Digest,
    place: int,
    is_goal: Callable[[Digest, int], bool],
) -> Lap | None:
    """Follows the strand at `place`, which is -1 once it has stepped."""
    queue = deque([(start, place)])
    came_from: dict[tuple[Digest, int], tuple[Move, tuple[Digest, int]] | None] = {queue[0]: None}
    while queue:
        state, place = node = queue.popleft()
        for move, edge in _inside(graph, state, component):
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
