"""Spawning. The slot comes before the name, and nothing is undone once the Session exists."""

import contextlib

from hocket_actors import events
from hocket_actors.codex.calling import at_once
from hocket_actors.codex.delivery import Submit, find_session, submit
from hocket_actors.codex.loading import begin_load
from hocket_actors.codex.mailbox import Stamp
from hocket_actors.errors import AgentError
from hocket_actors.identity import Agent, AgentPath, Version, unnamed
from hocket_actors.mail import Mail, MailKind
from hocket_actors.registry import Confirm, Release, ReserveChild, ReserveStored
from hocket_actors.residency import Unpin
from hocket_actors.status import PENDING_INIT, State
from hocket_actors.tree import Tree


async def spawn(
    tree: Tree, parent: Agent, path: AgentPath, task: str, role: str, request_id: str | None
) -> Agent:
    tree.design.check_depth(tree, parent)
    child = (await tree.registry.ask(ReserveChild(path, parent, role, None))).agent
    with contextlib.ExitStack() as undo:
        ticket = await begin_load(tree, child, undo)
        await at_once(tree.registry, ReserveStored(child, None))
        undo.callback(tree.registry.tell, Release(child))
        setup = await tree.registry.ask(Confirm(child))
        rollout = tree.design.writer(tree.store, await tree.store.create(child))
        pin = tree.design.start_session(tree, ticket, setup, PENDING_INIT, rollout, (), None)
        undo.pop_all()
    mail = Mail(f"{child.thread}#0", parent.path, child.thread, MailKind.TASK, task)
    try:
        await tree.design.link(tree, child, mail)
    finally:
        tree.residency.tell(Unpin(pin))
    tree.publish(events.MailAcknowledged(mail))
    watch(tree, child)
    return child


async def link(tree: Tree, child: Agent, task: Mail) -> None:
    await open_edge(tree, child)
    await submit(tree, child, await find_session(tree, child), Submit(task))


async def open_edge(tree: Tree, child: Agent) -> None:
    assert child.parent is not None
    with contextlib.suppress(AgentError):  # Codex only logs it.
        await tree.graph.upsert(child.parent, child.thread)


def watch(tree: Tree, child: Agent) -> None:
    """A V1 parent gets one notice for each spawn or resume, if it is loaded at the time."""

    async def notify(parent: Agent) -> None:
        status = await tree.design.final_status(tree, child.thread)
        kind = MailKind.ERROR if status.state is State.ERRORED else MailKind.RESULT
        text = (status.text or "") if status.is_evictable else status.state.value
        notice = await tree.mailbox.ask(Stamp(Mail("", child.path, parent.thread, kind, text)))
        with contextlib.suppress(AgentError):
            (await find_session(tree, parent)).tell(Submit(notice))

    if child.version is Version.V1 and child.parent is not None:
        tree.nursery.start_soon(notify, unnamed(child.parent), name=f"watch {child}")
