"""Several callers wake one cold agent (R6)."""

from functools import partial

import hocket
from hocket_actors import Config, Design, events
from hocket_actors.stores.storage import Operation
from hocket_scenarios.combining import build_design
from hocket_scenarios.defining import require
from hocket_scenarios.faults import CRASH, Faults
from hocket_scenarios.flaws.residency import DOUBLE_LOAD
from hocket_scenarios.invariants import INVARIANTS, Invariant, on
from hocket_scenarios.world import World

OVERLAPPED = "two loads overlapped"
FOUND_LOADED = "a later caller found the agent loaded"
SHARED_TURN = "one turn read the mail of several callers"


class Arrivals(Invariant):
    """Says how each caller finds the agent. A count of waits would keep a proof's states apart."""

    name = "arrivals"

    expected = 0  # The callers that load, or wait for a load, and have no pin yet.

    @on(events.LoadBegan, events.CallerWaited)
    def arrived(self, event: events.AgentEvent) -> None:
        hocket.sometimes(OVERLAPPED, isinstance(event, events.CallerWaited))
        self.expected += 1

    @on(events.Pinned)
    def pinned(self, event: events.Pinned) -> None:
        hocket.sometimes(FOUND_LOADED, not self.expected)
        self.expected = max(0, self.expected - 1)


async def concurrent_resume(
    design: Design | None, *, callers: int = 2, capacity: int = 1, idle: int = 0, crashes: int = 0
) -> object:
    """`idle` other agents are loaded first, so that the load may have to evict one.

    With `crashes=1` the process may die at any write to a store, and is then started again.
    """
    require(1, callers=callers, capacity=capacity)
    require(0, idle=idle)
    require(0, 1, crashes=crashes)
    crash = Faults({it: (CRASH,) for it in Operation if it.writes}, horizon=None)
    world = World(design, Config(capacity=capacity), invariants=(*INVARIANTS, Arrivals))
    async with world.boot() as root:
        agent = await world.spawn_idle("a", cold=True)
        for number in range(idle):
            await world.spawn_idle(f"idle_{number + 1}")
        tasks = {f"caller {number}": f"task {number}" for number in range(1, callers + 1)}
        calls = {name: partial(root.follow_up, agent, task) for name, task in tasks.items()}
        async with world.explored(crash if crashes else None):
            outcomes = await world.race(calls, alike=tasks)
        turns = world.count(events.TurnStarted)
        hocket.sometimes(SHARED_TURN, turns < callers)
    if world.crashed:
        async with world.boot():
            return "crashed"
    return {**outcomes, "turns": turns}


SCENARIO = hocket.Scenario(
    "concurrent-resume",
    "Several callers wake one cold agent",
    concurrent_resume,
    flaws=[DOUBLE_LOAD],
    sometimes=[OVERLAPPED, FOUND_LOADED, SHARED_TURN],
    isolated=True,
    build=build_design,
)
