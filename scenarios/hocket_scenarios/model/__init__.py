"""A sequential model of the runtime, and two ways to compare the actors with it."""

from typing import TYPE_CHECKING

from hocket_scenarios.model import operations
from hocket_scenarios.model.driver import Driver, open_driver
from hocket_scenarios.model.linearizable import Race, check_race
from hocket_scenarios.model.sequential import Model

if TYPE_CHECKING:
    from hocket_scenarios.model import strategies
    from hocket_scenarios.model.machine import RuntimeMachine
else:

    def __getattr__(name: str) -> object:
        """These two need Hypothesis, which is an extra."""
        if name == "strategies":
            import hocket_scenarios.model.strategies as strategies

            return strategies
        if name == "RuntimeMachine":
            from hocket_scenarios.model.machine import RuntimeMachine

            return RuntimeMachine
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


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
