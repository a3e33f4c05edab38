"""Slots. A load holds no gate, and the slot that it frees is anyone's."""

from collections.abc import Mapping

import attrs

from hocket_actors import events
from hocket_actors.actor import Later, Message
from hocket_actors.config import Config
from hocket_actors.errors import UnknownAgent
from hocket_actors.identity import Agent, ThreadId
from hocket_actors.residency import (
    Abandon,
    Acquire,
    Claim,
    Commit,
    Pin,
    Reserve,
    Residency,
    Resident,
    Seize,
    Spare,
    Ticket,
    Unpin,
    Vacate,
)

GONE = "was on the list, but had gone already"


@attrs.frozen
class Hold(Message[Residency, Pin]):
    """Touch the agent that was found in this Session, and pin it if the release has pins."""

    pin: Pin


@attrs.frozen
class Forget(Message[Residency, None]):
    """The agent has been closed, or taken for dead."""

    agent: Agent


class CodexResidency(Residency):
    def on_acquire(self, message: Acquire) -> Ticket:
        return self.issue_ticket(message.agent)

    def on_reserve(self, message: Reserve) -> Claim | None:
        """Once a scan for a victim has begun, it does not look for a free slot again."""
        ticket = message.ticket
        if not message.spared and self.has_free_slot():
            self.grant_slot(ticket)
            return None
        spared = {ticket.agent.thread: "is the one to be loaded", **message.spared}
        if victim := self.pick_victim(spared):
            return self.take(victim, ticket.agent)
        raise self.refuse(ticket, spared)

    def take(self, victim: Resident, heir: Agent | None) -> Claim:
        self.gates[victim.agent.thread] = "eviction"
        self.publish(events.VictimClaimed(victim.agent, heir))
        return Claim(victim.agent, victim.session)

    def on_abandon(self, message: Abandon) -> None:
        self.pending.pop(message.ticket.number, None)
        self.publish(events.LoadAbandoned(message.ticket.agent, message.ticket.number))

    def on_forget(self, message: Forget) -> None:
        self.remove(message.agent)
        self.wake(message.agent.thread)  # Whoever waited for its pins to go.


class PoppingResidency(CodexResidency):
    """0.146: a victim leaves the list as it is picked, and nothing keeps senders from it."""

    def __init__(self, config: Config, publish: events.Observer) -> None:
        super().__init__(config, publish)
        # Who really has a Session. The list may lack a victim, or name one that has gone.
        self.loaded: dict[ThreadId, Agent] = {}

    def on_commit(self, message: Commit) -> None:
        agent = message.pin.agent
        self.residents.pop(agent.thread, None)
        self.loaded[agent.thread] = agent
        super().on_commit(message)

    def on_hold(self, message: Hold) -> Pin:
        self.put_last(message.pin)
        return message.pin

    def put_last(self, held: Pin | Claim) -> None:
        if held.agent.takes_slot and held.session is not None:
            self.residents[held.agent.thread] = Resident(held.agent, held.session)
            self.touch(held.agent)

    def pin(self, resident: Resident) -> None:
        pass

    def on_unpin(self, message: Unpin) -> None:
        pass

    def take(self, victim: Resident, heir: Agent | None) -> Claim:
        del self.residents[victim.agent.thread]
        self.publish(events.VictimClaimed(victim.agent, heir))
        return Claim(victim.agent, victim.session)

    def on_seize(self, message: Seize) -> Claim:
        victim = self.residents.get(message.agent.thread)
        return self.take(victim, None) if victim else Claim(message.agent, None)

    def on_spare(self, message: Spare) -> None:
        super().on_spare(message)
        self.put_last(message.claim)

    def on_vacate(self, message: Vacate) -> None:
        """If a touch has put it back on the list meanwhile, it stays there."""
        agent = message.claim.agent
        if message.claim.session and self.loaded.pop(agent.thread, None):
            self.publish(events.ResidentRemoved(agent))

    def on_forget(self, message: Forget) -> None:
        thread = message.agent.thread
        self.residents.pop(thread, None)
        self.slotless.pop(thread, None)
        if self.loaded.pop(thread, None):
            self.publish(events.ResidentRemoved(message.agent))

    def obstacles(self, spared: Mapping[ThreadId, str]) -> dict[str, str]:
        gone = {str(thread): why for thread, why in spared.items() if why == GONE}
        holders = (agent for agent in self.loaded.values() if agent.takes_slot)
        going = {str(agent.path): "is being evicted" for agent in holders}
        return gone | going | super().obstacles(spared)


class PinningResidency(CodexResidency):
    """0.177: a victim stays counted, and a sender waits for its eviction and is then refused."""

    def on_hold(self, message: Hold) -> Pin | Later:
        agent = message.pin.agent
        if behind := self.gates.get(agent.thread):
            self.publish(events.CallerWaited(agent, behind))
            return self.park(agent.thread)
        resident = self.find(agent)
        if resident is None or resident.session is not message.pin.session:
            raise UnknownAgent(f"{agent} was not found", target=agent.thread)
        self.touch(agent)
        self.pin(resident)
        return message.pin
