"""Flaws in who may load or evict an agent, and when."""

from hocket_actors import Agent, Config, ThreadId, events
from hocket_actors.actor import Later
from hocket_actors.residency import Claim, Residency, Resident, Seize, Ticket, Touch
from hocket_scenarios.defining import flaw
from hocket_scenarios.flaws.reports import issues


class EveryCallerLoads(Residency):
    def must_wait(self, agent: Agent) -> bool:
        return super().must_wait(agent) and self.gates[agent.thread] != "load"


DOUBLE_LOAD = flaw(
    "double-load",
    "Each caller that finds an agent cold loads it, and none handles losing the race",
    urls=issues(40109),
    residency=EveryCallerLoads,
)


class EvictionHoldsNothing(Residency):
    def must_wait(self, agent: Agent) -> bool:
        return super().must_wait(agent) and self.gates[agent.thread] != "eviction"


UNPINNED_EVICTION = flaw(
    "unpinned-eviction",
    "Eviction checks its victim and then stops it, while senders can still reach it",
    residency=EvictionHoldsNothing,
)


class CloseHoldsNothing(Residency):
    def must_wait(self, agent: Agent) -> bool:
        return super().must_wait(agent) and self.gates[agent.thread] != "close"


DYING_SESSION = flaw(
    "dying-session",
    "A resume takes whatever Session is still listed, even one that is shutting down",
    urls=issues(33957, 34131),
    residency=CloseHoldsNothing,
)


class VictimsDoNotCount(Residency):
    def has_free_slot(self) -> bool:
        staying = len(self.residents) - len(self.heirs)
        return staying + len(self.pending) < self.config.capacity


VICTIM_UNCOUNTED = flaw(
    "victim-uncounted",
    "A victim stops counting when it is picked, although it is still in memory",
    residency=VictimsDoNotCount,
)


class SlotGoesToAnyone(Residency):
    def claim_victim(self, victim: Resident, heir: Ticket) -> Claim:
        claim = super().claim_victim(victim, heir)
        self.disinherit(heir)
        return claim


SLOT_NOT_HELD = flaw(
    "slot-not-held",
    "A load evicts and then asks again for a slot, which a rival may have taken",
    residency=SlotGoesToAnyone,
)


class PinsDoNotProtect(Residency):
    def protection(self, resident: Resident) -> str | None:
        return "is held" if resident.agent.thread in self.gates else None


PINS_IGNORED = flaw(
    "pins-ignored",
    "An agent that was just loaded for a sender can be picked as a victim before the delivery",
    residency=PinsDoNotProtect,
)


class TouchPutsVictimsBack(Residency):
    def __init__(self, config: Config, publish: events.Observer) -> None:
        super().__init__(config, publish)
        self.put_back: set[ThreadId] = set()

    def on_touch(self, message: Touch) -> None:
        super().on_touch(message)
        if self.gates.get(message.agent.thread) == "eviction":
            self.put_back.add(message.agent.thread)

    def has_free_slot(self) -> bool:
        listed = self.put_back.union(self.residents)
        return len(listed) + len(self.pending) < self.config.capacity


LRU_GHOST = flaw(
    "lru-ghost",
    "A touch puts a victim back on the LRU list, where it outlives its Session",
    urls=issues(36095),
    residency=TouchPutsVictimsBack,
)


class TouchesInSilence(Residency):
    def touch(self, agent: Agent) -> None:
        if agent.thread in self.residents:
            self.residents.move_to_end(agent.thread)


SILENT_TOUCH = flaw(
    "silent-touch",
    "A touch reorders the residents and publishes nothing, so observers see another order",
    residency=TouchesInSilence,
)


class PinsComeFirst(Residency):
    def on_seize(self, message: Seize) -> Claim | Later:
        claim = super().on_seize(message)
        self.wanted.clear()
        return claim


CLOSE_STARVED = flaw(
    "close-starved",
    "A close waits until there are no pins, while later senders keep taking new ones",
    residency=PinsComeFirst,
)
