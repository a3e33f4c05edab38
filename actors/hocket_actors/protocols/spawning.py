"""Spawning a child (M5, M6, F1)."""

from hocket_actors import events
from hocket_actors.errors import AgentError, DepthLimit, InvalidRequest
from hocket_actors.identity import Agent, AgentPath, Version
from hocket_actors.mail import Mail, MailKind
from hocket_actors.mailbox import Discard, Post
from hocket_actors.protocols.delivery import admit, dismiss
from hocket_actors.protocols.naming import check_path
from hocket_actors.registry import Confirm, Release, ReserveChild
from hocket_actors.residency import Abandon, Acquire, Ticket, Unpin
from hocket_actors.status import PENDING_INIT
from hocket_actors.tree import Tree

MAX_NAME_LENGTH = 64


async def spawn(
    tree: Tree, parent: Agent, path: AgentPath, task: str, role: str, request_id: str | None
) -> Agent:
    if len(name := path.rpartition("/")[2]) > MAX_NAME_LENGTH:
        raise InvalidRequest(
            f"{name[:80]!r} is not an agent name: use at most {MAX_NAME_LENGTH} characters"
        )
    tree.design.check_depth(tree, parent)
    entry = await tree.registry.ask(ReserveChild(path, parent, role, request_id))
    child = entry.agent
    if entry.committed:
        return child
    mail = Mail(f"{child.thread}#0", parent.path, child.thread, MailKind.TASK, task)
    ticket = await tree.residency.ask(Acquire(child))
    assert isinstance(ticket, Ticket)
    permit = None
    try:
        # The parent may have been closed since. From here on, a close waits at the child's gate.
        setup = await tree.registry.ask(Confirm(child))
        if entry.unchecked:
            await check_path(tree, child)
        permit = await admit(tree, child)
        if child.takes_slot:
            await tree.design.reserve_slot(tree, ticket)
        rollout = tree.design.writer(tree.store, await tree.store.create(child))
        await tree.design.link(tree, child, mail)
    except AgentError:
        dismiss(tree, child, permit)
        tree.registry.tell(Release(child))
        tree.residency.tell(Abandon(ticket))
        raise
    pin = tree.design.start_session(tree, ticket, setup, PENDING_INIT, rollout, (mail,), permit)
    tree.residency.tell(Unpin(pin))
    tree.publish(events.MailAcknowledged(mail))
    return child


async def link(tree: Tree, child: Agent, task: Mail) -> None:
    """The edge comes last, so that a restart never finds a child without its task."""
    assert child.parent is not None
    await tree.mailbox.ask(Post(task))
    try:
        await tree.graph.upsert(child.parent, child.thread)
    except AgentError:
        tree.mailbox.tell(Discard((task,)))
        raise


def check_depth(tree: Tree, parent: Agent) -> None:
    """V2 has no depth limit."""
    if parent.version is Version.V1 and parent.depth + 1 > tree.config.max_depth:
        raise DepthLimit(f"{parent} cannot have children: max_depth is {tree.config.max_depth}")
