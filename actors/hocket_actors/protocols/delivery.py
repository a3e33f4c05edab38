"""Sending mail (M1, M2, R2, R9)."""

from hocket_actors import events
from hocket_actors.errors import InvalidRequest
from hocket_actors.identity import Agent
from hocket_actors.mail import Mail, MailKind
from hocket_actors.mailbox import Post
from hocket_actors.registry import Admit, Dismiss, Lookup
from hocket_actors.residency import Touch, Unpin
from hocket_actors.session import Wake
from hocket_actors.tree import Tree


async def send(
    tree: Tree, sender: Agent | None, target: str, kind: MailKind, text: str, request_id: str | None
) -> None:
    """With no `sender`, the mail is the user's."""
    agent = (await tree.registry.ask(Lookup(target))).agent
    if kind is MailKind.TASK and agent.parent is None and sender is not None:
        raise InvalidRequest("an agent cannot start a turn of /root; send it queue-only mail")
    mail_id = f"{sender.thread if sender else 'user'}:{request_id}" if request_id else ""
    mail = Mail(mail_id, sender.path if sender else "user", agent.thread, kind, text)
    if mail.triggers or tree.config.idle_mail == "blocks":
        stored = await tree.design.deliver(tree, agent, mail)
    else:
        stored = await tree.mailbox.ask(Post(mail))
        tree.residency.tell(Touch(agent))
    tree.publish(events.MailAcknowledged(stored or mail))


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
