"""The order in which threads are listed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set

import attrs

from hocket_actors.identity import ThreadId
from hocket_actors.stores.storage import Edge, EdgeStatus


@attrs.frozen
class Node:
    thread: ThreadId
    depth: int
    """Below the top of its own part of the graph."""
    resumes: bool
    """Whether Open edges lead to it from a root."""


def walk(
    threads: Iterable[ThreadId], edges: Mapping[ThreadId, Edge], roots: Set[ThreadId]
) -> Iterator[Node]:
    """Each thread that is named, once and depth-first: the roots' trees, and then the rest."""
    children: dict[ThreadId, list[Edge]] = defaultdict(list)
    for edge in edges.values():
        children[edge.parent].append(edge)
    named = {*roots, *threads, *edges, *children}
    seen = set()
    for top in sorted(named, key=lambda t: (t not in roots, t in edges, t)):
        stack = [Node(top, 0, top in roots)]
        while stack:
            node = stack.pop()
            if node.thread not in seen:
                seen.add(node.thread)
                yield node
                stack += (
                    Node(e.child, node.depth + 1, node.resumes and e.status is EdgeStatus.OPEN)
                    for e in reversed(children[node.thread])
                )
