"""A reader waits behind a writer. When the writer gives up, nothing wakes the reader."""

import trio
from tricycle import RWLock


async def main():
    lock = RWLock()

    async def write():
        with trio.move_on_after(0.2):
            await lock.acquire_write()

    async def read():
        await trio.sleep(0.1)
        with trio.fail_after(1):
            await lock.acquire_read()

    async with lock.read_locked(), trio.open_nursery() as nursery:
        nursery.start_soon(write)
        nursery.start_soon(read)


if __name__ == "__main__":
    trio.run(main)
