"""What the harness shares is declared, and a resume holds up against what races it."""

from functools import partial

import pytest
import trio

import hocket
from hocket import Refused
from hocket_actors import Config, Handle, Mail, MailKind, events
from hocket_actors.mailbox import Post
from hocket_actors.stores.graph_store import AgentGraphStore
from hocket_scenarios import Crashed, Fault, Faults, Operation, World, flaw
from hocket_scenarios.flaws.residency import DOUBLE_LOAD
from hocket_scenarios.invariants.agreement import SoundRollouts
from hocket_scenarios.invariants.durability import Durable
from hocket_scenarios.scenarios import concurrent_resume


def outcomes_of_a_proof(racer):
    """An event from an unrelated task, against `racer`. Only the World links the two."""

    async def program():
        world, seen = World(None, Config(), invariants=()), []

        async def publish():
            world.publish(events.EdgeChanged("t1-1", "open"))

        async def race():
            seen.append(racer(world))

        async with trio.open_nursery() as outside, world.boot(), world.explored():
            outside.start_soon(publish)
            outside.start_soon(race)
        return seen, world.count(events.EdgeChanged), world.count(Crashed)

    result = hocket.prove(program, isolated=True, seed=1, out=None)
    assert result.verdict == "proved", result.report()
    return set(result.outcomes)


def test_a_count_races_the_events():
    outcomes = outcomes_of_a_proof(lambda world: world.count(events.EdgeChanged))
    assert outcomes == {"([0], 1, 0)", "([1], 1, 0)"}


def test_a_crash_races_the_events():
    assert outcomes_of_a_proof(World.crash) == {"([None], 0, 1)", "([None], 1, 1)"}


def test_two_loads_of_one_agent_repeat_its_ordinals(monkeypatch):
    """The reported symptom, which `one-session` otherwise gets ahead of."""
    monkeypatch.setattr(concurrent_resume, "INVARIANTS", [SoundRollouts])
    program = partial(concurrent_resume.concurrent_resume, DOUBLE_LOAD.change, capacity=2)
    result = hocket.explore(program, seed=1, shrink=False, out=None)
    assert "are numbered" in result.failure.message


async def test_nothing_below_an_edge_closed_since_the_listing_comes_back(autojump_clock):
    class ListsClosedEdgesToo(AgentGraphStore):
        async def descendants(self, top, status=None):
            return await super().descendants(top)

    world = World(flaw("stale listing", "", graph=ListsClosedEdgesToo).change, Config())
    async with world.boot() as root:
        parent = await world.spawn_idle("a")
        await Handle(root.tree, parent).spawn("child", "work")
        await root.close(parent)
    async with world.boot() as root:
        assert root.resumed.agents == (root.agent,)


async def test_a_recovered_turn_finds_its_children(autojump_clock):
    async def ask_the_child(turn):
        return repr(await turn.status("a")) if turn.text == "ask" else "done"

    world = World(None, Config(), ask_the_child)
    async with world.boot() as root:
        await world.spawn_idle("a")
    world.disk.mail.put(Mail("left over", "user", root.agent.thread, MailKind.TASK, "ask"))
    async with world.boot() as root:
        await world.rest()
        assert (await root.status(root.agent)).text == "completed('done')"


async def test_rest_outlasts_sleeps_but_not_the_callers_timeout(autojump_clock):
    async def slow(turn):
        await trio.sleep(100)

    world = World(None, Config(), slow)
    async with world.boot() as root:
        await world.spawn_idle("a", cold=True)
        await root.spawn("b", "go")
        with trio.fail_after(5):
            await world.rest()
    assert world.count(events.TurnEnded) == 2


def test_a_turn_that_never_rests_is_refused():
    async def poll(turn):
        while True:
            await trio.sleep(1)

    async def program():
        async with World(None, Config(), poll).boot() as root:
            await root.spawn("a", "go")

    assert "not at rest after 1,000 timers" in hocket.explore(program, out=None).message


async def test_a_long_wait_is_no_unbounded_one(autojump_clock):
    world = World(None, Config())
    async with world.boot() as root:
        await root.spawn("a", "block")
        assert await world.call("caller", partial(root.wait, "a", timeout=600)) == "ok"


@pytest.mark.parametrize(
    "at",
    [{"graph put": [Fault.FAIL]}, {Operation.GRAPH_PUT: Fault.FAIL}, {Operation.GRAPH_PUT: ["x"]}],
)
def test_faults_that_would_never_strike_are_refused(at):
    with pytest.raises(Refused, match="Faults takes"):
        Faults(at)


def test_a_proof_tries_an_acknowledgement_before_its_commit():
    """In the plain order the commit comes first, and only the disk links the two."""

    async def program():
        world = World(None, Config(), invariants=[Durable])
        async with world.boot() as root, world.explored(), trio.open_nursery() as nursery:
            mail = Mail("m", "user", root.agent.thread, MailKind.MESSAGE, "note")
            nursery.start_soon(root.tree.mailbox.ask, Post(mail))
            for _ in range(20):
                await trio.lowlevel.checkpoint()
            world.publish(events.MailAcknowledged(mail))

    result = hocket.prove(program, isolated=True, seed=1, shrink=False, out=None)
    assert (result.verdict, result.failure.name) == ("failed", "durable")


def test_a_world_that_has_not_booted_is_refused():
    async def program():
        await World(None, Config()).spawn_idle("a")

    assert "has not been started" in hocket.explore(program, out=None).message


def test_the_order_in_which_a_crashed_runtime_unwinds_is_not_explored():
    result = hocket.prove("crash-recovery", runs=1_000, seed=1, out=None)
    assert result.verdict == "proved", result.report()


def test_a_part_that_spans_boots_is_still_explored_after_a_crash():
    async def program():
        world, order = World(None, Config(), invariants=()), []

        async def arrive(name):
            order.append(name)

        async with world.explored():
            async with world.boot():
                world.crash()
            async with trio.open_nursery() as nursery:
                nursery.start_soon(arrive, "a")
                nursery.start_soon(arrive, "b")
        return "".join(order)

    assert hocket.explore(program, runs=50, seed=1, out=None).outcomes.keys() == {"'ab'", "'ba'"}
