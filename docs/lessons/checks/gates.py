"""What the checks of the lessons on Residency share."""

import attrs
import student
import trio
from trio.testing import wait_all_tasks_blocked

import hocket
from hocket_actors import DESIGN, Config
from hocket_actors.residency import Acquire, Seize
from hocket_scenarios import World


def new_world():
    return World(attrs.evolve(DESIGN, residency=student.Gatekeeper), Config(capacity=2))


async def hold_one_gate(purposes):
    """With one of these under way for an agent, its callers wait and another agent's do not."""
    purpose, world, served = hocket.choose(purposes), new_world(), []

    async def load(agent):
        await root.load(agent)
        served.append(agent)

    with trio.CancelScope() as scope:
        async with world.boot() as root, trio.open_nursery() as callers:
            held = await world.spawn_idle("held", cold=purpose == "load")
            other = await world.spawn_idle("other", cold=hocket.choose([False, True]))
            request = Acquire(held) if purpose == "load" else Seize(held, purpose)
            await root.tree.residency.ask(request)
            for agent in held, other:
                callers.start_soon(load, agent)
            await wait_all_tasks_blocked()
            with hocket.explored():  # One order is enough for all the above.
                await wait_all_tasks_blocked()
            assert held not in served, f"a caller did not wait for the agent's {purpose}"
            assert other in served, f"a caller waits for another agent's {purpose}"
            scope.cancel()  # The gate is still held, so the world would never come to rest.
