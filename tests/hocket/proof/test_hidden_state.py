"""Merging must keep every outcome, wherever the state hides, and the comparison must show it."""

import collections
import io
import types
from contextvars import Context

import pytest
import trio
from trio._channel import MemoryChannelState

from hocket._cpython.suspended import layout_of
from hocket._engine.timers import Timers
from hocket._state import contents, fingerprint, states
from hocket._state.tripwire import Tripwire
from tests.hocket.proof import hiding
from tests.hocket.proof.hiding_comparison import compare_generated

Walker = fingerprint.Walker


def reading(wanted, change=lambda it, held: (type(it),)):
    """Blinds the walker to all, or a part, of what objects of one type hold."""

    def blind(monkeypatch):
        new_reader = Walker._new_reader

        def blinded(walker, kind):
            read = new_reader(walker, kind)
            if kind is not wanted and kind.__name__ != wanted:
                return read
            return lambda it, notes: change(it, lambda: read(it, notes))

        monkeypatch.setattr(Walker, "_new_reader", blinded)

    return blind


def in_frames(change):
    """`change` is given a frame's description, its locals, and what follows them."""

    def changed(it, held):
        if it.cr_frame is None or it.cr_frame.f_globals is not vars(hiding):
            return held()
        layout, (*start, rest) = layout_of(it.cr_frame), (*held()[:2], list(held()[2:]))
        live = sum(map(bool, layout.counted[: len(layout.names)]))
        return change([it.cr_frame.f_lasti, *start], rest[:live], rest[live:])

    return reading(types.CoroutineType, changed)


def setting(owner, name, value):
    return lambda monkeypatch: monkeypatch.setattr(owner, name, value)


def without(*kinds):
    return lambda it, held: [part for part in held() if type(part) not in kinds]


def without_lasting(is_hidden):
    def blind(monkeypatch):
        changes = Tripwire.changes
        monkeypatch.setattr(
            Tripwire, "changes", lambda wire: [it for it in changes(wire) if not is_hidden(it)]
        )

    return blind


def without_watches(monkeypatch):
    holdings = states._holdings
    monkeypatch.setattr(
        states,
        "_holdings",
        lambda run, order: [it for it in holdings(run, order) if it is not run.watches],
    )


def lists_as_values(it, held):
    return [() if part == [] else part for part in held()]


def sorted_keys(it, held):
    return sorted(it) if set(it) == set(hiding.VALUES) else held()


CELL = "a_cell"
# For each way of blinding it: the place, the carrier and the watch of the programs that notice.
BLINDINGS = {
    "locals": (in_frames(lambda start, names, rest: [*start, *names[:-1], *rest]), CELL, "local"),
    "unbound locals": (
        in_frames(lambda start, names, rest: [start[0], *names, *rest]),
        CELL,
        "unbound_local",
    ),
    "value stacks": (
        in_frames(
            lambda start, names, rest: [*start, *names, *(it for it in rest if type(it) is not int)]
        ),
        CELL,
        "stack",
    ),
    "handled exceptions": (reading(KeyError), CELL, "handler"),
    "cells": (reading(types.CellType, without(int)), CELL),
    "globals": (without_lasting(lambda it: type(it.object) is dict), "a_global"),
    "classes": (without_lasting(lambda it: type(it.object) is type), "a_class"),
    "local classes": (reading(type, without(int)), "a_local_class"),
    "attributes": (reading(hiding.Holder), "an_attribute"),
    "slots": (reading(hiding.Slotted), "which_slot_is_set"),
    "generators": (reading(types.GeneratorType, without(int)), "a_generator"),
    "context variables": (reading(Context), CELL, "context"),
    "the order of a dict": (reading(dict, sorted_keys), "the_order_of_a_dict"),
    "aliasing": (reading(list, lists_as_values), "aliasing"),
    "deadlines": (reading(trio.CancelScope, without(float)), "a_deadline"),
    "the time": (setting(Timers, "reading", lambda run: []), CELL, "time"),
    "buffers of channels": (reading(MemoryChannelState), CELL, "channel"),
    "queues of waiters": (reading(trio.lowlevel.ParkingLot), CELL, "waiters"),
    "monitors": (without_watches, CELL, "local", "eventually"),
    "exceptions": (reading(OSError), "an_exception"),
    "tables of sets": (setting(contents, "table_of", lambda it: ()), "the_table_of_a_set"),
    "standard modules": (without_lasting(lambda it: it.batch.of_library), "a_module"),
    "a bytearray": (reading(bytearray), "a_bytearray"),
    "an array": (reading("array"), "an_array"),
    "a file's position": (reading(io.BytesIO), "a_file_position"),
    "a deque's limit": (reading(collections.deque), "a_deque_limit"),
    "an iterator": (reading("tuple_iterator"), "an_iterator"),
    "a hash": (reading("HASH"), "a_hash"),
}


def compare(place, carrier="local", watch="", programs=100):
    families = {"places": [place], "carriers": [carrier], "watches": [watch]}
    return compare_generated(range(programs), **families)


@pytest.mark.soundness
@pytest.mark.parametrize("blinding", BLINDINGS)
def test_the_comparison_notices_a_blind_walker(blinding, monkeypatch):
    blind, *family = BLINDINGS[blinding]
    blind(monkeypatch)
    with pytest.raises(AssertionError, match="merging changed the endings"):
        compare(*family, programs=600)


def test_generated_programs():
    assert compare_generated(range(100))["merged"] > 50


@pytest.mark.soundness
def test_more_generated_programs():
    assert compare_generated(range(100, 900))["merged"] > 400
