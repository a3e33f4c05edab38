"""Evicting an agent (R3, R4, R9). The claim keeps senders out from the check to the removal."""

import contextlib

from hocket_actors.errors import InvalidRequest, Stopped, StoreError
from hocket_actors.events import Cause
from hocket_actors.mailbox import Peek
from hocket_actors.registry import Lookup
from hocket_actors.residency import Claim, Condemn, Seize, Spare, Vacate
from hocket_actors.session import GetStatus, Save, Stop
from hocket_actors.thread_manager import Remove
from hocket_actors.tree import Tree


async def evict(tree: Tree, victim: Claim) -> str | None:
    """R4: save, shut down, remove. Returns why the victim stayed, if it did."""
    assert victim.session is not None
    try:
        obstacle = await tree.design.find_obstacle(tree, victim)
        if obstacle is None:
            await victim.session.ask(Save())
            if not await tree.residency.ask(Condemn(victim)):
                obstacle = "was saved too late for the load that needed its slot"
    except StoreError as error:
        obstacle = f"could not be saved ({error})"
    except Stopped:
        obstacle = "is shutting down"
    if obstacle is not None:
        tree.residency.tell(Spare(victim, obstacle))
        return obstacle
    await tree.design.shut_down(tree, victim, Cause.EVICTION)
    tree.residency.tell(Vacate(victim))
    return None


async def find_obstacle(tree: Tree, victim: Claim) -> str | None:
    """R3, R9."""
    assert victim.session is not None
    status = await victim.session.ask(GetStatus())
    if not status.is_evictable:
        return f"is {status.state}"
    unread = await tree.mailbox.ask(Peek(victim.agent))
    if any(mail.triggers or tree.config.idle_mail == "blocks" for mail in unread):
        return "has unread mail"
    return None


async def shut_down(tree: Tree, claim: Claim, cause: Cause) -> None:
    """End the claimed agent's Session, if it has one, and only then remove it."""
    if claim.session is not None:
        with contextlib.suppress(Stopped):
            await claim.session.ask(Stop(cause))
        tree.threads.tell(Remove(claim.agent, claim.session))


async def unload(tree: Tree, target: str) -> str | None:
    """Evict one particular agent, under the same rules."""
    agent = (await tree.registry.ask(Lookup(target))).agent
    if not agent.takes_slot:
        raise InvalidRequest(f"{agent} takes no slot: only V2 agents below root can be unloaded")
    claim = await tree.residency.ask(Seize(agent, "eviction"))
    if claim.session is None:
        tree.residency.tell(Vacate(claim))
        return None
    return await tree.design.evict(tree, claim)
