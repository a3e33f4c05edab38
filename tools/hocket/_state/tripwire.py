"""Finds which of many objects have changed, in a few calls of C while none has.

A proof asks at every state, and most programs change next to none of their functions, classes and
constants. So all that those refer to is listed at once, and compared as one block of memory.
"""

import gc
from collections import deque
from collections.abc import Iterable
from itertools import chain, repeat
from operator import is_
from types import FunctionType
from typing import Any

from hocket._cpython.structs import addresses_of, has_a_version, versions_of
from hocket._state.facets import UNSET
from hocket._state.reach import Batch
from hocket._state.snapshot import Saved, changes, cost_of

_CONTAINERS = (dict, list, set, deque)
_TIMES_QUICKER = 10
_GROUP = 200  # Of holders. What they refer to then fits in the processor's cache.


class Tripwire:
    """It holds until a batch is edited, as by `accept`."""

    def __init__(self, batches: Iterable[Batch], rebinds_functions: bool) -> None:
        """Unless some code may give one other defaults or another dict, no function can change."""
        self._is_still = frozenset(() if rebinds_functions else [FunctionType])
        self._wired: list[Batch] = []
        self._others: list[Batch] = []
        for batch in batches:
            (self._wired if _holders(batch) else self._others).append(batch)
        wired, others = (sum(map(cost_of, it)) for it in (self._wired, self._others))
        self.cost = wired // _TIMES_QUICKER + others  # Of a look, in the units of `cost_of`.
        self._set()

    def changes(self) -> list[Saved]:
        if tripped := list(filter(_Group.has_changed, self._groups)):
            if changes(self._wired):
                self._set()
            for group in tripped:  # It may have been only one of Hocket's own patches.
                group.set()
        return changes(self._others)

    def _set(self) -> None:
        """A batch in which anything has changed is from now on looked at in the slow way."""
        changed = {id(it.object) for it in changes(self._wired)}
        wired, self._wired = self._wired, []
        for batch in wired:
            is_still = changed.isdisjoint(map(id, batch.objects))
            (self._wired if is_still else self._others).append(batch)
        holders = [*{id(it): it for batch in self._wired for it in _holders(batch)}.values()]
        holders = [it for it in holders if type(it) not in self._is_still]
        holders.sort(key=has_a_version)
        self._groups = [_Group(holders[at : at + _GROUP]) for at in range(0, len(holders), _GROUP)]


class _Group:
    def __init__(self, holders: list[Any]) -> None:
        self._holders = holders
        self.set()

    def set(self) -> None:
        holders = self._holders
        self._sized = [it for it in holders if type(it) in _CONTAINERS]
        self._dicts = [it for it in holders if type(it) is dict and it]
        self._read_versions = versions_of(holders if all(map(has_a_version, holders)) else [])
        self._versions = self._read_versions()
        self._kept, *self._first = self._look()  # So that no address is used again.

    def has_changed(self) -> bool:
        before, self._versions = self._versions, self._read_versions()
        return not (before and before == self._versions) and self._look()[1:] != self._first

    def _look(self) -> list[object]:
        held = gc.get_referents(*self._holders)
        held += chain.from_iterable(self._dicts)  # The collector passes over keys that are strings.
        return [held, addresses_of(held), list(map(len, self._sized))]


def _holders(batch: Batch) -> list[Any]:
    """None unless the list of what they refer to shows every change."""
    has_gaps = any(map(is_, chain.from_iterable(batch.saved), repeat(UNSET)))
    if batch.facet.holders is None or has_gaps:
        return []
    holders = list(chain.from_iterable(map(batch.facet.holders, batch.objects)))
    kinds = set(map(type, holders)).difference(_CONTAINERS)
    return [] if any(issubclass(kind, _CONTAINERS) for kind in kinds) else holders
