"""The wiring of one open tree of agents: what every protocol is given."""

from __future__ import annotations

from typing import TYPE_CHECKING

import attrs
import trio

if TYPE_CHECKING:
    from hocket_actors.actor import Address
    from hocket_actors.config import Config
    from hocket_actors.design import Design
    from hocket_actors.events import Observer
    from hocket_actors.mailbox import Mailbox
    from hocket_actors.registry import Registry
    from hocket_actors.residency import Residency
    from hocket_actors.stores.graph_store import AgentGraphStore
    from hocket_actors.stores.thread_store import ThreadStore
    from hocket_actors.thread_manager import ThreadManager
    from hocket_actors.turn import Behaviour


@attrs.frozen(eq=False, repr=False)
class Tree:
    config: Config
    design: Design
    behaviour: Behaviour
    publish: Observer
    nursery: trio.Nursery
    registry: Address[Registry]
    residency: Address[Residency]
    threads: Address[ThreadManager]
    mailbox: Address[Mailbox]
    store: ThreadStore
    graph: AgentGraphStore
