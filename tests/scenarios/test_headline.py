"""The two headline races fail in the way that the docs tell, and the viewer has their state."""

import pytest

import hocket
from hocket_actors import Config
from hocket_scenarios import World
from hocket_scenarios.board import Board
from hocket_scenarios.scenarios import concurrent_resume, evict_pending_mail

RESUME, EVICT = concurrent_resume.SCENARIO, evict_pending_mail.SCENARIO


@pytest.mark.parametrize(
    "scenario, flaw, capacity, invariants",
    [
        (RESUME, "double-load", 1, {"no-false-refusal"}),
        (RESUME, "double-load", 2, {"one-session"}),
        (EVICT, "unpinned-eviction", 1, {"no-aborted-turn", "no-stranded-mail"}),
    ],
)
def test_its_flaw_is_caught(scenario, flaw, capacity, invariants):
    result = hocket.explore(
        scenario, seed=1, flaw=flaw, parameters={"capacity": capacity}, shrink=False, out=None
    )
    assert result.verdict == "failed"
    assert result.failure.name in invariants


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
        "Being stored": {},
        "Unread mail": {"/root": "result('done'), result('done')"},
        "Agents": {"/root": "loaded", "/root/a": "cold", "/root/b": "loaded"},
    }
