"""Closing. It holds no gate, and takes only the descendants that were loaded when it looked."""

import contextlib
from collections import defaultdict

from hocket_actors.codex.residency import Forget
from hocket_actors.errors import InvalidRequest, StoreError
from hocket_actors.events import Cause
from hocket_actors.identity import ROOT_PATH, Agent, ThreadId
from hocket_actors.registry import ListEntries, Lookup, Release
from hocket_actors.residency import Claim
from hocket_actors.stores.storage import EdgeStatus
from hocket_actors.thread_manager import GetSession
from hocket_actors.tree import Tree


async def close(tree: Tree, target: str) -> None:
    agent = (await tree.registry.ask(Lookup(target))).agent
    if agent.parent is None:
        raise InvalidRequest("/root cannot be closed; leave the runtime's `async with` instead")
    with contextlib.suppress(StoreError):  # Codex only logs it.
        await tree.graph.set_status(agent.thread, EdgeStatus.CLOSED)
    children = defaultdict[ThreadId | None, list[Agent]](list)
    for entry in await tree.registry.ask(ListEntries(ROOT_PATH)):
        if entry.loaded:
            children[entry.agent.parent].append(entry.agent)
    doomed = [agent]
    while doomed:
        agent = doomed.pop()
        await tree.design.retire(tree, Claim(agent, await tree.threads.ask(GetSession(agent))))
        doomed += reversed(children.pop(agent.thread, []))


async def retire(tree: Tree, claim: Claim) -> tuple[Agent, ...]:
    await tree.design.shut_down(tree, claim, Cause.CLOSE)
    tree.residency.tell(Forget(claim.agent))
    tree.registry.tell(Release(claim.agent))
    return ()
