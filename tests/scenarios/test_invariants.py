"""Each invariant holds on one fixed workload, and fails on a design that breaks it."""

import attrs
import pytest
import trio

import hocket
from hocket_actors import DESIGN, Config, events
from hocket_actors.mailbox import Mailbox
from hocket_actors.residency import Residency, Vacate
from hocket_actors.session import Session
from hocket_actors.status import NOT_FOUND
from hocket_actors.stores.thread_store import RolloutWriter
from hocket_actors.thread_manager import ThreadManager
from hocket_actors.worker import Worker
from hocket_scenarios import INVARIANTS, World


async def obey(turn):
    if turn.text == "block":
        await trio.sleep_forever()


async def workload(design, invariants):
    world = World(design, Config(capacity=1), obey, invariants)
    async with world.boot() as root:
        for call in [
            lambda: root.spawn("a", "work"),
            lambda: root.follow_up("a", "work"),
            lambda: root.spawn("b", "work"),
            lambda: root.send("b", "one"),
            lambda: root.send("b", "two"),
            lambda: root.load("a"),
            lambda: root.follow_up("b", "work"),
            lambda: root.follow_up("b", "block"),
            lambda: root.load("a"),
        ]:
            await world.call("caller", call)
            await world.check()


class Roomy(Residency):
    def has_free_slot(self):
        return True


class Forgetful(Roomy):
    def find(self, agent):
        return None if agent.takes_slot else super().find(agent)


class Cramped(Residency):
    def has_free_slot(self):
        return False


class NeverUnpins(Residency):
    def on_unpin(self, message):
        pass


class Hoarder(ThreadManager):
    def on_remove(self, message):
        pass


class Backwards(Mailbox):
    def unread_of(self, thread):
        return super().unread_of(thread)[::-1]


class NeverDiscards(Mailbox):
    def on_discard(self, message):
        pass


class Deaf(Session):
    def on_wake(self, message):
        pass


class Silent(Worker):
    async def send_result(self, result):
        pass


class EndsTwice(Worker):
    async def end_turn(self, number, status):
        await super().end_turn(number, status)
        self.tree.publish(events.TurnEnded(self.agent, number, status))


class Miscounts(RolloutWriter):
    async def repair(self):
        self.next_ordinal -= 1


async def no_obstacle(tree, victim):
    return None


async def evict_at_once(tree, victim):
    await tree.design.shut_down(tree, victim, events.Cause.EVICTION)
    tree.residency.tell(Vacate(victim))


async def dawdle(tree, name, protocol, seconds):
    await trio.sleep(2 * seconds)
    return await protocol()


BROKEN = {
    "one-session": {"residency": Forgetful},
    "capacity": {"residency": Roomy},
    "no-false-refusal": {"residency": Cramped},
    "no-aborted-turn": {"evict": evict_at_once},
    "safe-eviction": {"find_obstacle": no_obstacle},
    "sound-rollouts": {"writer": Miscounts},
    "no-lost-mail": {"worker": Silent},
    "no-doubled-mail": {"mailbox": NeverDiscards},
    "mail-in-order": {"mailbox": Backwards},
    "no-stranded-mail": {"session": Deaf},
    "no-leak": {"residency": NeverUnpins},
    "turn-ends-once": {"worker": EndsTwice},
    "actors-agree": {"thread_manager": Hoarder},
    "status-kept": {"cold_status": lambda entry: NOT_FOUND},
    "bounded-wait": {"perform": dawdle},
}


async def test_the_default_design_holds_them_all(autojump_clock):
    await workload(None, INVARIANTS)


@pytest.mark.parametrize("invariant", INVARIANTS, ids=lambda invariant: invariant.name)
async def test_a_broken_design_trips_it(invariant, autojump_clock):
    with pytest.raises((hocket.Violation, ExceptionGroup)) as caught:
        await workload(attrs.evolve(DESIGN, **BROKEN[invariant.name]), [invariant])
    first = caught.value.exceptions[0] if caught.type is ExceptionGroup else caught.value
    assert isinstance(first, hocket.Violation)
    assert str(first).startswith(invariant.name)
