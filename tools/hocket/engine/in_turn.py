"""The one fixed, fair order in which set-up and teardown run."""

from collections import deque
from typing import TYPE_CHECKING

from hocket.engine.strand import Scheduler, Strand

if TYPE_CHECKING:
    from hocket.engine.run import Run


class InTurn(Scheduler):
    """First ready, first stepped."""

    def start(self, run: "Run") -> None:
        self._queue: deque[Strand] = deque()

    def pick(self, woken: list[Strand]) -> Strand | None:
        queue = self._queue
        queue += woken
        return queue.popleft() if queue else None
