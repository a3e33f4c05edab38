"""The programs of races.py, speed.py and network.py, on asyncio. Hocket and its peers run these."""

import asyncio

from .sctbench import Asyncio

together = Asyncio.together


async def pause(steps):
    for _ in range(steps):
        await asyncio.sleep(0)


async def lost_update():
    inbox = asyncio.Queue()
    final = []

    async def call(*request):
        reply = asyncio.Queue(1)
        await inbox.put((request, reply))
        return await reply.get()

    async def counter():
        value = 0
        for _ in range(4):
            request, reply = await inbox.get()
            if request[0] == "set":
                value = request[1]
            await reply.put(value)
        final.append(value)

    async def alice():
        await call("set", await call("get") + 1)

    async def bob():
        await pause(6)
        await call("set", await call("get") + 1)

    await together(counter, alice, bob)
    assert final == [2], final


async def starved():
    done = False

    async def slow():
        nonlocal done
        await pause(30)
        done = True

    async def quick():
        await asyncio.sleep(0)
        assert not done

    await together(slow, quick)


async def reorder():
    a = b = 0

    async def setter():
        nonlocal a, b
        a = 1
        await asyncio.sleep(0)
        b = -1

    async def checker():
        await pause(3)
        assert (a, b) in ((0, 0), (1, -1)), (a, b)

    await together(*[setter] * 9, checker)


async def lock_order():
    # With asyncio's own lock neither task would yield between the two, and there would be no bug.
    left, right = Asyncio.Lock(), Asyncio.Lock()

    async def forwards():
        async with left, right:
            pass

    async def backwards():
        await pause(4)
        async with right, left:
            pass

    await together(forwards, backwards)


async def actors():
    async def server(inbox):
        count = 0
        while (reply := await inbox.get()) is not None:
            count += 1
            await reply.put(count)

    async def client(index):
        for call in range(10):
            reply = asyncio.Queue(1)
            await inboxes[(index + call) % len(inboxes)].put(reply)
            await reply.get()
            await asyncio.sleep(0)

    inboxes = [asyncio.Queue() for _ in range(4)]
    servers = [asyncio.create_task(server(inbox)) for inbox in inboxes]
    await asyncio.gather(*(client(index) for index in range(3)))
    for inbox in inboxes:
        inbox.put_nowait(None)
    await asyncio.gather(*servers)


async def tiny():
    await asyncio.gather(asyncio.sleep(0), asyncio.sleep(0))


async def echo():
    """simloop serves a named host, and no loopback address."""
    net = getattr(asyncio.get_running_loop(), "net", None)

    async def serve(reader, writer):
        while line := await reader.readline():
            writer.write(line)
            await writer.drain()
        writer.close()

    async def client():
        reader, writer = await asyncio.open_connection("server" if net else "127.0.0.1", 8080)
        for call in range(5):
            writer.write(b"%d\n" % call)
            await writer.drain()
            assert await reader.readline() == b"%d\n" % call
        writer.close()
        await writer.wait_closed()

    starting = asyncio.start_server(serve, None if net else "127.0.0.1", 8080)
    server = await (net.host("server").create_task(starting) if net else starting)
    await asyncio.gather(*(client() for _ in range(3)))
    server.close()
    await asyncio.sleep(1)  # The handlers see their clients leave.
