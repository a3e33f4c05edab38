"""Sending mail (M1, M2, R2, R9)."""

from hocket_actors import events
from hocket_actors.errors import AgentError, InvalidRequest, UnknownAgent
from hocket_actors.identity import Agent, is_thread_id
from hocket_actors.mail import Mail, MailKind, request_mail_id
from hocket_actors.mailbox import BeginRequest, EndRequest, Post, Recall
from hocket_actors.protocols.naming import having_path
from hocket_actors.registry import Admit, Dismiss, Lookup
from hocket_actors.residency import Touch, Unpin
from hocket_actors.session import Wake
from hocket_actors.tree import Tree


async def send(
    tree: Tree, sender: Agent | None, target: str, kind: MailKind, text: str, request_id: str | None
) -> None:
    """With no `sender`, the mail is the user's."""
    mail_id = request_mail_id(sender, request_id) if request_id else ""
    agent = None
    try:
        agent = (await tree.registry.ask(Lookup(target))).agent
        mail = _compose(mail_id, sender, agent, kind, text)
        stored = await (_store_once(tree, agent, mail) if mail_id else _store(tree, agent, mail))
    except AgentError as error:
        # M7: a refusal says that nothing was delivered, which may be false of a retry.
        meant = target if agent is None or type(error) is UnknownAgent else agent.thread
        if mail_id and await was_delivered(tree, meant, mail_id):
            return
        raise
    tree.publish(events.MailAcknowledged(stored or mail))


async def _store_once(tree: Tree, agent: Agent, mail: Mail) -> Mail | None:
    """A retry that overtook the first try would be answered before the turn had been started."""
    await tree.mailbox.ask(BeginRequest(mail))
    try:
        # If it was closed meanwhile, another try may have been told that nothing was delivered.
        await tree.registry.ask(Lookup(agent.thread))
        return await _store(tree, agent, mail)
    finally:
        tree.mailbox.tell(EndRequest(mail))


async def _store(tree: Tree, agent: Agent, mail: Mail) -> Mail | None:
    if mail.triggers or tree.config.idle_mail == "blocks":
        return await tree.design.deliver(tree, agent, mail)
    stored = await tree.mailbox.ask(Post(mail))
    tree.residency.tell(Touch(agent))
    return stored


def _compose(mail_id: str, sender: Agent | None, to: Agent, kind: MailKind, text: str) -> Mail:
    if sender is None:
        return Mail(mail_id, "user", to.thread, kind, text)
    if kind is MailKind.TASK and to.parent is None:
        raise InvalidRequest("an agent cannot start a turn of /root; send it queue-only mail")
    asks = kind is MailKind.TASK and sender.thread not in (to.parent, to.thread)
    return Mail(mail_id, sender.path, to.thread, kind, text, sender.thread if asks else None)


async def was_delivered(tree: Tree, target: str, mail_id: str) -> bool:
    """A path had no holder when it was refused, whoever has it now. Rollouts know who had it."""
    recipients = await tree.mailbox.ask(Recall(mail_id))
    if is_thread_id(target):
        return target in recipients
    return bool(await having_path(tree, recipients, target))


async def deliver(tree: Tree, agent: Agent, mail: Mail) -> Mail | None:
    """Every limit is checked before the mail is stored, and the pin outlasts the wake-up."""
    permit = await admit(tree, agent) if mail.triggers else None
    try:
        pin = await tree.design.load(tree, agent)
        try:
            stored = await tree.mailbox.ask(Post(mail))
            if stored and stored.triggers:
                pin.session.tell(Wake(stored, permit))
                permit = None
            return stored
        finally:
            tree.residency.tell(Unpin(pin))
    finally:
        dismiss(tree, agent, permit)


async def admit(tree: Tree, agent: Agent) -> int | None:
    """M5: a permit to run, if the running limit applies to the agent."""
    return await tree.registry.ask(Admit(agent)) if tree.config.limits_running(agent) else None


def dismiss(tree: Tree, agent: Agent, permit: int | None) -> None:
    if permit is not None:
        tree.registry.tell(Dismiss(agent, (permit,)))
