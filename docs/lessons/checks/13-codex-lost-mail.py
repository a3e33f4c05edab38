from functools import partial

import attrs
import student

import hocket
from hocket_actors import DESIGNS, Config, events
from hocket_scenarios import World
from hocket_scenarios.invariants.mail import NoLostMail

ISOLATED = True


def new_world():
    guard = student.Guard()
    design = attrs.evolve(DESIGNS["codex-0.146"], evict=guard.evict, deliver=guard.deliver)
    return World(design, Config(capacity=1), invariants=[NoLostMail])


async def check_making_room():
    """Mail for a cold agent evicts an idle one, and then keeps its own agent in memory."""
    world = new_world()
    async with world.boot() as root:
        cold = await world.spawn_idle("cold", cold=True)
        idle = await world.spawn_idle("idle")
        async with world.explored():
            await root.send(cold, "wake up")
        assert world.count(events.ResidentRemoved, agent=idle) == 1, "nobody was evicted"
        assert await root.unload(cold), "an agent with unread mail was not spared"


async def check_mail_against_eviction():
    """Mail that was acknowledged is never lost, before, during or after an eviction."""
    world = new_world()
    async with world.boot() as root:
        agent = await world.spawn_idle("idler")
        calls = {"evict": partial(root.unload, agent), "send": partial(root.send, agent, "news")}
        async with world.explored():
            outcomes = await world.race(calls)
        hocket.sometimes("the mail is accepted", outcomes["send"] == "ok")
        hocket.sometimes("the agent is evicted", world.count(events.SessionStopped))
        hocket.sometimes("the agent is spared", world.count(events.VictimSpared))
