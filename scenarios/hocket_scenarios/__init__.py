"""Race scenarios for the agent runtime, with the invariants and the flawed designs."""

from hocket_scenarios.faults import CRASH, Faults
from hocket_scenarios.invariants import INVARIANTS, Invariant, on
from hocket_scenarios.snapshot import Snapshot
from hocket_scenarios.world import World, flaw

__all__ = ["CRASH", "INVARIANTS", "Faults", "Invariant", "Snapshot", "World", "flaw", "on"]
