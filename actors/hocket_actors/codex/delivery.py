"""Sending mail. It is acknowledged once the Session has it, and request ids are ignored."""

from typing import Any

import attrs

from hocket_actors import events
from hocket_actors.actor import Address, Message
from hocket_actors.codex.mailbox import Stamp
from hocket_actors.codex.residency import Forget
from hocket_actors.errors import InvalidRequest, Stopped, UnknownAgent
from hocket_actors.identity import Agent, Version
from hocket_actors.mail import Mail, MailKind
from hocket_actors.mailbox import Post
from hocket_actors.registry import Entry, Lookup, Release
from hocket_actors.residency import Unpin
from hocket_actors.session import Session
from hocket_actors.status import NOT_FOUND
from hocket_actors.thread_manager import GetSession, Remove
from hocket_actors.tree import Tree


@attrs.frozen
class Submit(Message[Session, None]):
    mail: Mail


async def send(
    tree: Tree, sender: Agent | None, target: str, kind: MailKind, text: str, request_id: str | None
) -> None:
    agent = (await tree.registry.ask(Lookup(target))).agent
    if sender and kind is MailKind.TASK and agent.parent is None and agent.version is Version.V2:
        raise InvalidRequest("an agent cannot start a turn of /root; send it queue-only mail")
    mail = Mail("", sender.path if sender else "user", agent.thread, kind, text)
    mail = await tree.mailbox.ask(Stamp(mail))
    await tree.design.deliver(tree, agent, mail)
    tree.publish(events.MailAcknowledged(mail))


async def load_then_submit(tree: Tree, agent: Agent, mail: Mail) -> Mail:
    """0.146: nothing holds the agent in between."""
    await tree.design.load(tree, agent)
    await submit(tree, agent, await find_session(tree, agent), Submit(mail))
    return mail


async def park_or_submit(tree: Tree, agent: Agent, mail: Mail) -> Mail:
    """0.177: queue-only mail does not load an agent that was evicted."""
    if not mail.triggers and _was_evicted(await tree.registry.ask(Lookup(agent.thread))):
        await tree.mailbox.ask(Post(mail))
        return mail
    pin = await tree.design.load(tree, agent)
    try:
        await submit(tree, agent, pin.session, Submit(mail))
    finally:
        tree.residency.tell(Unpin(pin))
    return mail


def _was_evicted(entry: Entry) -> bool:
    """One that has been cold since the restart has no last status."""
    return not entry.loaded and entry.last_status != NOT_FOUND


async def find_session(tree: Tree, agent: Agent) -> Address[Session]:
    if session := await tree.threads.ask(GetSession(agent)):
        return session
    raise UnknownAgent(f"{agent} was not found", target=agent.thread)


async def submit(
    tree: Tree, agent: Agent, session: Address[Session], message: Message[Session, Any]
) -> None:
    try:
        await session.ask(message)
    except Stopped:
        # It is taken for dead, even if it was only being evicted. Its edge stays Open.
        tree.threads.tell(Remove(agent, session))
        tree.residency.tell(Forget(agent))
        tree.registry.tell(Release(agent))
        raise
