"""Loading a cold agent. Each caller that finds it cold takes a slot of its own."""

import contextlib

from hocket_actors.codex.calling import at_once
from hocket_actors.codex.residency import Hold
from hocket_actors.codex.writers import CloseWriter, OpenWriter
from hocket_actors.errors import UnknownAgent
from hocket_actors.identity import Agent
from hocket_actors.registry import Confirm
from hocket_actors.residency import Abandon, Acquire, Pin, Ticket
from hocket_actors.status import INTERRUPTED, PENDING_INIT, Status
from hocket_actors.stores.rollout import History, TurnEnd
from hocket_actors.thread_manager import GetSession
from hocket_actors.tree import Tree


async def load(tree: Tree, agent: Agent) -> Pin:
    if session := await tree.threads.ask(GetSession(agent)):
        return await at_once(tree.residency, Hold(Pin(agent, session)))
    if not agent.takes_slot:
        raise UnknownAgent(f"{agent} was not found", target=agent.thread)
    return await reload(tree, agent)


async def reload(tree: Tree, agent: Agent) -> Pin:
    with contextlib.ExitStack() as undo:
        ticket = await begin_load(tree, agent, undo)
        setup = await tree.registry.ask(Confirm(agent))
        if session := await at_once(tree.threads, OpenWriter(agent)):
            return await at_once(tree.residency, Hold(Pin(agent, session)))
        undo.callback(tree.threads.tell, CloseWriter(agent))
        history = await tree.store.read(agent.thread)
        pin = await tree.design.rebuild(tree, ticket, setup, history, True)
        undo.pop_all()
        return pin


async def begin_load(tree: Tree, agent: Agent, undo: contextlib.ExitStack) -> Ticket:
    ticket = await at_once(tree.residency, Acquire(agent))
    assert isinstance(ticket, Ticket)
    undo.callback(tree.residency.tell, Abandon(ticket))
    if agent.takes_slot:
        await tree.design.reserve_slot(tree, ticket)
    return ticket


def forget_status(history: History) -> Status:
    """0.146."""
    return PENDING_INIT


def keep_interruption(history: History) -> Status:
    """0.177. A turn that a kill cut short does not count."""
    return INTERRUPTED if TurnEnd(history.turns, INTERRUPTED) in history.records else PENDING_INIT
