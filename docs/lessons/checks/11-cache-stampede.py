from fetching import pass_a_slow_key, share_fetches

import hocket

FAULTS = "lag,timers"  # So that no sleep can keep two tasks apart.


async def check_one_fetch_each():
    """Every caller gets its key's value, and each key is fetched once."""
    await share_fetches(hocket.choose(["x", "xx", "xy", "yyy"]))


async def check_a_slow_key():
    """A slow key holds up no other."""
    await pass_a_slow_key()
