"""What each call asks of the stores, where a wrong design is only slower."""

from collections.abc import Awaitable
from functools import partial
from unittest.mock import patch

import trio

import hocket
from hocket_actors import Config, Design, Version, events
from hocket_actors.stores.storage import Operation
from hocket_scenarios.defining import require, scenario
from hocket_scenarios.flaws import registry, storage
from hocket_scenarios.invariants.base import timers_fire_early
from hocket_scenarios.world import Call, World

BURST = 20


def _at_most(world: World, subject: str, count: int, most: int) -> None:
    world.expect(f"the count of {subject}", count, min(count, most))


async def _let_others_run(rounds: int) -> None:
    for _ in range(rounds):
        await trio.lowlevel.checkpoint()


@scenario(
    "store-traffic",
    "No call makes more store operations than it needs, and a burst of sends shares its commits",
    flaws=[registry.SIBLINGS_ALWAYS_LISTED, storage.COMMIT_PER_POST],
    isolated=True,
)
async def store_traffic(design: Design | None, *, siblings: int = 2) -> object:
    require(1, siblings=siblings)
    version = hocket.choose((Version.V2, Version.V1), "version")
    config = Config(version=version, capacity=siblings + 2, max_registered=siblings + 2)
    world = World(design, config)
    if timers_fire_early():  # A caller that gives up leaves its work to be counted with the next.
        return None

    async def costs(most: int, name: str, call: Awaitable[object]) -> None:
        with world.traffic() as traffic:
            await call
            await world.rest()
        _at_most(world, f"store operations of {name}", traffic.total(), most)

    async def send_after(rounds: int) -> None:
        await _let_others_run(rounds)
        await root.send(root.agent, "note")

    async def watch_the_burst() -> None:
        """A task that spins would keep the clock, and so every timeout, from ever ending this."""
        await _let_others_run(5 * BURST)
        world.expect("the sends that were answered", world.count(events.MailAcknowledged), sent)

    async with world.boot() as root:
        for number in range(siblings):
            await world.spawn_idle(f"idle_{number + 1}")
        # In the set-up's order each comes a step after the last. Only the first is alone.
        senders: dict[str, Call] = {f"sender {n}": partial(send_after, n) for n in range(BURST)}
        sent = world.count(events.MailAcknowledged) + BURST
        with world.traffic() as burst:
            await world.race({**senders, "watcher": watch_the_burst})
        _at_most(world, f"commits for {BURST} sends", burst[Operation.MAIL_PUT], 2)
        await world.shut_down()
    files = world.disk.rollouts
    with world.traffic() as restart, patch.object(files, "read", wraps=files.read) as read:
        async with world.boot() as root:
            each = 3 if version is Version.V2 else 5
            _at_most(world, "store operations of a restart", restart.total(), 7 + each * siblings)
            _at_most(
                world, "histories read", read.call_count, 2 + (version is Version.V1) * siblings
            )
            async with world.explored():
                await costs(7, "a spawn and its turn", root.spawn("a", "task"))
                agent = (await root.list_agents("a"))[0].agent
                await costs(2, "a wait that takes a result", root.wait(agent))
                await costs(0, "a wait with none to take", root.wait(agent))
                await costs(0, "a listing", root.list_agents(cold=True))
                await costs(1, "a send", root.send(agent, "note"))
                await costs(5, "a follow-up and its turn", root.follow_up(agent, "task"))
                if version is Version.V2:
                    await costs(2, "an eviction", root.unload(agent))
                    await costs(1, "a load", root.load(agent))
                await costs(3, "a close", root.close(agent))
                await costs(11, "a resume", root.resume(agent))
                await costs(7, "a spawn after it", root.spawn("b", "task"))
    hocket.sometimes("an agent was evicted", world.count(events.VictimClaimed))
    return version.value
