"""M6: an Open agent keeps its path even while a resume has left it out of the Registry."""

import contextlib
from collections.abc import Iterable

from hocket_actors.errors import AlreadyRegistered, CorruptRollout, MissingRollout, UnknownAgent
from hocket_actors.identity import ROOT_PATH, Agent, AgentPath, ThreadId
from hocket_actors.registry import ListEntries, Lookup
from hocket_actors.stores.storage import EdgeStatus
from hocket_actors.tree import Tree


async def check_path(tree: Tree, agent: Agent) -> None:
    """Before an edge is opened: of two Open namesakes, a restart could bring back only one."""
    if agent.parent is None:
        return
    edges = await tree.graph.children(agent.parent, EdgeStatus.OPEN)
    entries = await tree.registry.ask(ListEntries(AgentPath(agent.path.rpartition("/")[0])))
    # The Registry knows the paths of most, which saves reading their rollouts.
    others = {entry.agent.thread for entry in entries if entry.agent.path != agent.path}
    unknown = sorted({edge.child for edge in edges} - others - {agent.thread})
    for owner in await having_path(tree, unknown, agent.path):
        raise AlreadyRegistered(
            f"{agent.path} is taken by {owner.thread}, which has not been closed: "
            f"resume({owner.thread!r}) brings it back, and close({owner.thread!r}) frees the name"
        )


async def having_path(tree: Tree, threads: Iterable[ThreadId], path: str) -> list[Agent]:
    """Going by their rollouts. One whose history is lost cannot come back, so it keeps no name."""
    found = []
    for thread in threads:
        with contextlib.suppress(MissingRollout, CorruptRollout):
            found.append((await tree.store.summary(thread)).agent)
    return [agent for agent in found if agent.path == path]


async def find_stored(tree: Tree, path: str, status: EdgeStatus | None) -> list[Agent]:
    """The agents that have had this path, and that such edges lead to from a registered one."""
    found: list[Agent] = []
    above: str = ROOT_PATH
    for name in path.split("/")[2:]:
        parents = {agent.thread for agent in found}
        with contextlib.suppress(UnknownAgent):
            parents.add((await tree.registry.ask(Lookup(above))).agent.thread)
        edges = [edge for one in sorted(parents) for edge in await tree.graph.children(one, status)]
        above += f"/{name}"
        found = await having_path(tree, (edge.child for edge in edges), above)
    return found
