"""Callers of one object: threads here, and tasks in each loop's own subclass."""

import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any, Self

Work = Callable[[], Coroutine[Any, Any, None]]


class Crew:
    """With threads no coroutine here ever suspends, so one text serves them and both loops."""

    event: Callable[[], Any] = threading.Event

    @classmethod
    @asynccontextmanager
    async def open(cls) -> AsyncIterator[Self]:
        """Its exit cancels the tasks that are left. Threads cannot be, so they are daemons."""
        yield cls()

    def start(self, work: Work, name: str) -> None:
        threading.Thread(target=complete, args=(work,), name=name, daemon=True).start()

    async def wait(self, event: Any, seconds: float | None = None) -> None:
        event.wait(seconds)

    async def dawdle(self) -> None:
        """Lets a caller come late."""


def complete(work: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
    try:
        work().send(None)
    except StopIteration as end:
        return end.value
    raise TypeError("A call on a thread awaited something.")
