"""Race scenarios for the agent runtime, with the invariants and the flawed designs."""

from hocket_actors.stores.memory import Fault
from hocket_actors.stores.storage import Operation
from hocket_scenarios.defining import flaw, require, scenario
from hocket_scenarios.faults import CRASH, POWER_CUT, FaultInjected, Faults
from hocket_scenarios.happenings import Booted, CallBegan, CallEnded, Crashed, Rested, Started
from hocket_scenarios.invariants import INVARIANTS, Invariant, on
from hocket_scenarios.snapshot import Snapshot
from hocket_scenarios.world import CrashedWhileBooting, World

__all__ = [
    "CRASH",
    "INVARIANTS",
    "POWER_CUT",
    "Booted",
    "CallBegan",
    "CallEnded",
    "Crashed",
    "CrashedWhileBooting",
    "Fault",
    "FaultInjected",
    "Faults",
    "Invariant",
    "Operation",
    "Rested",
    "Snapshot",
    "Started",
    "World",
    "flaw",
    "on",
    "require",
    "scenario",
]
