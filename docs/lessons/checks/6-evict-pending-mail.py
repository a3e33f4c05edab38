from functools import partial

from gates import hold_one_gate, new_world

import hocket
from hocket_actors import events

ISOLATED = True


async def check_the_gates():
    """Callers wait for what is under way for their own agent, and for no other."""
    await hold_one_gate(["load", "eviction", "close"])


async def check_mail_against_eviction():
    """A task runs once, whether it comes before, during or after an eviction."""
    world = new_world()
    async with world.boot() as root:
        agent = await world.spawn_idle("idler")
        calls = {"evict": partial(root.unload, agent), "send": partial(root.follow_up, agent, "go")}
        async with world.explored():
            outcomes = await world.race(calls)
        assert set(outcomes.values()) == {"ok"}, f"the callers got {outcomes}"
        assert world.count(events.TurnStarted) == 1, "the task did not run once"
        hocket.sometimes("the agent is evicted", world.count(events.ResidentRemoved))
        hocket.sometimes("the agent is spared", world.count(events.VictimSpared))
