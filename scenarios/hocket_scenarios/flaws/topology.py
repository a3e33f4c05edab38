"""Flaws in how the graph is written, and how a resume walks it."""

import contextlib

from hocket_actors import (
    Agent,
    AgentError,
    EdgeCycle,
    Mail,
    Resumed,
    Skip,
    StoreError,
    ThreadId,
    events,
)
from hocket_actors.config import Setup
from hocket_actors.identity import ROOT_THREAD
from hocket_actors.mailbox import Post
from hocket_actors.protocols import closing, loading, resuming
from hocket_actors.protocols.results import Received
from hocket_actors.residency import Claim, Pin, Residency, Ticket, Unpin
from hocket_actors.stores.graph_store import AgentGraphStore
from hocket_actors.stores.rollout import History
from hocket_actors.stores.storage import Edge, EdgeStatus, Operation
from hocket_actors.tree import Tree
from hocket_scenarios.defining import flaw
from hocket_scenarios.flaws.reports import pulls


class InsertsOrIgnores(AgentGraphStore):
    def _put(self, edge: Edge) -> None:
        if self._edges.get(edge.child) is None:
            super()._put(edge)


FIRST_EDGE_WINS = flaw(
    "first-edge-wins",
    "A second upsert of a child succeeds and changes nothing",
    graph=InsertsOrIgnores,
)


class ChecksThenWrites(AgentGraphStore):
    async def upsert(
        self, parent: ThreadId, child: ThreadId, status: EdgeStatus = EdgeStatus.OPEN
    ) -> None:
        if any(edge.child == parent for edge in await self.descendants(child)):
            raise EdgeCycle(f"{child} cannot be a child of its own descendant {parent}")
        edge = Edge(parent, child, status)
        await self._storage.run(Operation.GRAPH_PUT, None, self._edges.put, edge)
        self._publish(events.EdgeChanged(child, status.value))


CYCLE_CHECKED_APART = flaw(
    "cycle-checked-apart",
    "An upsert looks for a cycle in one transaction and writes in another",
    graph=ChecksThenWrites,
)


class MakesUpMissingEdges(AgentGraphStore):
    def _set_status(self, child: ThreadId, status: EdgeStatus) -> bool:
        if not super()._set_status(child, status):
            self._edges.put(Edge(ROOT_THREAD, child, status))
        return True


PHANTOM_EDGE = flaw(
    "phantom-edge",
    "Setting the status of a missing edge creates it, under root",
    graph=MakesUpMissingEdges,
)


class TrustsItsListing(AgentGraphStore):
    async def is_open(self, child: ThreadId) -> bool:
        return True


class AnyEdgeWillDo(TrustsItsListing):
    def _children(self, parent: ThreadId, status: EdgeStatus | None) -> list[Edge]:
        return self._edges.children(parent)


CLOSED_EDGES_WALKED = flaw(
    "closed-edges-walked",
    "A resume follows every edge that has a history behind it, Closed ones too",
    graph=AnyEdgeWillDo,
)


async def _revive_each(tree: Tree, threads: list[ThreadId]) -> list[Agent]:
    revived = []
    for thread in threads:
        with contextlib.suppress(AgentError):
            pin = await tree.design.revive(tree, thread, None, {})
            tree.residency.tell(Unpin(pin))
            revived.append(pin.agent)
    return revived


async def walk_below_failures(tree: Tree, top: Agent, skipped: list[Skip]) -> list[Agent]:
    resumed = await resuming.walk_v1(tree, top, skipped)
    for skip in skipped:
        with contextlib.suppress(StoreError):
            below = await tree.graph.descendants(skip.thread, EdgeStatus.OPEN)
            resumed += await _revive_each(tree, [edge.child for edge in below])
    return resumed


WALK_PAST_FAILURE = flaw(
    "walk-past-failure",
    "A V1 resume goes on to the descendants of a child that it could not load",
    walk_v1=walk_below_failures,
)


async def also_adopt_orphans(tree: Tree, top: Agent, skipped: list[Skip]) -> list[Agent]:
    resumed = await resuming.walk_v1(tree, top, skipped)
    with contextlib.suppress(StoreError):
        linked = {top.thread, *(edge.child for edge in await tree.graph.descendants(top.thread))}
        orphans = [thread for thread in await tree.store.threads() if thread not in linked]
        resumed += await _revive_each(tree, orphans)
    return resumed


ORPHANS_ADOPTED = flaw(
    "orphans-adopted",
    "A resume also loads each rollout that has no edge",
    walk_v1=also_adopt_orphans,
)


async def rebuild_a_failing_graph(tree: Tree, top: Agent, skipped: list[Skip]) -> list[Agent]:
    try:
        await tree.graph.children(top.thread)
    except StoreError:
        for thread in await tree.store.threads():
            with contextlib.suppress(StoreError):
                if parent := (await tree.store.summary(thread)).agent.parent:
                    await tree.graph.upsert(parent, thread)
    return await resuming.walk_v1(tree, top, skipped)


EDGES_INVENTED = flaw(
    "edges-invented",
    "When the graph fails, a resume rebuilds it from the rollouts, which reopens Closed edges",
    walk_v1=rebuild_a_failing_graph,
)

EAGER_RESUME = flaw(
    "eager-resume",
    "A V2 root is resumed like a V1 root, so its whole tree is loaded at once",
    urls=pulls(26997),
    restore_v2=resuming.walk_v1,
)


async def reopen_then_load(tree: Tree, caller: Agent, thread: ThreadId) -> Resumed:
    await tree.graph.set_status(thread, EdgeStatus.OPEN)
    return await resuming.resume(tree, caller, thread)


EDGE_OPENS_FIRST = flaw(
    "edge-opens-first",
    "A resume reopens the edge before it knows that the agent can be loaded",
    resume=reopen_then_load,
)


async def retire_alone(tree: Tree, claim: Claim) -> tuple[Agent, ...]:
    await closing.retire(tree, claim)
    return ()


CASCADE_SKIPPED = flaw(
    "cascade-skipped",
    "A close stops the agent that it names, and leaves its descendants registered",
    retire=retire_alone,
)


LISTING_TRUSTED = flaw(
    "listing-trusted",
    "A resume brings back each child that it listed, even one that has been closed since",
    graph=TrustsItsListing,
)


async def wake_at_once(
    tree: Tree, ticket: Ticket, setup: Setup, history: History, wake: bool
) -> Pin:
    return await loading.rebuild(tree, ticket, setup, history, True)


WOKEN_BEFORE_THE_WALK = flaw(
    "woken-before-the-walk",
    "A resumed agent starts on its mail at once, before its descendants are back",
    rebuild=wake_at_once,
)


async def link_then_post(tree: Tree, child: Agent, task: Mail) -> None:
    assert child.parent is not None
    await tree.graph.upsert(child.parent, child.thread)
    await tree.mailbox.ask(Post(task))


EDGE_BEFORE_TASK = flaw(
    "edge-before-task",
    "A spawn writes its edge before its task, so a restart can find a child with nothing to do",
    link=link_then_post,
)


async def revive_and_let_go(
    tree: Tree, thread: ThreadId, parent: Agent | None, received: Received
) -> Pin:
    pin = await resuming.revive(tree, thread, parent, received)
    tree.residency.tell(Unpin(pin))
    return pin


class UnpinsOnce(Residency):
    def on_unpin(self, message: Unpin) -> None:
        if (resident := self.find(message.pin.agent)) and resident.pins:
            super().on_unpin(message)


EDGE_OPENS_UNPINNED = flaw(
    "edge-opens-unpinned",
    "A resume drops its pin before it reopens the edge, so a close can come between",
    revive=revive_and_let_go,
    residency=UnpinsOnce,
)
