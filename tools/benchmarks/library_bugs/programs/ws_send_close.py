"""A heartbeat task writes while the main task finishes its exchange and closes."""

import trio
import trio.testing
from trio_websocket import ConnectionClosed, wrap_client_stream, wrap_server_stream

MESSAGES = 2
BEATS = 2


async def main():
    near, far = trio.testing.memory_stream_pair()

    async def server():
        ws = await (await wrap_server_stream(nursery, far)).accept()
        try:
            while True:
                await ws.get_message()
        except ConnectionClosed:
            pass

    async def heartbeat(ws):
        try:
            for _ in range(BEATS):
                await trio.sleep(1)
                await ws.send_message("beat")
        except ConnectionClosed:  # the documented way to learn of a close
            pass

    async with trio.open_nursery() as nursery:
        nursery.start_soon(server)
        ws = await wrap_client_stream(nursery, near, "a.invalid", "/")
        nursery.start_soon(heartbeat, ws)
        for _ in range(MESSAGES):
            await ws.send_message("data")
            await trio.sleep(1)
        await ws.aclose()

    assert ws.closed.code == 1000
