"""A hedged request (first reply cancels the rest) shares a small pool. No slot may be lost."""

import httpcore2 as httpcore
import trio

MAX_CONNECTIONS = 2
CLIENTS = 3
REPLY = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok"


class SlowStream(httpcore.AsyncMockStream):
    async def read(self, max_bytes, timeout=None):
        await trio.sleep(1)
        return REPLY


class SlowBackend(httpcore.AsyncMockBackend):
    async def connect_tcp(self, *args, **kwargs):
        return SlowStream([])


async def main():
    bodies = []
    async with httpcore.AsyncConnectionPool(
        max_connections=MAX_CONNECTIONS, network_backend=SlowBackend([])
    ) as pool:

        async def get():
            bodies.append((await pool.request("GET", "http://a.invalid/")).content)

        async def first_wins():
            async with trio.open_nursery() as race:

                async def attempt():
                    await get()
                    race.cancel_scope.cancel()

                for _ in range(CLIENTS):
                    race.start_soon(attempt)

        async with trio.open_nursery() as nursery:
            nursery.start_soon(first_wins)
            nursery.start_soon(get)

        await get()
        assert not pool.connections, repr(pool.connections)  # every reply said to close

    assert len(bodies) >= 3 and set(bodies) == {b"ok"}
