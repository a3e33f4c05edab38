"""asyncio's usual order."""

from collections import deque

from hocket._engine import Strand, Strands
from hocket.strategies.base import Strategy


class Promptly(Strategy):
    """I/O and timers arrive as soon as they can, and no task lags. Only threads are racing."""

    fair = True

    def start(self, strands: Strands) -> None:
        self.strands = strands
        self._news: deque[Strand] = deque()
        self._tasks: deque[Strand] = deque()
        self._threads: list[Strand] = []

    def pick(self, woken: list[Strand]) -> Strand | None:
        for strand in woken:
            kinds = {"task": self._tasks, "thread": self._threads}
            kinds.get(strand.kind, self._news).append(strand)
        pinned, threads = self.strands.pinned, self._threads
        if self._news and pinned is None:
            return self._news.popleft()
        is_busy = bool(self._tasks) if pinned is None else pinned.ready
        if threads and not (is_busy and self.rng.random() < 0.5):
            return threads.pop(self.rng.randrange(len(threads)))
        if pinned and is_busy and pinned in self._tasks:
            self._tasks.remove(pinned)
            return pinned
        waiting = self._tasks or self._news
        return waiting.popleft() if waiting else None
