"""Status and interrupts. Both go to whatever Session is listed, even one that has stopped."""

import contextlib

from hocket_actors.codex.delivery import find_session, submit
from hocket_actors.errors import Stopped, UnknownAgent
from hocket_actors.identity import Agent
from hocket_actors.protocols.watching import check_interrupt
from hocket_actors.registry import Entry, Lookup
from hocket_actors.session import GetStatus, Interrupt
from hocket_actors.status import NOT_FOUND, SHUTDOWN, Status
from hocket_actors.tree import Tree


async def status(tree: Tree, target: str) -> Status:
    try:
        agent = (await tree.registry.ask(Lookup(target))).agent
        return await (await find_session(tree, agent)).ask(GetStatus())
    except UnknownAgent:
        return NOT_FOUND
    except Stopped:
        return SHUTDOWN


def cold_status(entry: Entry) -> Status:
    return NOT_FOUND


async def interrupt(tree: Tree, caller: Agent, target: str) -> Status:
    """No release pins the agent for it."""
    agent = (await tree.registry.ask(Lookup(target))).agent
    check_interrupt(caller, agent)
    before = await tree.design.status(tree, agent.thread)
    with contextlib.suppress(UnknownAgent, Stopped):
        await submit(tree, agent, await find_session(tree, agent), Interrupt())
    return before
