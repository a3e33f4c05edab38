"""The AgentGraphStore: who spawned whom, and whether that edge is Open (G1 to G7)."""

from hocket_actors.errors import EdgeCycle
from hocket_actors.events import EdgeChanged, Observer
from hocket_actors.identity import ThreadId
from hocket_actors.stores.storage import Edge, EdgeStatus, Operation, Storage


class AgentGraphStore:
    def __init__(self, storage: Storage, publish: Observer = lambda event: None) -> None:
        self._storage = storage
        self._edges = storage.edges
        self._publish = publish

    async def upsert(
        self, parent: ThreadId, child: ThreadId, status: EdgeStatus = EdgeStatus.OPEN
    ) -> None:
        await self._storage.run(Operation.GRAPH_PUT, None, self._put, Edge(parent, child, status))
        self._publish(EdgeChanged(child, status.value))

    async def set_status(self, child: ThreadId, status: EdgeStatus) -> None:
        """With no such edge, nothing happens."""
        if await self._storage.run(Operation.GRAPH_PUT, None, self._set_status, child, status):
            self._publish(EdgeChanged(child, status.value))

    async def children(self, parent: ThreadId, status: EdgeStatus | None = None) -> list[Edge]:
        """By id."""
        return await self._storage.run(Operation.GRAPH_LIST, None, self._children, parent, status)

    async def descendants(self, top: ThreadId, status: EdgeStatus | None = None) -> list[Edge]:
        """By depth and then id. The filter applies to every edge walked."""
        return await self._storage.run(Operation.GRAPH_LIST, None, self._descendants, top, status)

    async def edge(self, child: ThreadId) -> Edge | None:
        return await self._storage.run(Operation.GRAPH_LIST, None, self._edges.get, child)

    async def is_open(self, child: ThreadId) -> bool:
        """One row of `children`, for a caller that must check that its listing still holds."""
        edge = await self.edge(child)
        return edge is not None and edge.status is EdgeStatus.OPEN

    def _put(self, edge: Edge) -> None:
        # Looking down from the child costs nothing for a new one, however deep its parent is.
        below = self._descendants(edge.child, None)
        if edge.parent == edge.child or any(one.child == edge.parent for one in below):
            raise EdgeCycle(f"{edge.child} cannot be a child of its own descendant {edge.parent}")
        self._edges.put(edge)

    def _set_status(self, child: ThreadId, status: EdgeStatus) -> bool:
        edge = self._edges.get(child)
        if edge is not None:
            self._edges.put(Edge(edge.parent, child, status))
        return edge is not None

    def _children(self, parent: ThreadId, status: EdgeStatus | None) -> list[Edge]:
        return [edge for edge in self._edges.children(parent) if status in (None, edge.status)]

    def _descendants(self, top: ThreadId, status: EdgeStatus | None) -> list[Edge]:
        found: list[Edge] = []
        parents = [top]
        while parents:
            level = [edge for parent in parents for edge in self._children(parent, status)]
            # A child has one parent, so a cycle edited into the table can only lead back to `top`.
            level = sorted((edge for edge in level if edge.child != top), key=lambda e: e.child)
            found += level
            parents = [edge.child for edge in level]
        return found
