"""A value's description is the beginning of its repr, and costs no more than that."""

import dataclasses
from array import array
from collections import Counter, OrderedDict, UserDict, defaultdict, deque, namedtuple
from types import SimpleNamespace

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hocket._data.text import describe, printable, render, shorten


@dataclasses.dataclass
class Data:
    value: object
    hidden: int = dataclasses.field(default=0, repr=False)


@dataclasses.dataclass
class Own(Data):
    def __repr__(self):
        return "own"


@attrs.define
class Attrs:
    value: object
    shown: int = attrs.field(default=255, repr=hex)


class Longer(list):
    pass


Pair = namedtuple("Pair", "value other")
WRAPPERS = [
    Data,
    Attrs,
    lambda it: [it, it],
    lambda it: (it,),
    lambda it: {1: it, "b": ()},
    lambda it: Pair(it, object()),
    lambda it: Longer([it]),
    lambda it: deque([it], 2),
    lambda it: defaultdict(list, a=it),
    lambda it: SimpleNamespace(a=it),
    lambda it: UserDict(a=it),
    lambda it: KeyError(it, 1),
]
LEAVES = st.one_of(
    st.none(),
    st.integers(),
    st.text("ab\n", max_size=200),
    st.text("ab\n", max_size=200).map(str.encode),
    st.sets(st.integers(), max_size=3),
    st.frozensets(st.integers(), max_size=3),
    st.builds(Own, st.none()),
)
VALUES = st.recursive(
    LEAVES, lambda inner: st.builds(lambda wrap, it: wrap(it), st.sampled_from(WRAPPERS), inner)
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(VALUES, st.sampled_from([40, 300]), st.sampled_from([repr, str]))
def test_it_is_what_repr_begins_with(value, limit, form):
    assert describe(value, limit, form) == printable(shorten(render(value, form), limit))


class Counted:
    shown = 0

    def __repr__(self):
        Counted.shown += 1
        return "item"


@pytest.mark.parametrize("wrap", WRAPPERS)
@pytest.mark.parametrize("kind", [list, tuple, deque, set, Counter, OrderedDict.fromkeys])
def test_only_the_first_items_of_a_large_value_are_shown(wrap, kind):
    Counted.shown = 0
    assert len(describe(wrap(kind([Counted() for _ in range(1_000)])), 50)) <= 50
    assert Counted.shown < 50


def test_cycles_depth_and_buffers():
    cycle, deep = [], []
    cycle.append(Data(cycle))
    for _ in range(5_000):
        deep = [deep]
    assert describe(cycle) == repr(cycle)
    assert describe(deep).startswith("[[[[")
    assert describe(bytearray(10**6), 16) == r"bytearray(b'\x0…"
    assert describe(array("b", bytes(10**6)), 16) == "array('b', [0, …"
