"""Closing an agent and its descendants (M5, G6), and shutting the runtime down."""

import contextlib

import trio

from hocket_actors.actor import Address
from hocket_actors.errors import AgentError, InvalidRequest, Stopped, StoreError, UnknownAgent
from hocket_actors.events import Cause
from hocket_actors.identity import Agent, ThreadId, is_thread_id, unnamed
from hocket_actors.protocols.naming import find_stored
from hocket_actors.registry import Lookup, Release
from hocket_actors.residency import Claim, Seize, Spare, Vacate
from hocket_actors.session import Session, Stop
from hocket_actors.stores.storage import EdgeStatus
from hocket_actors.thread_manager import ListSessions
from hocket_actors.tree import Tree


async def close(tree: Tree, target: str) -> None:
    """Only the target's edge is closed, so resuming it brings its descendants back."""
    try:
        agent = (await tree.registry.ask(Lookup(target))).agent
    except UnknownAgent:
        if left_out := await _find_left_out(tree, target):
            agent = left_out
        elif await _has_existed(tree, target):
            return
        else:
            raise
    if agent.parent is None:
        raise InvalidRequest("/root cannot be closed; leave the runtime's `async with` instead")
    claim = await tree.residency.ask(Seize(agent, "close"))
    try:
        await tree.graph.set_status(agent.thread, EdgeStatus.CLOSED)
    except AgentError as error:
        tree.residency.tell(Spare(claim, f"could not be closed ({error})"))
        raise

    claims: list[Claim] = []

    async def close_descendant(descendant: Agent) -> None:
        await close_below(await tree.residency.ask(Seize(descendant, "close")))

    async def close_below(claim: Claim) -> None:
        claims.append(claim)
        for child in await tree.design.retire(tree, claim):
            nursery.start_soon(close_descendant, child, name=f"close {child}")

    # A task each, so that a stuck agent holds up only its own subtree.
    async with trio.open_nursery() as nursery:
        await close_below(claim)
    # Only now, or a resume could count on descendants that are about to go. Gates are taken from
    # the top down, so two closes cannot wait for each other.
    for held in sorted(claims, key=lambda held: held.agent.path):
        tree.residency.tell(Vacate(held))


async def _find_left_out(tree: Tree, target: str) -> Agent | None:
    """One that is not registered, but has an edge: a resume skipped it, or it is being closed."""
    if not is_thread_id(target):
        return next(iter(await find_stored(tree, target, EdgeStatus.OPEN)), None)
    if (edge := await tree.graph.edge(ThreadId(target))) is None:
        return None
    try:
        return (await tree.store.summary(edge.child)).agent
    except StoreError:
        # Its history is lost, and its path with it. A close needs neither.
        return unnamed(edge.child, edge.parent)


async def _has_existed(tree: Tree, target: str) -> bool:
    """M6: a second close is a retry, and succeeds. A name that was never used is a mistake."""
    if is_thread_id(target):
        return target in await tree.store.threads()
    return bool(await find_stored(tree, target, None))


async def retire(tree: Tree, claim: Claim) -> tuple[Agent, ...]:
    """M7: it stays counted until its writer has ended. Once released, it gets no new children."""
    await tree.design.shut_down(tree, claim, Cause.CLOSE)
    children = await tree.registry.ask(Release(claim.agent, cascade=True))
    tree.residency.tell(Vacate(claim, keep_gate=True))
    return children


async def stop_sessions(tree: Tree) -> None:
    """Interrupt every turn and save every rollout. No edge changes."""

    async def stop(session: Address[Session]) -> None:
        with contextlib.suppress(Stopped):
            await session.ask(Stop(Cause.EXIT))

    async with trio.open_nursery() as nursery:
        for session in (await tree.threads.ask(ListSessions())).values():
            nursery.start_soon(stop, session, name=f"stop {session}")
