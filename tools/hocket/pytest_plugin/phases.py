"""On asyncio, a plugin runs the loop anew for a test, and for each async set-up and teardown.

Here they are all in one task, so that lets as many iterations pass between two of them.
"""

from hocket._engine import Loop

__tracebackhide__ = True


class Phases:
    def __init__(self, loop: type[Loop], under_anyio: bool = False) -> None:
        self._library = loop.library
        # The iterations that it takes to stop the loop, and as many to start it again.
        self._each_way = (1 + under_anyio) * loop.keeps_order
        self._to_stop = self._to_start = 0

    async def stop(self) -> None:
        """Before plain code, which would run with the loop stopped."""
        while self._to_stop:
            self._to_stop -= 1
            await self._library.sleep(0)

    async def begin(self) -> None:
        self._to_stop += self._to_start
        await self.stop()
        self._to_stop = self._to_start = self._each_way
