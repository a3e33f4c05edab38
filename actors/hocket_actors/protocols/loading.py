"""Loading a cold agent (R1, R5 to R7)."""

from hocket_actors import events
from hocket_actors.config import Setup
from hocket_actors.errors import AgentError, NotV2History, OutcomeUnknown
from hocket_actors.identity import Agent, ThreadId, Version
from hocket_actors.mail import Mail, with_result_id
from hocket_actors.mailbox import Discard, Peek
from hocket_actors.registry import Confirm, MarkLoaded
from hocket_actors.residency import Abandon, Acquire, Claim, Commit, Pin, Reserve, Ticket
from hocket_actors.session import Defer
from hocket_actors.status import INTERRUPTED, PENDING_INIT, Status
from hocket_actors.stores.rollout import History
from hocket_actors.stores.thread_store import RolloutWriter
from hocket_actors.thread_manager import Publish
from hocket_actors.tree import Tree


async def load(tree: Tree, agent: Agent) -> Pin:
    """R1. The caller must `Unpin` what it gets."""
    ticket = await tree.residency.ask(Acquire(agent))
    if isinstance(ticket, Pin):
        return ticket
    try:
        setup = await tree.registry.ask(Confirm(agent))
        _require_v2(agent)
        await tree.design.reserve_slot(tree, ticket)
        history = await tree.store.read(agent.thread)
        _require_v2(history.agent)
        return await tree.design.rebuild(tree, ticket, setup, history, True)
    except AgentError:
        tree.residency.tell(Abandon(ticket))
        raise


async def reserve_slot(tree: Tree, ticket: Ticket) -> None:
    """Evict until Residency has a slot for the ticket, or has no one left to try."""
    spared: dict[ThreadId, str] = {}
    while victim := await tree.residency.ask(Reserve(ticket, dict(spared))):
        if obstacle := await tree.design.try_victim(tree, victim):
            spared[victim.agent.thread] = obstacle


async def try_victim(tree: Tree, victim: Claim) -> str | None:
    """M7: a stuck victim stays, and stays counted, while the load tries someone else."""
    try:
        return await tree.design.perform(
            tree,
            f"evict {victim.agent}",
            lambda: tree.design.evict(tree, victim),
            tree.config.patience / 3,
        )
    except OutcomeUnknown:
        return "is stuck in its eviction"


async def rebuild(tree: Tree, ticket: Ticket, setup: Setup, history: History, wake: bool) -> Pin:
    """With `wake`, any unread trigger mail starts a turn at once, and else on `Proceed`."""
    rollout = tree.design.writer(tree.store, history)
    unread = await tree.design.recover_mail(tree, ticket.agent, history, rollout)
    status = with_result_id(ticket.agent, history.turns, tree.design.restored_status(history))
    if wake:
        return tree.design.start_session(tree, ticket, setup, status, rollout, unread, None)
    pin = tree.design.start_session(tree, ticket, setup, status, rollout, (), None)
    if tasks := tuple(mail for mail in unread if mail.triggers):
        pin.session.tell(Defer(tasks))
    return pin


async def recover_mail(
    tree: Tree, agent: Agent, history: History, rollout: RolloutWriter
) -> tuple[Mail, ...]:
    """M2: finish a hand-over that a crash cut short, and return the mail that is still unread."""
    stored = await tree.mailbox.ask(Peek(agent))
    in_history = {mail.id for mail in history.mail}
    if read := tuple(mail for mail in stored if mail.id in in_history):
        await rollout.save()
        tree.mailbox.tell(Discard(read))
    return tuple(mail for mail in stored if mail.id not in in_history)


def restored_status(history: History) -> Status:
    """R8. A child that never had a turn counts as interrupted, or it could never be evicted."""
    if history.status == PENDING_INIT and history.agent.parent is not None:
        return INTERRUPTED
    return history.status


def start_session(
    tree: Tree,
    ticket: Ticket,
    setup: Setup,
    status: Status,
    rollout: RolloutWriter,
    unread: tuple[Mail, ...],
    permit: int | None,
) -> Pin:
    """The commit point of a load. It cannot fail, and all owners are told in one step."""
    agent = ticket.agent
    tree.publish(events.SessionStarted(agent, status, setup))
    session = tree.design.session(tree, agent, setup, status, rollout)
    session.expect((mail for mail in unread if mail.triggers), permit)
    session.start(tree.nursery)
    pin = Pin(agent, session.address)
    tree.threads.tell(Publish(agent, pin.session))
    tree.registry.tell(MarkLoaded(agent))
    tree.residency.tell(Commit(ticket, pin))
    return pin


def _require_v2(agent: Agent) -> None:
    if agent.version is not Version.V2:
        raise NotV2History(f"{agent} has a V1 history: load it with resume({agent.thread!r})")
