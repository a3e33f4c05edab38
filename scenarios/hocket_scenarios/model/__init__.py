"""A sequential model of the runtime, and two ways to compare the actors with it."""

from hocket_scenarios.model import operations, strategies
from hocket_scenarios.model.driver import Driver, open_driver
from hocket_scenarios.model.linearizable import Race, check_race
from hocket_scenarios.model.machine import RuntimeMachine
from hocket_scenarios.model.sequential import Model

__all__ = [
    "Driver",
    "Model",
    "Race",
    "RuntimeMachine",
    "check_race",
    "open_driver",
    "operations",
    "strategies",
]
