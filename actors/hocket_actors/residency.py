"""Residency: who is in memory, in LRU order, and who may change that right now.

A thread's *gate* is held by the one load, eviction or close that is working on it, and everyone
else waits there. A *pin* keeps a loaded agent from being evicted or closed. Root and V1 agents
have gates and pins too, but take no slot.
"""

from collections import OrderedDict
from collections.abc import Mapping
from typing import Literal

import attrs

from hocket_actors import events
from hocket_actors.actor import Actor, Address, Later, Message
from hocket_actors.config import Config, Residents
from hocket_actors.errors import NoSlot
from hocket_actors.identity import Agent, ThreadId
from hocket_actors.session import Session

Purpose = Literal["load", "eviction", "close"]


@attrs.frozen
class Pin:
    """The agent stays loaded, in this Session, until `Unpin`."""

    agent: Agent
    session: Address[Session] = attrs.field(repr=False)


@attrs.frozen
class Ticket:
    """The agent is cold, and the holder has its gate until `Commit` or `Abandon`."""

    agent: Agent
    number: int = attrs.field(repr=False)


@attrs.frozen
class Claim:
    """The holder has the agent's gate until `Spare` or `Vacate`. A cold agent has no Session."""

    agent: Agent
    session: Address[Session] | None = attrs.field(repr=False)


@attrs.frozen
class Occupancy:
    residents: tuple[Agent, ...]
    """Those that take a slot, least recently used first."""
    slotless: tuple[Agent, ...]
    pending: tuple[Agent, ...]
    pinned: tuple[Agent, ...]
    gates: Mapping[ThreadId, Purpose]


@attrs.frozen
class Acquire(Message["Residency", Pin | Ticket]):
    agent: Agent


@attrs.frozen
class Reserve(Message["Residency", Claim | None]):
    """Get a slot (the reply is None), or a victim to evict before asking again."""

    ticket: Ticket
    spared: Mapping[ThreadId, str] = attrs.field(repr=False)
    """The victims already tried, and why each stayed."""


@attrs.frozen
class Commit(Message["Residency", None]):
    """The load is done, and its caller holds this pin."""

    ticket: Ticket
    pin: Pin = attrs.field(repr=False)


@attrs.frozen
class Abandon(Message["Residency", None]):
    ticket: Ticket


@attrs.frozen
class Unpin(Message["Residency", None]):
    pin: Pin


@attrs.frozen
class Touch(Message["Residency", None]):
    agent: Agent


@attrs.frozen
class Seize(Message["Residency", Claim]):
    """Claim this very agent, once its gate is free and its pins are gone."""

    agent: Agent
    purpose: Purpose


@attrs.frozen
class Condemn(Message["Residency", bool]):
    """An eviction's point of no return. The reply is False if its load has given up on it."""

    claim: Claim


@attrs.frozen
class Spare(Message["Residency", None]):
    claim: Claim
    reason: str


@attrs.frozen
class Vacate(Message["Residency", None]):
    """The claimed agent's Session has ended."""

    claim: Claim
    keep_gate: bool = attrs.field(default=False, repr=False)
    """Free only the slot; another `Vacate` will follow."""


@attrs.frozen
class GetOccupancy(Message["Residency", Occupancy]):
    pass


@attrs.define
class Resident:
    agent: Agent
    session: Address[Session]
    pins: int = 0


class Residency(Actor):
    def __init__(self, config: Config, publish: events.Observer) -> None:
        super().__init__("Residency")
        self.config = config
        self.publish = publish
        self.residents: OrderedDict[ThreadId, Resident] = OrderedDict()
        self.slotless: dict[ThreadId, Resident] = {}
        self.pending: dict[int, Ticket] = {}
        self.gates: dict[ThreadId, Purpose] = {}
        # Who waits for an agent's pins to go. No new pin is given, or they might never all go.
        self.wanted: dict[ThreadId, Purpose] = {}
        # A victim's slot passes straight to the load that evicted it, so no rival can take it.
        self.heirs: dict[ThreadId, Ticket] = {}
        # R7: a load that is refused has evicted nobody, so each victim ends up in one of these.
        self.condemned: set[ThreadId] = set()
        self.reprieved: set[ThreadId] = set()
        self.tickets_issued = 0

    def on_acquire(self, message: Acquire) -> Pin | Ticket | Later:
        agent = message.agent
        thread = agent.thread
        if behind := self.gates[thread] if self.must_wait(agent) else self.wanted.get(thread):
            self.publish(events.CallerWaited(agent, behind))
            return self.park(agent.thread)
        if resident := self.find(agent):
            self.touch(resident.agent)
            self.pin(resident)
            return Pin(resident.agent, resident.session)
        self.gates[agent.thread] = "load"
        return self.issue_ticket(agent)

    def issue_ticket(self, agent: Agent) -> Ticket:
        self.tickets_issued += 1
        self.publish(events.LoadBegan(agent, self.tickets_issued))
        return Ticket(agent, self.tickets_issued)

    def on_reserve(self, message: Reserve) -> Claim | Later | None:
        ticket = message.ticket
        for stuck in [thread for thread, heir in self.heirs.items() if heir is ticket]:
            if stuck in self.condemned:
                return self.park(stuck)
            self.reprieved.add(stuck)
        self.disinherit(ticket)
        if ticket.number in self.pending:
            return None
        if self.has_free_slot():
            self.grant_slot(ticket)
            return None
        if victim := self.pick_victim(message.spared):
            return self.claim_victim(victim, ticket)
        raise self.refuse(ticket, message.spared)

    def refuse(self, ticket: Ticket, spared: Mapping[ThreadId, str]) -> NoSlot:
        refusal = NoSlot(ticket.agent.path, self.obstacles(spared))
        self.publish(events.SlotRefused(ticket.agent, str(refusal)))
        return refusal

    def on_commit(self, message: Commit) -> None:
        agent = message.pin.agent
        self.pending.pop(message.ticket.number, None)
        resident = Resident(agent, message.pin.session)
        (self.residents if agent.takes_slot else self.slotless)[agent.thread] = resident
        self.publish(events.LoadCommitted(agent, message.ticket.number))
        self.pin(resident)
        self.open_gate(agent)

    def on_abandon(self, message: Abandon) -> None:
        ticket = message.ticket
        self.pending.pop(ticket.number, None)
        self.publish(events.LoadAbandoned(ticket.agent, ticket.number))
        self.open_gate(ticket.agent)

    def on_unpin(self, message: Unpin) -> None:
        agent = message.pin.agent
        self.publish(events.Unpinned(agent))
        resident = self.find(agent)
        if resident and resident.session is message.pin.session:
            resident.pins -= 1
            if not resident.pins:
                self.wake(agent.thread)

    def on_touch(self, message: Touch) -> None:
        self.touch(message.agent)

    def on_seize(self, message: Seize) -> Claim | Later:
        agent = message.agent
        resident = self.find(agent)
        if agent.thread in self.gates:
            return self.park(agent.thread)
        if resident and resident.pins:
            self.wanted.setdefault(agent.thread, message.purpose)
            return self.park(agent.thread)
        self.wanted.pop(agent.thread, None)
        self.gates[agent.thread] = message.purpose
        if resident and message.purpose == "eviction":
            self.publish(events.VictimClaimed(agent, None))
        return Claim(agent, resident.session if resident else None)

    def on_condemn(self, message: Condemn) -> bool:
        thread = message.claim.agent.thread
        if thread in self.reprieved:
            return False
        self.condemned.add(thread)
        return True

    def on_spare(self, message: Spare) -> None:
        agent = message.claim.agent
        self.heirs.pop(agent.thread, None)
        self.publish(events.VictimSpared(agent, message.reason))
        self.open_gate(agent)

    def on_vacate(self, message: Vacate) -> None:
        agent = message.claim.agent
        self.remove(agent)
        if heir := self.heirs.pop(agent.thread, None):
            self.grant_slot(heir)
        if not message.keep_gate:
            self.open_gate(agent)

    def on_get_occupancy(self, message: GetOccupancy) -> Occupancy:
        everyone = [*self.residents.values(), *self.slotless.values()]
        return Occupancy(
            tuple(resident.agent for resident in self.residents.values()),
            tuple(resident.agent for resident in self.slotless.values()),
            tuple(ticket.agent for ticket in self.pending.values()),
            tuple(resident.agent for resident in everyone if resident.pins),
            dict(self.gates),
        )

    def must_wait(self, agent: Agent) -> bool:
        """R3, R6: a caller waits for the load, eviction or close that is under way."""
        return agent.thread in self.gates

    def has_free_slot(self) -> bool:
        """R8: victims stay among the residents until they have gone."""
        return len(self.residents) + len(self.pending) < self.config.capacity

    def pick_victim(self, spared: Mapping[ThreadId, str]) -> Resident | None:
        """For the `Reserve` that is being handled."""
        request = self.current.message
        assert isinstance(request, Reserve)
        staying = (one.agent for thread, one in self.residents.items() if thread not in self.gates)
        for agent in self.config.victim_order(Residents(staying, request.ticket.agent)):
            resident = self.residents[agent.thread]
            if agent.thread not in spared and self.protection(resident) is None:
                return resident
        return None

    def protection(self, resident: Resident) -> str | None:
        if purpose := self.gates.get(resident.agent.thread):
            return f"is held by another {purpose}"
        return "is pinned by a sender" if resident.pins else None

    def claim_victim(self, victim: Resident, heir: Ticket) -> Claim:
        self.gates[victim.agent.thread] = "eviction"
        self.heirs[victim.agent.thread] = heir
        self.publish(events.VictimClaimed(victim.agent, heir.agent))
        return Claim(victim.agent, victim.session)

    def obstacles(self, spared: Mapping[ThreadId, str]) -> dict[str, str]:
        """R7: each holder of a slot, and why it cannot go."""
        reasons: dict[str, str] = {
            resident.agent.path: spared.get(thread)
            or self.protection(resident)
            or "is kept by victim_order"
            for thread, resident in self.residents.items()
        }
        return reasons | {ticket.agent.path: "is loading" for ticket in self.pending.values()}

    def grant_slot(self, ticket: Ticket) -> None:
        self.pending[ticket.number] = ticket
        self.publish(events.SlotReserved(ticket.agent, ticket.number))

    def disinherit(self, ticket: Ticket) -> None:
        """The load no longer waits for its victim."""
        self.heirs = {victim: heir for victim, heir in self.heirs.items() if heir is not ticket}

    def find(self, agent: Agent) -> Resident | None:
        return self.residents.get(agent.thread) or self.slotless.get(agent.thread)

    def remove(self, agent: Agent) -> None:
        if self.residents.pop(agent.thread, None) or self.slotless.pop(agent.thread, None):
            self.publish(events.ResidentRemoved(agent))

    def touch(self, agent: Agent) -> None:
        if agent.thread in self.residents:
            self.residents.move_to_end(agent.thread)
            self.publish(events.Touched(agent))

    def pin(self, resident: Resident) -> None:
        resident.pins += 1
        self.publish(events.Pinned(resident.agent))

    def open_gate(self, agent: Agent) -> None:
        self.gates.pop(agent.thread, None)
        self.condemned.discard(agent.thread)
        self.reprieved.discard(agent.thread)
        self.wake(agent.thread)
