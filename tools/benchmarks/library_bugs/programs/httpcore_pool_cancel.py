"""Requests share a small pool; one caller has a deadline. The pool must stay usable."""

import httpcore
import trio

MAX_CONNECTIONS = 1
PATIENT = 2
DEADLINE = 0.5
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

        async def patient():
            for _ in range(2):
                response = await pool.request("GET", "http://a.invalid/")
                bodies.append(response.content)

        async def impatient():
            with trio.move_on_after(DEADLINE):
                await pool.request("GET", "http://a.invalid/")

        async with trio.open_nursery() as nursery:
            nursery.start_soon(impatient)
            for _ in range(PATIENT):
                nursery.start_soon(patient)

        assert bodies == [b"ok"] * 2 * PATIENT
        assert all(c.is_idle() for c in pool.connections), repr(pool.connections)
