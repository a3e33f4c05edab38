"""A thread starts watchers through a portal and drops them. Each must really be cancelled."""

import anyio
from anyio.from_thread import BlockingPortal

WATCHERS = 4
LIFETIME = 1


async def main():
    outlived = []

    async def watcher(n):
        await anyio.sleep(LIFETIME)
        outlived.append(n)

    def client(portal):
        for n in range(WATCHERS):
            assert portal.start_task_soon(watcher, n).cancel()

    async with BlockingPortal() as portal:
        await anyio.to_thread.run_sync(client, portal)
    assert not outlived, "a cancelled watcher ran to its end"
