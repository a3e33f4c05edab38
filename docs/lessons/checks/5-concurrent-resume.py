from functools import partial

from gates import hold_one_gate, new_world

import hocket
from hocket_actors import events

ISOLATED = True


async def check_the_gates():
    """Callers wait for what is under way for their own agent, and for no other."""
    await hold_one_gate(["load", "eviction", "close"])


async def check_two_callers():
    """Two callers of a cold agent both get it, from one load."""
    world = new_world()
    async with world.boot() as root:
        load = partial(root.load, await world.spawn_idle("sleeper", cold=True))
        async with world.explored():
            outcomes = await world.race({"one": load, "another": load})
        assert set(outcomes.values()) == {"ok"}, f"the callers got {outcomes}"
        assert world.count(events.SessionStarted) == 1, "the agent was not loaded once"
        hocket.sometimes("a caller waits for the other's load", world.count(events.CallerWaited))
