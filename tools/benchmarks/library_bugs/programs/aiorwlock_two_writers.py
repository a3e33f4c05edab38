"""Three editors load from a server and save under a writer lock. One save runs at a time."""

import asyncio

from aiorwlock import RWLock

EDITORS = 3


async def store(reader, writer):
    while line := await reader.readline():
        writer.write(line)
    writer.close()


async def main():
    lock, saving, overlaps = RWLock(), set(), []

    async def editor(name):
        reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())

        async def ask(command):
            writer.write(command)
            assert await reader.readline() == command

        await ask(b"load\n")
        async with lock.writer_lock:
            overlaps.extend((name, other) for other in saving)
            saving.add(name)
            await ask(b"save\n")
            saving.remove(name)
        writer.close()

    server = await asyncio.start_server(store, "127.0.0.1", 0)
    await asyncio.gather(*(editor(name) for name in range(EDITORS)))
    server.close()
    assert not overlaps, f"two writers at once: {overlaps}"
