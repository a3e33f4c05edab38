import asyncio

from fetching import Backend, pass_a_slow_key, share_fetches

import hocket

FAULTS = "lag"


async def check_sharing():
    """Callers still share one fetch for each key."""
    await share_fetches(hocket.choose(["x", "xx", "xy"]))


async def check_a_slow_key():
    """A slow key holds up no other."""
    await pass_a_slow_key()


async def check_cancelling():
    """A caller that is cancelled leaves at once, and the others get their value."""
    backend = Backend()
    callers = [asyncio.create_task(backend.get("slow")) for _ in range(2)]
    await asyncio.sleep(hocket.choose([0, 1]))
    leaver = callers.pop(hocket.choose([0, 1]))
    leaver.cancel()
    await asyncio.wait([leaver])
    assert leaver.cancelled(), "the cancellation was swallowed"
    backend.hurry.set()
    callers.append(asyncio.create_task(backend.get("slow")))
    await asyncio.wait(callers)
    assert not any(caller.cancelled() for caller in callers), "another caller was cancelled too"
    await asyncio.gather(*callers)
