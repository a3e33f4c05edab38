"""What the checks of the lessons on asyncio share."""

import asyncio

import student


class Backend:
    """A student's cache, with what it has fetched. The key "slow" waits for `hurry`."""

    def __init__(self):
        self.fetched, self.hurry = [], asyncio.Event()
        self.cache = student.Cache(self.fetch)

    async def fetch(self, key):
        self.fetched.append(key)
        await (self.hurry.wait() if key == "slow" else asyncio.sleep(0))
        return f"<{key}>"

    async def get(self, key):
        await asyncio.sleep(0)
        value = await self.cache.get(key)
        assert value == f"<{key}>", f"get({key!r}) gave {value!r}"


async def share_fetches(keys):
    backend = Backend()
    await asyncio.gather(*map(backend.get, keys))
    await backend.get(keys[0])
    assert sorted(backend.fetched) == sorted(set(keys)), f"it fetched {backend.fetched}"


async def pass_a_slow_key():
    backend = Backend()
    slow = asyncio.create_task(backend.get("slow"))
    await backend.get("quick")
    backend.hurry.set()
    await slow
