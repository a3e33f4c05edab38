"""Blocking calls in threads, which only the end of the runtime can walk away from (M7)."""

import math
import threading
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

import trio

from hocket_actors.errors import StoreError

T = TypeVar("T")
Args = TypeVarTuple("Args")


class BlockingCalls:
    def __init__(self) -> None:
        self._scopes: set[trio.CancelScope] = set()
        self._unlimited = trio.CapacityLimiter(math.inf)
        # These three are shared with the threads.
        self._changed = threading.Condition()
        self._working = 0
        self._closed = False

    async def finish(self, work: Callable[[*Args], T], *args: *Args) -> T:
        """Once the work has begun, a cancelled caller still waits for it, until `abandon`."""
        with trio.CancelScope(shield=True) as scope:
            self._scopes.add(scope)
            try:
                return await self.begin(work, *args)
            finally:
                self._scopes.remove(scope)
        await trio.lowlevel.checkpoint()
        raise StoreError("the folder was closed during a call to it")

    async def begin(self, work: Callable[[*Args], T], *args: *Args) -> T:
        """A cancelled caller leaves the work running."""

        def counted() -> T:
            with self._changed:
                if self._closed:
                    raise StoreError("the folder has been closed")
                self._working += 1
            try:
                return work(*args)
            finally:
                with self._changed:
                    self._working -= 1
                    self._changed.notify_all()

        return await trio.to_thread.run_sync(
            counted, abandon_on_cancel=True, limiter=self._unlimited
        )

    def abandon(self) -> None:
        with self._changed:
            self._closed = True
        for scope in self._scopes:
            scope.cancel()

    def drain(self) -> None:
        """Take no more work, and block until what has begun is over."""
        with self._changed:
            self._closed = True
            self._changed.wait_for(lambda: not self._working)
