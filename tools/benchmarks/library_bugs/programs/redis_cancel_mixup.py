"""Two users share a Redis pool, each under a deadline. Nobody may get another key's value."""

import asyncio

from redis.asyncio import Redis

DEADLINE = 0.05


async def store(reader, writer):
    """Answers GET key with the key itself."""
    try:
        while header := await reader.readline():
            words = [await reader.readline() for _ in range(2 * int(header[1:]))]
            writer.write(b"+" + words[-1])
    except ConnectionError:
        pass
    finally:
        writer.close()


async def user(client, name):
    for n in range(2):
        key = f"{name}-{n}".encode()
        try:
            async with asyncio.timeout(DEADLINE):
                value = await client.get(key)
        except TimeoutError:
            continue
        assert value == key, f"asked for {key}, got {value}"


async def main():
    server = await asyncio.start_server(store, "127.0.0.1", 0)
    client = Redis(host="127.0.0.1", port=server.sockets[0].getsockname()[1])
    try:
        await asyncio.gather(user(client, "ann"), user(client, "bo"))
    finally:
        await client.connection_pool.disconnect()
        server.close()
