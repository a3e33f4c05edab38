"""Callers of one object, as Trio's tasks."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from math import inf
from typing import Any, Self

import trio

from hocket._loops.crew import Crew, Work


class TaskCrew(Crew):
    event = trio.Event

    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery

    @classmethod
    @asynccontextmanager
    async def open(cls) -> AsyncIterator[Self]:
        async with trio.open_nursery() as nursery:
            yield cls(nursery)
            nursery.cancel_scope.cancel()

    def start(self, work: Work, name: str) -> None:
        self._nursery.start_soon(work, name=name)

    async def wait(self, event: Any, seconds: float | None = None) -> None:
        with trio.move_on_after(seconds or inf):
            await event.wait()

    async def dawdle(self) -> None:
        await trio.lowlevel.checkpoint()
