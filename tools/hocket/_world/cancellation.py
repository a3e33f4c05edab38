"""`--faults cancel`: a caller gives up, at any checkpoint of a block that allows it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import trio

from hocket._core import Part, Run, Strand, active


class Cancellation(Part):
    fault = "cancel"

    def start(self, run: Run) -> None:
        self.offered: list[Strand] = []

    def offers(self, run: Run) -> Iterable[Strand]:
        return [fault for fault in self.offered if fault.ready]


PART = Cancellation()


@contextmanager
def cancellable() -> Iterator[trio.CancelScope]:
    """A cancel scope that `--faults cancel` may cancel at any checkpoint inside it."""
    run = active.run
    with trio.CancelScope() as scope:
        if run is None or PART.fault not in run.control.faults:
            yield scope
        elif run.choose((False, True), "cancel before the first checkpoint"):
            scope.cancel()
            yield scope
        else:
            offered, fault = PART.offered, run.offer(PART.fault, "cancellation", scope.cancel)
            offered.append(fault)
            try:
                yield scope
            finally:
                fault.ready = False
                offered.remove(fault)
