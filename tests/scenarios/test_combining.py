"""Several flaws are applied together, or refused. None is dropped."""

import subprocess
import sys
from functools import partial

import attrs
import pytest

import hocket
from hocket import Refused
from hocket_actors import DESIGNS, Config, events
from hocket_actors.residency import Residency
from hocket_scenarios import World, flaw, scenario
from hocket_scenarios.combining import build_design
from hocket_scenarios.flaws import delivery, eviction, residency

explore = partial(hocket.explore, seed=1, shrink=False, out=None)


def combined(*flaws, **options):
    return build_design(*(one.change for one in flaws), **options)


def test_flaws_in_different_steps_both_apply():
    design = combined(residency.DOUBLE_LOAD, delivery.LOAD_THEN_SEND)
    assert (design.residency, design.deliver) == (
        residency.EveryCallerLoads,
        delivery.load_then_look_up,
    )


def test_flaws_in_one_method_both_apply_if_they_pass_the_call_on():
    actor = combined(residency.DOUBLE_LOAD, residency.UNPINNED_EVICTION).residency(Config(), print)
    agent = attrs.make_class("Agent", ["thread"])("t1-1")
    waits = {}
    for actor.gates["t1-1"] in "load", "eviction", "close":
        waits[actor.gates["t1-1"]] = actor.must_wait(agent)
    assert waits == {"load": False, "eviction": False, "close": True}


@pytest.mark.parametrize(
    "flaws, runtime, named",
    [
        ((eviction.MAILBOX_UNCHECKED, eviction.INTERRUPTED_STAYS), "hocket", "`find_obstacle`"),
        ((residency.VICTIM_UNCOUNTED, residency.LRU_GHOST), "hocket", "`residency.has_free_slot`"),
        ((residency.DOUBLE_LOAD,), "codex-0.146", "not use Hocket's `residency`"),
        ((flaw("idle", "", try_victim=print),), "codex-0.177", "not use Hocket's `try_victim`"),
    ],
)
def test_flaws_that_would_hide_each_other_are_refused(flaws, runtime, named):
    with pytest.raises(Refused, match=named):
        combined(*flaws, runtime=runtime)


def test_a_flaw_may_extend_a_part_of_codex():
    class Mine(DESIGNS["codex-0.177"].residency):
        pass

    design = combined(flaw("mine", "", residency=Mine), runtime="codex-0.177")
    assert (design.residency, design.release) == (Mine, "0.177.4")


def test_the_command_applies_each_flaw_and_replays_them(tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "hocket", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    both = "failed  rival-loads --flaw victim-uncounted+slot-not-held"
    flaws = "--flaw", "victim-uncounted", "--flaw", "slot-not-held"
    assert run("run", *flaws, "--seed", "1", "--no-shrink").startswith(both)
    assert run("replay", *tmp_path.glob(".hocket/*.json")).startswith(both)


async def takes_a_change(change):
    return change


def test_a_scenario_that_cannot_combine_refuses():
    flaws = [hocket.Flaw(name, "", name) for name in ("a", "b", "a+b+c")]
    plain = hocket.Scenario("plain", "", takes_a_change, flaws)
    assert "one flaw at a time" in explore(plain, flaw=["a", "b"]).message
    assert explore(plain, flaw="a+b+c").outcomes.keys() == {"'a+b+c'"}
    able = attrs.evolve(plain, build=lambda *changes, glue="": glue.join(changes))
    result = explore(able, flaw=["a", "b"], parameters={"glue": "&"})
    assert (result.flaw, *result.outcomes) == ("a+b", "'a&b'")


NEWEST_FIRST = flaw("newest-first", "The newest resident goes", victim_order=reversed)


@scenario("one-eviction", "A spawn evicts one of two", flaws=[NEWEST_FIRST])
async def one_eviction(design):
    world = World(design, Config(capacity=2))
    async with world.boot() as root:
        older, _ = await world.spawn_idle("a"), await world.spawn_idle("b")
        async with world.explored():
            await root.spawn("c", "task")
    names = older, older.thread, "/root/a", "/root/b"
    return [world.count(events.VictimClaimed, agent=name) for name in names]


@pytest.mark.parametrize("runtime", DESIGNS)
@pytest.mark.parametrize("name, counts", [(None, [1, 1, 1, 0]), ("newest-first", [0, 0, 0, 1])])
def test_an_eviction_policy_can_be_a_flaw(runtime, name, counts):
    result = explore(one_eviction, flaw=name, parameters={"runtime": runtime}, runs=5)
    assert list(result.outcomes) == [repr(counts)]
    assert not any(line.startswith("sets") for line in result.assumes)


def test_a_flaw_in_no_known_step_is_refused():
    with pytest.raises(Refused, match=r"has no 'residence'\. It has .*residency"):
        flaw("typo", "", residence=Residency)
