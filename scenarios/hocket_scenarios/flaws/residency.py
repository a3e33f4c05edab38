"""Flaws in who may load or evict an agent, and when."""

from hocket_actors import Agent
from hocket_actors.residency import Residency
from hocket_scenarios.world import flaw


class EveryCallerLoads(Residency):
    def must_wait(self, agent: Agent) -> bool:
        return self.gates.get(agent.thread) in ("eviction", "close")


DOUBLE_LOAD = flaw(
    "double-load",
    "Each caller that finds an agent cold loads it, and none handles losing the race",
    residency=EveryCallerLoads,
)


class EvictionHoldsNothing(Residency):
    def must_wait(self, agent: Agent) -> bool:
        return self.gates.get(agent.thread) in ("load", "close")


UNPINNED_EVICTION = flaw(
    "unpinned-eviction",
    "Eviction checks its victim and then stops it, while senders can still reach it",
    residency=EvictionHoldsNothing,
)
