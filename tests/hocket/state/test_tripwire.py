"""The quick look at what is older than a run finds just the changes that the slow one does."""

from collections import deque

import pytest

from hocket._state.ownership import Owners
from hocket._state.reach import Reach
from hocket._state.snapshot import changes
from hocket._state.tripwire import Tripwire


class Slotted:
    __slots__ = ("one", "other")


def things():
    class Plain:
        limit = 1

    def function(default=1): ...

    plain, slotted = Plain(), Slotted()
    plain.one = plain.other = slotted.one = 1
    rows = [[1, 2], [3], {"a": 1, "b": 2}, {1, 2}, deque([1, 2]), bytearray(b"ab")]
    return dict(locals())


CHANGES = [
    "rows[0].reverse()",
    "rows[1].insert(0, rows[0].pop())",
    "rows[2]['a'] = 2",
    "rows[2]['c'] = rows[2].pop('b')",
    "rows[2]['a'] = rows[2].pop('a')",
    "rows[3].remove(1); rows[3].add(3)",
    "rows[4].rotate()",
    "rows[5][0] = 0",
    "plain.one = 2",
    "plain.third = plain.other; del plain.other",
    "plain.__dict__ = {'one': 2, 'other': 1}",
    "slotted.other = slotted.one; del slotted.one",
    "Plain.limit = 2",
    "Plain.more = 1",
    "function.__defaults__ = (2,)",
    "function.calls = 1",
]


@pytest.mark.parametrize("group", [1, 200])  # Alone, a dict is judged by its version.
@pytest.mark.parametrize("change", CHANGES)
def test_it_is_found_and_so_is_its_undoing(change, group, monkeypatch):
    monkeypatch.setattr("hocket._state.tripwire._GROUP", group)
    names = things()
    batches = Reach(Owners([])).add(names)
    tripwire = Tripwire(batches, rebinds_functions=True)
    assert tripwire.changes() == []
    exec(change, {}, names)
    found = tripwire.changes()
    assert found
    assert {id(it.object) for it in found} == {id(it.object) for it in changes(batches)}
    assert all(it.restore() for it in found)
    assert tripwire.changes() == []


@pytest.mark.parametrize("attributes", [1, 100])
def test_a_store_that_python_has_specialised_is_found(attributes, monkeypatch):
    class Plain: ...

    def store(value):
        plain.a0 = value

    monkeypatch.setattr("hocket._state.tripwire._GROUP", 1)
    plain = Plain()
    for number in range(attributes):
        setattr(plain, f"a{number}", 0)
    batches = Reach(Owners([])).add({"plain": plain})
    for _ in range(1_000):
        store(0)
    tripwire = Tripwire(batches, rebinds_functions=True)
    store(1)
    assert [it.object for it in tripwire.changes()] == [plain]
