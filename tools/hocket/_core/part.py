"""The interface behind which a run meets all that lies outside its tasks."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from hocket._core.patches import Patches
from hocket._core.strand import Strand

if TYPE_CHECKING:
    from hocket._core.run import Run


class Part:
    """One part of the world, such as time or chance. It serves one run at a time.

    Where a program touches it, it tells `run.assume` what the verdict then rests on.
    """

    fault = ""  # The name by which `--faults` turns on what `offers` gives.
    budgeted = False  # Whether `--faults NAME=N` may set `Control.budgets`.

    def install(self, patches: Patches) -> None:
        """Takes over what a program could reach, for as long as a search lasts."""

    def start(self, run: "Run") -> None:
        """Called before the run's first step."""

    def offers(self, run: "Run") -> Iterable[Strand]:
        """The faults that could strike now."""
        return ()

    def idle(self, run: "Run") -> None:
        """Every task is blocked, and the clock is about to move."""

    def failed(self, run: "Run") -> None:
        """Refuses a failure that shows only that the program is beyond Hocket's control."""
