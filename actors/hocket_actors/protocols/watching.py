"""Reading status, waiting, listing and interrupting. None of these loads or touches an agent."""

import contextlib
from collections.abc import Sequence

import attrs
import trio

from hocket_actors.actor import Message
from hocket_actors.errors import InvalidRequest, Stopped, UnknownAgent
from hocket_actors.identity import Agent, AgentPath, Version
from hocket_actors.registry import AwaitChange, Entry, ListEntries, Lookup
from hocket_actors.session import AwaitFinal, GetStatus, Interrupt, Session
from hocket_actors.status import NOT_FOUND, Status
from hocket_actors.thread_manager import GetSession
from hocket_actors.tree import Tree


@attrs.frozen
class Listing:
    """One row of `list_agents`."""

    agent: Agent
    status: Status
    loaded: bool


async def status(tree: Tree, target: str) -> Status:
    try:
        return await _ask_session(tree, await tree.registry.ask(Lookup(target)), GetStatus())
    except UnknownAgent:
        return NOT_FOUND


def cold_status(entry: Entry) -> Status:
    """R8. A V1 agent that is not loaded is not found, which is what lets `resume` load it (V2)."""
    return entry.last_status if entry.agent.version is Version.V2 else NOT_FOUND


async def interrupt(tree: Tree, caller: Agent, target: str) -> Status:
    entry = await tree.registry.ask(Lookup(target))
    check_interrupt(caller, entry.agent)
    return await _ask_session(tree, entry, Interrupt())


def check_interrupt(caller: Agent, target: Agent) -> None:
    if target.parent is None or target.thread == caller.thread:
        raise InvalidRequest(f"{caller} cannot interrupt /root or itself")


async def final_status(tree: Tree, target: str) -> Status:
    """M3: an interrupted agent may be evicted and reloaded before it finishes, so look again."""
    with contextlib.suppress(UnknownAgent):
        while True:
            entry = await tree.registry.ask(Lookup(target))
            if session := await tree.threads.ask(GetSession(entry.agent)):
                with contextlib.suppress(Stopped):
                    return await session.watch(AwaitFinal())
            if not entry.loaded and (cold := tree.design.cold_status(entry)).is_final:
                return cold
            await tree.registry.watch(AwaitChange(entry))
    return NOT_FOUND


async def wait(tree: Tree, targets: Sequence[str], seconds: float) -> dict[str, Status]:
    """The first target to be final, and any others that are by then."""
    first: dict[str, Status] = {}

    async def watch(target: str) -> None:
        first[target] = await tree.design.final_status(tree, target)
        nursery.cancel_scope.cancel()

    with trio.move_on_after(seconds):
        if len(targets) == 1:
            return {targets[0]: await tree.design.final_status(tree, targets[0])}
        async with trio.open_nursery() as nursery:
            for target in targets:
                nursery.start_soon(watch, target, name=f"wait for {target}")
    if not first:
        return {}
    found = {one: first.get(one) or await tree.design.status(tree, one) for one in targets}
    return {target: status for target, status in found.items() if status.is_final}


async def list_agents(tree: Tree, prefix: AgentPath, cold: bool) -> list[Listing]:
    listings = []
    for entry in await tree.registry.ask(ListEntries(prefix)):
        if entry.committed and (entry.loaded or cold):
            with contextlib.suppress(UnknownAgent):
                status = await _ask_session(tree, entry, GetStatus())
                listings.append(Listing(entry.agent, status, entry.loaded))
    return listings


async def _ask_session(tree: Tree, entry: Entry, question: Message[Session, Status]) -> Status:
    """The Session's answer or, if there is no Session, the last status."""
    if entry.loaded:
        if session := await tree.threads.ask(GetSession(entry.agent)):
            with contextlib.suppress(Stopped):
                return await session.ask(question)
        entry = await tree.registry.ask(Lookup(entry.agent.thread))
    return tree.design.cold_status(entry)
