"""A program that leans on every order that Trio takes from memory addresses."""

import random
import warnings
from contextlib import suppress

import trio

import hocket


async def crowd():
    log = []
    bell = trio.Event()
    send, receive = trio.open_memory_channel(0)

    async def ticket(name):
        try:
            yield
        finally:
            log.append(f"{name} left")

    async def guest(name, inbox):
        await bell.wait()
        with hocket.cancellable(), trio.move_on_after(random.choice([1, 2])):
            await anext(ticket(name))
            with suppress(trio.EndOfChannel):
                log.append((name, await inbox.receive()))
        log.append(await trio.to_thread.run_sync(str.upper, name))
        try:
            await trio.sleep_forever()
        finally:
            trio.lowlevel.current_trio_token().run_sync_soon(log.append, name)

    with warnings.catch_warnings(action="ignore", category=ResourceWarning):
        async with trio.open_nursery() as nursery:
            for name in "abcd":
                nursery.start_soon(guest, name, receive.clone())
            await trio.lowlevel.checkpoint()
            bell.set()
            await trio.sleep(1)
            with suppress(trio.WouldBlock):
                send.send_nowait(hocket.choose(["tea", "cake"]))
            send.close()
            await trio.sleep(1)
            nursery.cancel_scope.cancel()
    assert ("a", "cake") not in log
    return log
