"""Resuming. An agent comes back as its caller's child, and a restart loads the root alone."""

import contextlib
from collections import deque

import attrs

from hocket_actors import events
from hocket_actors.codex.calling import at_once
from hocket_actors.codex.loading import reload
from hocket_actors.codex.spawning import open_edge, watch
from hocket_actors.errors import AgentError, StoreError
from hocket_actors.identity import Agent, ThreadId, Version
from hocket_actors.protocols.results import Received
from hocket_actors.protocols.resuming import Resumed, Skip, child_of, skip
from hocket_actors.registry import Release, ReserveStored, Restore
from hocket_actors.residency import Pin, Unpin
from hocket_actors.status import NOT_FOUND
from hocket_actors.stores.storage import EdgeStatus
from hocket_actors.thread_manager import GetSession
from hocket_actors.tree import Tree


async def resume(tree: Tree, caller: Agent, thread: ThreadId) -> Resumed:
    tree.design.check_depth(tree, caller)
    tree.publish(events.ResumeBegan(caller, thread))
    if (status := await tree.design.status(tree, thread)) != NOT_FOUND:
        return Resumed(status)
    agents = [await _adopt(tree, caller, thread)]
    skipped: list[Skip] = []
    if agents[0].version is Version.V1:
        agents += await tree.design.walk_v1(tree, agents[0], skipped)
    return Resumed(await tree.design.status(tree, thread), tuple(agents), tuple(skipped))


async def _adopt(tree: Tree, parent: Agent, thread: ThreadId) -> Agent:
    pin = await tree.design.revive(tree, thread, parent, {})
    tree.residency.tell(Unpin(pin))
    watch(tree, pin.agent)
    await open_edge(tree, pin.agent)
    return pin.agent


async def revive(tree: Tree, thread: ThreadId, parent: Agent | None, received: Received) -> Pin:
    summary = await tree.store.summary(thread)
    agent = child_of(parent, summary.agent) if parent else summary.agent
    entry = await at_once(tree.registry, ReserveStored(agent, parent, summary.status))
    try:
        return await reload(tree, agent)
    except BaseException:
        if not entry.committed:
            tree.registry.tell(Release(agent))
        raise


async def walk_v1(tree: Tree, top: Agent, skipped: list[Skip]) -> list[Agent]:
    """No depth is checked."""
    resumed = []
    queue = deque([top] if top.parent else [])
    while queue:
        parent = queue.popleft()
        try:
            edges = await tree.graph.children(parent.thread, EdgeStatus.OPEN)
        except StoreError as error:
            skipped.append(skip(tree, parent.thread, f"cannot list its children: {error}"))
            continue
        for edge in edges:
            try:
                child = child_of(parent, (await tree.store.summary(edge.child)).agent)
                if await tree.threads.ask(GetSession(child)) is None:
                    await _adopt(tree, parent, edge.child)
            except AgentError as error:
                skipped.append(skip(tree, edge.child, str(error)))
                continue
            resumed.append(child)
            queue.append(child)
    return resumed


async def restore_v2(tree: Tree, top: Agent, skipped: list[Skip]) -> list[Agent]:
    """One that fails does not hide its subtree."""
    restored = []
    with contextlib.suppress(StoreError):
        for edge in await tree.graph.descendants(top.thread, EdgeStatus.OPEN):
            try:
                agent = (await tree.store.summary(edge.child)).agent
                agent = attrs.evolve(agent, parent=edge.parent)
                await tree.registry.ask(Restore(agent, NOT_FOUND, top))
            except AgentError as error:
                skipped.append(skip(tree, edge.child, str(error)))
            else:
                restored.append(agent)
    return restored
