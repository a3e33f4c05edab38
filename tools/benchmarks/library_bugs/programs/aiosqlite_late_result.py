"""Two readers query one database under deadlines. No callback may crash in the loop."""

import asyncio

import aiosqlite

DEADLINE = 0.05


async def reader(db, n):
    try:
        async with asyncio.timeout(DEADLINE):
            assert await db.execute_fetchall("select ?", (n,)) == [(n,)]
    except TimeoutError:
        pass


async def main():
    crashes = []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: crashes.append(context))
    async with aiosqlite.connect(":memory:") as db:
        await asyncio.gather(reader(db, 1), reader(db, 2))
    assert not crashes, repr(crashes[0].get("exception"))
