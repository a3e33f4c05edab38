"""Three requests share one connection, and one may give up. The other two must finish."""

import asyncio

import aiohttp

PATIENCE = 0.05


async def site(reader, writer):
    try:
        while await reader.readuntil(b"\r\n\r\n"):
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
    except (asyncio.IncompleteReadError, ConnectionError):
        pass
    finally:
        writer.close()


async def fetch(session, url, patience):
    try:
        async with asyncio.timeout(patience), session.get(url) as response:
            assert await response.read() == b"ok"
    except TimeoutError:
        assert patience is not None


async def main():
    server = await asyncio.start_server(site, "127.0.0.1", 0)
    url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/"
    connector = aiohttp.TCPConnector(limit=1)
    async with aiohttp.ClientSession(
        connector=connector, timeout=aiohttp.ClientTimeout()
    ) as session:
        await asyncio.gather(
            *(fetch(session, url, patience) for patience in (None, PATIENCE, None))
        )
    server.close()
