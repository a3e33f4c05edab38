"""However a user writes an invariant, it is either called or refused."""

import pytest
import trio

import hocket
from hocket import Refused
from hocket_actors import Config, events
from hocket_scenarios import Invariant, Rested, World, on
from hocket_scenarios.world import answer


def prove_with(invariant, behaviour=answer):
    async def program():
        world = World(None, Config(), behaviour, [invariant])
        async with world.boot() as root, world.explored():
            await root.spawn("a", "go")

    return hocket.prove(program, isolated=True, seed=1, shrink=False, out=None)


class Named(Invariant):
    name = "mine"


class InnerMark(Named):
    @on(events.VictimClaimed)
    @on(events.TurnEnded)
    def seen(self, event):
        self.fail("called")


class OuterMark(Named):
    @on(events.TurnEnded)
    @on(events.VictimClaimed)
    def seen(self, event):
        self.fail("called")


class BaseEvent(Named):
    @on(events.AgentEvent)
    def seen(self, event):
        self.fail("called")


class Quiet(Named):
    @on(events.TurnEnded)
    def seen(self, event):
        pass


class Override(Quiet):
    def seen(self, event):
        self.fail("called")


class Static(Named):
    @staticmethod
    @on(events.TurnEnded)
    def seen(event):
        hocket.always("mine", False, "called")


@pytest.mark.parametrize("invariant", [InnerMark, OuterMark, BaseEvent, Override, Static])
def test_it_is_called(invariant):
    assert prove_with(invariant).failure.message == "mine: called"


def test_one_that_holds_is_proved():
    result = prove_with(Quiet)
    assert result.verdict == "proved", result.report()


class AsyncMonitor(Quiet):
    async def seen(self, event):
        self.fail("called")


class AsyncAtRest(Named):
    async def at_rest(self, snapshot):
        self.fail("called")


class YieldsAtRest(Named):
    def at_rest(self, snapshot):
        yield self.fail("called")


class Nameless(Invariant):
    def at_rest(self, snapshot):
        self.fail("called")


@pytest.mark.parametrize(
    ("invariant", "cause"),
    [
        (AsyncMonitor, "AsyncMonitor.seen runs within one step"),
        (AsyncAtRest, "AsyncAtRest.at_rest runs within one step"),
        (YieldsAtRest, "YieldsAtRest.at_rest runs within one step"),
        (Named, "checks nothing"),
        (Nameless, "needs a name"),
        (Quiet(Config()), "takes subclasses of Invariant"),
    ],
)
def test_it_is_refused(invariant, cause):
    result = prove_with(invariant)
    assert result.verdict == "refused"
    assert cause in result.message


@pytest.mark.parametrize("kinds", [(), ("TurnEnded",), ((events.TurnEnded,),), (Quiet.seen,)])
def test_a_mark_needs_event_classes(kinds):
    with pytest.raises(Refused, match="takes event classes"):
        on(*kinds)


async def test_a_count_includes_subclasses_and_refuses_what_is_not_kept():
    world = World(None, Config())
    async with world.boot():
        await world.spawn_idle("a")
    assert world.count(events.AgentEvent) > world.count(events.TurnEnded) == 1
    with pytest.raises(Refused, match="cannot be counted"):
        world.count(Rested)


class Mistyped(Named):
    @on(events.ReplyRecorded)
    def seen(self, event):
        self.fail(event.agnet)


def test_an_error_in_it_is_not_taken_for_the_turns():
    async def reply(turn):
        await turn.record(turn.step, "a reply")

    assert "seen raised AttributeError" in prove_with(Mistyped, reply).failure.message


def test_it_sees_a_turn_that_sleeps():
    async def slow(turn):
        await trio.sleep(60)

    assert prove_with(Override, slow).failure.message == "mine: called"
