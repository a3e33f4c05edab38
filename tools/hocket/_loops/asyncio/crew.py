"""Callers of one object, as asyncio's tasks."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, Self

from hocket._engine import active
from hocket._loops.crew import Crew, Work

_TURNS = (0, 1, 2, 3)


class TaskCrew(Crew):
    event = asyncio.Event

    def __init__(self, group: asyncio.TaskGroup) -> None:
        self._group = group
        self._tasks: list[asyncio.Task[None]] = []

    @classmethod
    @asynccontextmanager
    async def open(cls) -> AsyncIterator[Self]:
        async with asyncio.TaskGroup() as group:
            yield (crew := cls(group))
            for task in crew._tasks:
                task.cancel()

    def start(self, work: Work, name: str) -> None:
        self._tasks.append(self._group.create_task(work(), name=name))

    async def wait(self, event: Any, seconds: float | None = None) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await event.wait()

    async def dawdle(self) -> None:
        """Tasks keep their order here, so only a choice can vary it."""
        run = active.run
        for _ in range(_TURNS[run.choose(_TURNS, "turns to wait")] if run else 0):
            await asyncio.sleep(0)
