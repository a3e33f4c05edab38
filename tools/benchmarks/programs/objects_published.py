"""Published races, as operations on an object of the release that had each."""

import asyncio
from importlib import import_module

NONE = [()]


def socketio_rooms():
    def enter(manager, client):
        manager.basic_enter_room(client, "/chat", None, eio_sid=client)

    def clients(manager):
        return sorted(manager.rooms.get("/chat", {}).get(None, ()))

    manager = import_module("socketio.base_manager").BaseManager
    return manager, {enter: [("a",), ("b",)], clients: NONE}, {}


def tenacity_shared_stats():
    tenacity = import_module("tenacity")

    def retrying():
        @tenacity.retry(stop=tenacity.stop_after_attempt(3))
        def fetch(failures):
            if failures:
                raise failures.pop()
            return "fetched"

        return fetch

    def fetch_at_second_try(fetch):
        return fetch([ConnectionError()])

    return retrying, {fetch_at_second_try: NONE}, {}


def urllib3_pool_evicted():
    urllib3 = import_module("urllib3")

    def borrow(manager, port):
        """A connection is only made, and never connected."""
        pool = manager.connection_from_host("127.0.0.1", port)
        pool._put_conn(pool._get_conn())

    return lambda: urllib3.PoolManager(num_pools=1), {borrow: [(1,), (2,)]}, {}


def aiorwlock_two_writers():
    lock = import_module("aiorwlock").RWLock

    async def add(shared):
        async with shared["lock"].writer_lock:
            seen = shared["count"]
            await asyncio.sleep(0)
            shared["count"] = seen + 1
            return seen

    return lambda: {"lock": lock(), "count": 0}, {add: NONE}, {"loop": "asyncio"}


def anyio_stream():
    anyio = import_module("anyio")

    async def send(ends, item):
        await anyio.sleep(0.01)
        ends[0].send_nowait(item)

    async def receive(ends):
        with anyio.move_on_after(0.01):
            return await ends[1].receive()

    operations = {send: [(1,), (2,)], receive: NONE}
    return lambda: anyio.create_memory_object_stream(1), operations, {"slack": 0}


CASES = {
    "socketio_rooms": ("python-socketio==5.16.3", socketio_rooms),
    "tenacity_shared_stats": ("tenacity==9.2.1", tenacity_shared_stats),
    "urllib3_pool_evicted": ("urllib3==1.26.15", urllib3_pool_evicted),
    "aiorwlock_two_writers": ("aiorwlock==1.1.0", aiorwlock_two_writers),
    "anyio_stream": ("anyio==4.3.0", anyio_stream),
}
