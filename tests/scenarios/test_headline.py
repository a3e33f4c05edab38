"""The two headline races, and the harness's faults, under the explorer."""

from functools import partial

import pytest

import hocket
from hocket_actors import Config, events
from hocket_actors.stores.memory import Fault
from hocket_actors.stores.storage import Operation
from hocket_scenarios import CRASH, Faults, World
from hocket_scenarios.board import Board
from hocket_scenarios.faults import FaultInjected
from hocket_scenarios.scenarios import concurrent_resume, evict_pending_mail

RESUME, EVICT = concurrent_resume.SCENARIO, evict_pending_mail.SCENARIO


@pytest.mark.parametrize("scenario", [RESUME, EVICT], ids=lambda scenario: scenario.name)
def test_it_passes_and_the_race_arises(scenario):
    result = hocket.explore(scenario, runs=100, seed=1)
    assert result.verdict == "passed", result.report()
    assert all(result.sometimes[name] for name in scenario.sometimes)


@pytest.mark.parametrize(
    "scenario, flaw, capacity, invariants",
    [
        (RESUME, "double-load", 1, {"no-false-refusal"}),
        (RESUME, "double-load", 2, {"one-session"}),
        (EVICT, "unpinned-eviction", 1, {"no-aborted-turn", "no-stranded-mail"}),
    ],
)
def test_its_flaw_is_caught(scenario, flaw, capacity, invariants):
    result = hocket.explore(scenario, seed=1, flaw=flaw, parameters={"capacity": capacity})
    assert result.verdict == "failed"
    assert result.failure.name in invariants


def test_mail_survives_every_kind_of_fault():
    mishaps = [*Fault, CRASH]
    faults = Faults({each: mishaps for each in Operation if each.writes}, budget=2, horizon=6)

    async def program():
        world = World(None, Config(capacity=1))
        async with world.boot() as root:
            await world.spawn_idle("a", cold=True)
            await world.spawn_idle("b")
            async with world.explored(faults):
                await world.race({name: partial(root.follow_up, name, "go") for name in "ab"})
        for mishap in mishaps:
            hocket.sometimes(repr(mishap), world.count(FaultInjected, fault=mishap))
        hocket.sometimes("read", world.count(events.MailRead))
        async with world.boot() as root:
            for agent in root.resumed.waiting:
                await root.load(agent)
                await world.rest()
                assert await root.unread(agent) == ()

    result = hocket.explore(program, runs=150, seed=1)
    assert result.verdict == "passed", result.report()
    assert all(result.sometimes.values())


async def test_the_board_shows_the_state():
    world = World(None, Config(capacity=1))
    async with world.boot():
        await world.spawn_idle("a")
        await world.spawn_idle("b")
    assert Board(world.events, world.config).state() == {
        "Slots": "1 of 1",
        "LRU": ["/root/b"],
        "Pending slots": [],
        "Sessions": ["/root (pending_init)", "/root/b (completed)"],
        "Unread mail": {"/root": "result('done'), result('done')"},
        "Agents": {"/root": "loaded", "/root/a": "cold", "/root/b": "loaded"},
    }
