"""Making room. A victim is judged and then stopped, and its mail is not saved."""

import attrs

from hocket_actors.codex.calling import at_once, shielded
from hocket_actors.codex.residency import GONE
from hocket_actors.errors import Stopped
from hocket_actors.events import Cause
from hocket_actors.identity import ThreadId
from hocket_actors.mailbox import Peek
from hocket_actors.protocols import eviction
from hocket_actors.residency import Claim, Reserve, Spare, Ticket, Vacate
from hocket_actors.session import GetStatus
from hocket_actors.status import RUNNING
from hocket_actors.thread_manager import GetSession
from hocket_actors.tree import Tree


async def reserve_slot(tree: Tree, ticket: Ticket) -> None:
    spared: dict[ThreadId, str] = {}
    while victim := await at_once(tree.residency, Reserve(ticket, spared)):
        obstacle = await tree.design.evict(tree, victim)
        spared = {**spared, victim.agent.thread: obstacle} if obstacle else {}


async def evict(tree: Tree, victim: Claim) -> str | None:
    victim = attrs.evolve(victim, session=await tree.threads.ask(GetSession(victim.agent)))
    if victim.session is None:
        tree.residency.tell(Vacate(victim))
        return GONE
    try:
        obstacle = await tree.design.find_obstacle(tree, victim)
    except Stopped:
        obstacle = "is shutting down"
    if obstacle is not None:
        tree.residency.tell(Spare(victim, obstacle))
        return obstacle
    await tree.design.shut_down(tree, victim, Cause.EVICTION)
    tree.residency.tell(Vacate(victim))
    return None


async def evict_to_the_end(tree: Tree, victim: Claim) -> str | None:
    """0.177: cancelling the load does not leave it half done."""
    return await shielded(evict(tree, victim))


async def unload(tree: Tree, target: str) -> str | None:
    """Codex has no such call, so cancelling it must not add a fault to the design."""
    return await shielded(eviction.unload(tree, target))


async def any_mail_blocks(tree: Tree, victim: Claim) -> str | None:
    """0.146. One that was reloaded and has had no turn since can never go."""
    assert victim.session is not None
    if not (status := await victim.session.ask(GetStatus())).is_evictable:
        return f"is {status.state}"
    return "has unread mail" if await tree.mailbox.ask(Peek(victim.agent)) else None


async def only_work_blocks(tree: Tree, victim: Claim) -> str | None:
    """0.177."""
    assert victim.session is not None
    return "is running" if await victim.session.ask(GetStatus()) == RUNNING else None
