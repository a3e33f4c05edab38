"""Programs whose outcome depends on the order of their threads."""

import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

import trio


async def pipeline():
    """A producer, two consumers and a task that may give up on them."""
    items, log = queue.Queue(1), []
    send, receive = trio.open_memory_channel(0)

    def consume(name):
        item = items.get(timeout=2)
        trio.from_thread.run(send.send, (name, item), trio_token=token)

    def produce():
        for item in "xy":
            time.sleep(1)
            items.put(item)

    token = trio.lowlevel.current_trio_token()
    threading.Thread(target=produce).start()
    async with trio.open_nursery() as nursery:
        for name in "ab":
            nursery.start_soon(trio.to_thread.run_sync, consume, name)
        for _ in "ab":
            log.append(await receive.receive())
    return log


async def transfers():
    """Two locks in both orders, and an update between two plain lines."""
    locks, total = [threading.Lock(), threading.RLock()], [0]

    def transfer(first, second):
        with first, second:
            pass
        seen = total[0]
        total[0] = seen + 1
        return seen

    with ThreadPoolExecutor(2) as pool:
        futures = [pool.submit(transfer, *locks), pool.submit(transfer, *locks[::-1])]
        order = [futures.index(future) for future in as_completed(futures)]
    assert total == [2]
    return order
