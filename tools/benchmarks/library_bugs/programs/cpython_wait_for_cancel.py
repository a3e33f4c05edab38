"""A subscriber reads a feed through wait_for until it is stopped. A stop must stop it."""

import asyncio

ITEMS = 6
EVERY = 0.003
RUN_FOR = 0.008
SILENCE = 30


async def feed(reader, writer):
    for _ in range(ITEMS):
        if writer.is_closing():
            break
        writer.write(b"tick\n")
        await asyncio.sleep(EVERY)
    writer.close()


async def subscriber(reader):
    while await asyncio.wait_for(reader.readline(), SILENCE):
        pass


async def main():
    server = await asyncio.start_server(feed, "127.0.0.1", 0)
    reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
    task = asyncio.create_task(subscriber(reader))
    await asyncio.sleep(RUN_FOR)
    stopped = task.cancel()
    await asyncio.wait([task])
    writer.close()
    server.close()
    assert task.cancelled() == stopped, "the subscriber ignored its cancellation"
