"""M6: an Open agent keeps its path even while a resume has left it out of the Registry."""

import contextlib

from hocket_actors.errors import AlreadyRegistered, CorruptRollout, MissingRollout
from hocket_actors.identity import Agent, AgentPath
from hocket_actors.registry import ListEntries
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
    for thread in sorted({edge.child for edge in edges} - others - {agent.thread}):
        # One whose history is lost cannot come back, so it keeps no name.
        with contextlib.suppress(MissingRollout, CorruptRollout):
            if (await tree.store.summary(thread)).agent.path == agent.path:
                raise AlreadyRegistered(
                    f"{agent.path} is taken by {thread}, which has not been closed: "
                    f"resume({thread!r}) finds it, to be used or closed"
                )
