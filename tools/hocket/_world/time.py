"""Time. `--faults timers` lets it pass while some task could still step."""

from collections.abc import Iterable

from hocket._core import Part, Run, Strand


class Time(Part):
    fault = "timers"

    def offers(self, run: Run) -> Iterable[Strand]:
        return [run.timers.early_clock] if run.timers.can_move_early() else ()


PART = Time()
