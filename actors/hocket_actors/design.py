"""The runtime's design as a value: its actor classes and the steps of its protocols.

To try another design, replace a step or subclass an actor:
`attrs.evolve(DESIGN, evict=my_evict)`, `attrs.evolve(DESIGN, residency=MyResidency)`.
"""

from collections.abc import Awaitable, Callable
from typing import Protocol, TypeVar

import attrs

from hocket_actors.config import Config, Setup, VictimOrder
from hocket_actors.events import Cause
from hocket_actors.identity import Agent, AgentPath, ThreadId
from hocket_actors.mail import Mail, MailKind
from hocket_actors.mailbox import Mailbox
from hocket_actors.protocols import (
    closing,
    delivery,
    eviction,
    loading,
    performing,
    results,
    resuming,
    spawning,
    watching,
)
from hocket_actors.protocols.results import Received
from hocket_actors.protocols.resuming import Resumed, Skip
from hocket_actors.registry import Entry, Registry
from hocket_actors.residency import Claim, Pin, Residency, Ticket
from hocket_actors.session import Session
from hocket_actors.status import Status
from hocket_actors.stores.graph_store import AgentGraphStore
from hocket_actors.stores.rollout import History, Summary
from hocket_actors.stores.thread_store import RolloutWriter, ThreadStore
from hocket_actors.thread_manager import ThreadManager
from hocket_actors.tree import Tree
from hocket_actors.turn import Turn
from hocket_actors.worker import Worker

T = TypeVar("T")


class Perform(Protocol):
    async def __call__(
        self, tree: Tree, name: str, protocol: Callable[[], Awaitable[T]], seconds: float
    ) -> T: ...


@attrs.frozen(kw_only=True, repr=False)
class Design:
    """The actors' classes and the protocols' steps. Replace some with `attrs.evolve`."""

    release: str | None = None
    """The release of Codex that it behaves as, if any."""
    victim_order: VictimOrder | None = None
    """Overrules that of the `Config`."""

    registry: type[Registry] = Registry
    residency: type[Residency] = Residency
    thread_manager: type[ThreadManager] = ThreadManager
    mailbox: type[Mailbox] = Mailbox
    session: type[Session] = Session
    worker: type[Worker] = Worker
    turn: type[Turn] = Turn
    thread_store: type[ThreadStore] = ThreadStore
    writer: type[RolloutWriter] = RolloutWriter
    graph: type[AgentGraphStore] = AgentGraphStore

    perform: Perform = performing.perform

    load: Callable[[Tree, Agent], Awaitable[Pin]] = loading.load
    reserve_slot: Callable[[Tree, Ticket], Awaitable[None]] = loading.reserve_slot
    try_victim: Callable[[Tree, Claim], Awaitable[str | None]] = loading.try_victim
    rebuild: Callable[[Tree, Ticket, Setup, History, bool], Awaitable[Pin]] = loading.rebuild
    recover_mail: Callable[[Tree, Agent, History, RolloutWriter], Awaitable[tuple[Mail, ...]]] = (
        loading.recover_mail
    )
    restored_status: Callable[[History], Status] = loading.restored_status
    start_session: Callable[
        [Tree, Ticket, Setup, Status, RolloutWriter, tuple[Mail, ...], int | None], Pin
    ] = loading.start_session

    evict: Callable[[Tree, Claim], Awaitable[str | None]] = eviction.evict
    unload: Callable[[Tree, str], Awaitable[str | None]] = eviction.unload
    find_obstacle: Callable[[Tree, Claim], Awaitable[str | None]] = eviction.find_obstacle
    shut_down: Callable[[Tree, Claim, Cause], Awaitable[None]] = eviction.shut_down

    send: Callable[[Tree, Agent | None, str, MailKind, str, str | None], Awaitable[None]] = (
        delivery.send
    )
    deliver: Callable[[Tree, Agent, Mail], Awaitable[Mail | None]] = delivery.deliver

    spawn: Callable[[Tree, Agent, AgentPath, str, str, str | None], Awaitable[Agent]] = (
        spawning.spawn
    )
    link: Callable[[Tree, Agent, Mail], Awaitable[None]] = spawning.link
    check_depth: Callable[[Tree, Agent], None] = spawning.check_depth

    close: Callable[[Tree, str], Awaitable[None]] = closing.close
    retire: Callable[[Tree, Claim], Awaitable[tuple[Agent, ...]]] = closing.retire

    status: Callable[[Tree, str], Awaitable[Status]] = watching.status
    cold_status: Callable[[Entry], Status] = watching.cold_status
    final_status: Callable[[Tree, str], Awaitable[Status]] = watching.final_status
    interrupt: Callable[[Tree, Agent, str], Awaitable[Status]] = watching.interrupt

    resume: Callable[[Tree, Agent, ThreadId], Awaitable[Resumed]] = resuming.resume
    settled_status: Callable[[Tree, ThreadId], Awaitable[Status]] = resuming.settled_status
    revive: Callable[[Tree, ThreadId, Agent | None, Received], Awaitable[Pin]] = resuming.revive
    resend_result: Callable[[Tree, Agent, History | Summary, Received], Awaitable[None]] = (
        results.resend_result
    )
    walk_v1: Callable[[Tree, Agent, list[Skip]], Awaitable[list[Agent]]] = resuming.walk_v1
    restore_v2: Callable[[Tree, Agent, list[Skip]], Awaitable[list[Agent]]] = resuming.restore_v2

    def configured(self, config: Config) -> Config:
        return attrs.evolve(config, victim_order=self.victim_order) if self.victim_order else config


DESIGN = Design()
