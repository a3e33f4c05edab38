"""A Hypothesis state machine, as it was written for one caller."""

import asyncio
import threading
from contextlib import nullcontext

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    consumes,
    initialize,
    invariant,
    precondition,
    rule,
)

import hocket


class Shelf:
    def __init__(self, room, lock):
        self.room, self.lock, self.items = room, lock, {}

    def put(self, item, *, label):
        with self.lock:
            if len(self.items) >= self.room:
                return None
            ticket = object()
            self.items[ticket] = item, label
            return ticket

    def take(self, ticket):
        with self.lock:
            return self.items.pop(ticket, (None,))[0]

    def __len__(self):
        return len(self.items)


class ShelfMachine(RuleBasedStateMachine):
    lock = staticmethod(threading.Lock)
    tickets = Bundle("tickets")

    @initialize(room=st.integers(1, 2))
    def start(self, room):
        self.shelf, self.model = Shelf(room, self.lock()), {}

    @rule(target=tickets, data=st.data())
    def put(self, data):
        item = data.draw(st.integers(0, 3))
        ticket = self.shelf.put(item, label="x")
        assert (ticket is None) == (len(self.model) == self.shelf.room)
        self.model.update({ticket: item} if ticket else {})
        return ticket

    @precondition(lambda self: self.model)
    @rule(ticket=consumes(tickets))
    def take(self, ticket):
        assert self.shelf.take(ticket) == self.model.pop(ticket, None)

    @invariant()
    def agrees(self):
        assert len(self.shelf) == len(self.model)


class OpenShelfMachine(ShelfMachine):
    lock = nullcontext


class Meter:
    value = 0

    async def tick(self):
        seen = self.value
        await asyncio.sleep(0)
        self.value = seen + 1


class MeterMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.meter, self.ticks = Meter(), 0

    @rule()
    def tick(self):
        asyncio.run(self.meter.tick())
        self.ticks += 1
        assert self.meter.value == self.ticks


class TwoMeters(MeterMachine):
    @rule()
    def tick_another(self):
        self.other = Meter()
        asyncio.run(self.other.tick())


class Broken(MeterMachine):
    @rule()
    def forget(self):
        self.ticks = -1


def test_a_model_beside_a_safe_object_is_no_race():
    hocket.check_object(ShelfMachine, runs=100, seed=1, out=None)


def test_a_race_in_the_object_is_shrunk_saved_and_given_as_a_test(tmp_path):
    result = hocket.explore_object(OpenShelfMachine, seed=1, out=tmp_path)
    assert result.test.count("('put', 0, hocket.Keywords(label='x'))") in (2, 3), result.report()
    assert hocket.replay(result.failure.trace).verdict == "failed"
    exec(result.test, names := {"hocket": hocket, "OpenShelfMachine": OpenShelfMachine})
    with pytest.raises(AssertionError, match="no order of these calls"):
        names["test_calls"]()


def test_an_async_object_races_on_its_loop_and_its_attributes_are_read_at_the_end():
    result = hocket.explore_object(TwoMeters, subject="meter", seed=1, out=None)
    assert result.message.splitlines()[-1].startswith(".value -> 1"), result.report()


@pytest.mark.parametrize(
    ("machine", "options", "said"),
    [
        (TwoMeters, {}, "Name the one to test"),
        (MeterMachine, {"subject": "metre"}, "calls a method of self.metre"),
        (Broken, {}, "fails with no race: AssertionError"),
    ],
)
def test_what_cannot_be_learnt_is_refused(machine, options, said):
    result = hocket.explore_object(machine, seed=1, out=None, **options)
    assert (result.verdict, said in result.message) == ("refused", True), result.message
