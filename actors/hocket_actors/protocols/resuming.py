"""Resuming an agent by id (V1 to V5), and a whole tree (T1 to T5)."""

import contextlib
import logging
from collections import deque

import attrs

from hocket_actors import events
from hocket_actors.errors import AgentError, AlreadyRegistered, StoreError, UnknownAgent
from hocket_actors.identity import ROOT_PATH, ROOT_THREAD, Agent, ThreadId, Version, unnamed
from hocket_actors.mail import with_result_id
from hocket_actors.mailbox import ListUnread, Peek
from hocket_actors.protocols.naming import check_path
from hocket_actors.protocols.results import Received
from hocket_actors.registry import (
    Confirm,
    CountResumes,
    ListEntries,
    Lookup,
    MarkIncomplete,
    Release,
    ReserveStored,
    Restore,
)
from hocket_actors.residency import Abandon, Acquire, Pin, Ticket, Unpin
from hocket_actors.session import Proceed
from hocket_actors.status import INTERRUPTED, NOT_FOUND, PENDING_INIT, Status
from hocket_actors.stores.rollout import Summary
from hocket_actors.stores.storage import EdgeStatus
from hocket_actors.thread_manager import GetSession
from hocket_actors.tree import Tree

logger = logging.getLogger("hocket_actors")


@attrs.frozen
class Skip:
    """A thread that a resume left out, and why."""

    thread: ThreadId
    reason: str


@attrs.frozen
class Resumed:
    """What a resume brought back."""

    status: Status
    """Of the agent that was asked for."""
    agents: tuple[Agent, ...] = ()
    """It and the descendants that came back, by depth: loaded under V1, cold under V2."""
    skipped: tuple[Skip, ...] = ()
    waiting: tuple[Agent, ...] = ()
    """The cold ones with trigger mail, which runs when they are next loaded (M2)."""
    interrupted: tuple[Agent, ...] = ()
    """Those whose last turn was cut short, by a kill, a shutdown or an interrupt."""


async def resume(tree: Tree, caller: Agent, thread: ThreadId) -> Resumed:
    tree.design.check_depth(tree, caller)
    tree.publish(events.ResumeBegan(caller, thread))
    status = await tree.design.settled_status(tree, thread)
    if status != NOT_FOUND:
        return Resumed(status)
    # It can be made to spawn before its descendants are back.
    tree.registry.tell(CountResumes(+1))
    try:
        return await _bring_back(tree, thread)
    finally:
        tree.registry.tell(CountResumes(-1))


async def _bring_back(tree: Tree, thread: ThreadId) -> Resumed:
    agent = (await tree.store.summary(thread)).agent
    trouble: AgentError | None = None
    try:
        await check_path(tree, agent)  # Early too, or its reservation would hold up the owner.
    except StoreError as error:
        trouble = error
    pin = await tree.design.revive(tree, thread, None, {})
    try:
        if trouble is None:
            await check_path(tree, agent)  # A store's failure may have kept `revive` from it.
            # V5. The pin keeps a close from slipping in before this write.
            await tree.graph.set_status(thread, EdgeStatus.OPEN)
    except (StoreError, AlreadyRegistered) as error:
        trouble = error
    finally:
        tree.residency.tell(Unpin(pin))
    skipped = []
    if trouble is not None:
        skipped.append(skip(tree, thread, f"it is loaded, but its edge is unchanged: {trouble}"))
    return await _resume_below(tree, pin.agent, skipped)


async def settled_status(tree: Tree, thread: ThreadId) -> Status:
    """The status once any load, eviction or close under way is over: never a dying Session's."""
    try:
        agent = (await tree.registry.ask(Lookup(thread))).agent
    except UnknownAgent:
        return NOT_FOUND
    held = await tree.residency.ask(Acquire(agent))
    status = await tree.design.status(tree, thread)
    _let_go(tree, held)
    return status


async def resume_root(tree: Tree) -> Resumed:
    """T1. A store with no rollouts at all gets a new root."""
    if await tree.store.is_empty():
        await tree.store.create(Agent(ROOT_THREAD, ROOT_PATH, version=tree.config.version))
    pin = await tree.design.revive(tree, ROOT_THREAD, None, {})
    tree.residency.tell(Unpin(pin))
    return await _resume_below(tree, pin.agent, [])


async def revive(tree: Tree, thread: ThreadId, parent: Agent | None, received: Received) -> Pin:
    """Register and load one stored agent. `parent` is from its edge, and overrules its rollout."""
    agent = (await tree.store.summary(thread)).agent
    if parent is not None:
        agent = child_of(parent, agent)
    ticket = await tree.residency.ask(Acquire(agent))
    if isinstance(ticket, Pin):
        return ticket
    reserved = False
    try:
        # Read under the gate: until now an earlier Session may still have been writing.
        history = await tree.store.read(thread)
        if parent is not None:
            await _require_open(tree, agent)
        await tree.design.resend_result(tree, agent, history, received)
        entry = await tree.registry.ask(ReserveStored(agent, parent, history.status))
        ticket, reserved = attrs.evolve(ticket, agent=entry.agent), not entry.committed
        if parent is None:  # Until the path was reserved, a namesake could come and be left out.
            with contextlib.suppress(StoreError):
                await check_path(tree, agent)
        setup = await tree.registry.ask(Confirm(entry.agent))
        if agent.takes_slot:
            await tree.design.reserve_slot(tree, ticket)
        return await tree.design.rebuild(tree, ticket, setup, history, False)
    except AgentError:
        if reserved:
            tree.registry.tell(Release(agent))
        tree.residency.tell(Abandon(ticket))
        raise


async def walk_v1(tree: Tree, top: Agent, skipped: list[Skip]) -> list[Agent]:
    """T2, T3: load the Open descendants, breadth-first."""
    resumed = []
    received: Received = {}
    queue = deque([top])
    while queue:
        parent = queue.popleft()
        try:
            edges = await tree.graph.children(parent.thread, EdgeStatus.OPEN)
        except StoreError as error:
            skipped.append(skip(tree, parent.thread, f"cannot list its children: {error}"))
            continue
        for edge in edges:
            try:
                tree.design.check_depth(tree, parent)
                pin = await tree.design.revive(tree, edge.child, parent, received)
            except AgentError as error:
                skipped.append(skip(tree, edge.child, str(error)))
                continue
            tree.residency.tell(Unpin(pin))
            resumed.append(pin.agent)
            queue.append(pin.agent)
    return resumed


async def restore_v2(tree: Tree, top: Agent, skipped: list[Skip]) -> list[Agent]:
    """T4: register the Open descendants and load none. One that fails hides its subtree."""
    try:
        edges = await tree.graph.descendants(top.thread, EdgeStatus.OPEN)
    except StoreError as error:
        skipped.append(skip(tree, top.thread, f"cannot list its descendants: {error}"))
        return []
    restored = {top.thread: top}
    received: Received = {}
    for edge in edges:
        if (parent := restored.get(edge.parent)) is None:
            continue
        try:
            restored[edge.child] = await _restore(tree, edge.child, parent, received)
        except AgentError as error:
            skipped.append(skip(tree, edge.child, str(error)))
    return list(restored.values())[1:]


async def _restore(tree: Tree, thread: ThreadId, parent: Agent, received: Received) -> Agent:
    # Nothing is read before the gate is taken, as the agent may be in the middle of a close.
    held = await tree.residency.ask(Acquire(unnamed(thread)))
    try:
        if isinstance(held, Pin):
            return child_of(parent, held.agent)
        summary, has_task = await _recover_cold(tree, held.agent)
        agent = child_of(parent, summary.agent)
        held = attrs.evolve(held, agent=agent)
        await _require_open(tree, agent)
        await tree.design.resend_result(tree, agent, summary, received)
        status = with_result_id(agent, summary.turns, summary.status)
        if has_task and status.is_final:
            status = PENDING_INIT  # Or a `wait` would take the last answer for that task's.
        await tree.registry.ask(Restore(agent, status, parent))
        return agent
    finally:
        _let_go(tree, held)


async def _recover_cold(tree: Tree, agent: Agent) -> tuple[Summary, bool]:
    """M2: end any hand-over that a crash cut short, and say whether a task is still unread."""
    if not (stored := await tree.mailbox.ask(Peek(agent))):
        return await tree.store.summary(agent.thread), False
    history = await tree.store.read(agent.thread)
    read = {mail.id for mail in history.mail}
    if any(mail.id in read for mail in stored):
        rollout = tree.design.writer(tree.store, history)
        await tree.design.recover_mail(tree, history.agent, history, rollout)
    return history.summary, any(mail.triggers and mail.id not in read for mail in stored)


def child_of(parent: Agent, agent: Agent) -> Agent:
    return attrs.evolve(agent, parent=parent.thread, depth=parent.depth + 1)


async def _require_open(tree: Tree, agent: Agent) -> None:
    """V4: it may have been closed since its edge was listed."""
    if not await tree.graph.is_open(agent.thread):
        raise UnknownAgent(f"{agent} has been closed", target=agent.thread)


def _let_go(tree: Tree, held: Pin | Ticket) -> None:
    tree.residency.tell(Unpin(held) if isinstance(held, Pin) else Abandon(held))


async def _resume_below(tree: Tree, top: Agent, skipped: list[Skip]) -> Resumed:
    if top.version is Version.V1:
        below = await tree.design.walk_v1(tree, top, skipped)
    else:
        below = await tree.design.restore_v2(tree, top, skipped)
    interrupted = await _interrupted(tree, (top, *below))
    unread = await tree.mailbox.ask(ListUnread())
    waiting = []
    for agent in (top, *below):
        if any(mail.triggers for mail in unread.get(agent.thread, ())):
            if session := await tree.threads.ask(GetSession(agent)):
                session.tell(Proceed())
            else:
                waiting.append(agent)
    status = await tree.design.status(tree, top.thread)
    return Resumed(status, (top, *below), tuple(skipped), tuple(waiting), interrupted)


async def _interrupted(tree: Tree, agents: tuple[Agent, ...]) -> tuple[Agent, ...]:
    found = set()
    for entry in await tree.registry.ask(ListEntries(agents[0].path)):
        thread = entry.agent.thread
        # One that was loaded before this resume may have had a turn since.
        if (
            entry.last_status == INTERRUPTED
            and await tree.design.status(tree, thread) == INTERRUPTED
        ):
            found.add(thread)
    return tuple(agent for agent in agents if agent.thread in found)


def skip(tree: Tree, thread: ThreadId, reason: str) -> Skip:
    logger.warning("resuming %s: %s", thread, reason)
    tree.registry.tell(MarkIncomplete())
    tree.publish(events.ResumeSkipped(thread, reason))
    return Skip(thread, reason)
