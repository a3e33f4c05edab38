"""The interface behind which a run meets all that lies outside its tasks."""

from hocket._engine.patches import Patches
from hocket._engine.run_state import RunState


class Part:
    """One part of the world, such as time or chance. It serves one run at a time.

    Where a program touches it, it tells `run.assume` what the verdict then rests on.
    """

    def __init__(self, fault: str = "", budgeted: bool = False) -> None:
        self.fault = fault  # The name by which `--faults` turns on what it gives to `run.offer`.
        self.budgeted = budgeted  # Whether `--faults NAME=N` may set `Control.budgets`.

    def install(self, patches: Patches) -> None:
        """Takes over what a program could reach, for as long as a search lasts."""

    def start(self, run: RunState) -> None:
        """Called before the run's first step."""

    def threads_begin(self, run: RunState) -> None:
        """Called as the run starts its first thread."""

    def failed(self, run: RunState) -> None:
        """Refuses a failure that shows only that the program is beyond Hocket's control."""
