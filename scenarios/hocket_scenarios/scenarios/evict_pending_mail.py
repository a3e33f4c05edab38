"""Mail arrives while its recipient is being evicted (R3)."""

from functools import partial

import hocket
from hocket_actors import Config, Design, events
from hocket_scenarios.combining import build_design
from hocket_scenarios.defining import require
from hocket_scenarios.flaws.residency import UNPINNED_EVICTION
from hocket_scenarios.invariants import INVARIANTS, Invariant, on
from hocket_scenarios.invariants.mail import NoLostMail
from hocket_scenarios.world import Call, World

DURING_EVICTION = "mail arrived during an eviction"
HELD_OFF = "the mail kept its recipient in memory"
EVICTED = "the recipient was evicted"


class Arrivals(Invariant):
    """Says so as it happens. A count of waits would keep a proof's states apart."""

    name = "arrivals"

    @on(events.CallerWaited)
    def waited(self, event: events.CallerWaited) -> None:
        hocket.sometimes(DURING_EVICTION, event.behind == "eviction")


async def evict_pending_mail(
    design: Design | None, *, senders: int = 1, capacity: int = 1
) -> object:
    """Every slot is taken and `a` is the oldest resident, when a rival wakes the cold `b`."""
    require(1, senders=senders, capacity=capacity)
    # Codex breaks several rules here, and whichever broke first would hide whether mail is lost.
    rules = (NoLostMail,) if design and design.release else INVARIANTS
    world = World(design, Config(capacity=capacity), invariants=(*rules, Arrivals))
    async with world.boot() as root:
        cold = await world.spawn_idle("b", cold=True)
        victim = await world.spawn_idle("a")
        for number in range(1, capacity):
            await world.spawn_idle(f"idle_{number}")
        calls: dict[str, Call] = {"rival": partial(root.follow_up, cold, "wake up")}
        tasks = {f"sender {number}": f"task {number}" for number in range(1, senders + 1)}
        calls |= {name: partial(root.follow_up, victim, task) for name, task in tasks.items()}
        async with world.explored():
            outcomes = await world.race(calls, alike=tasks)
        evicted = world.count(events.ResidentRemoved, agent=victim) > 0
        hocket.sometimes(HELD_OFF, not evicted)
        hocket.sometimes(EVICTED, evicted)
    return {**outcomes, "evicted": evicted}


SCENARIO = hocket.Scenario(
    "evict-pending-mail",
    "Mail arrives while its recipient is being evicted",
    evict_pending_mail,
    flaws=[UNPINNED_EVICTION],
    sometimes=[DURING_EVICTION, HELD_OFF, EVICTED],
    isolated=True,
    build=build_design,
)
