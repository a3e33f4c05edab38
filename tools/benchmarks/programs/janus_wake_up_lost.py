"""Two tasks wait to put. The one that is woken is cancelled, and the other waits beside room."""

import asyncio

import janus


async def main():
    queue = janus.Queue(1).async_q
    await queue.put(0)
    first, second = (asyncio.create_task(queue.put(item)) for item in (1, 2))
    await asyncio.sleep(0.1)
    await queue.get()
    first.cancel()
    await asyncio.wait([second], timeout=1)
    assert second.done() or queue.full(), "a put waits, though the queue is empty"


if __name__ == "__main__":
    asyncio.run(main())
