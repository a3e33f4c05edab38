"""A walker that gives one list of tokens for all the states that differ only in which of some
interchangeable tasks is which.

It ranks the tasks by where the rest of the state first mentions each, and the others by what they
hold. Any ranking would be sound, as all is then renamed by it (Ip and Dill, 1996). This one costs a
single walk, and lets nearly all such states meet.
"""

import marshal
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from itertools import chain, compress, count
from typing import Any

from hocket._engine import Permutation, Renaming, Run, Symmetry, symmetry_of
from hocket._state.contents import ADDRESS
from hocket._state.fingerprint import Walker
from hocket._state.naming import Names

_TEXTS = frozenset({str, bytes})


class OrbitWalker(Walker):
    _renaming: Renaming | None = None

    def tokens_of(
        self,
        run: Run,
        tasks: Sequence[Any],
        roots: Callable[[Permutation], Iterable[object]],
        labels: Mapping[int, str],
    ) -> list[object]:
        """`roots` is told the ranking, and gives all of the state in an order that follows it."""
        symmetry = symmetry_of(run.groups)
        own: dict[int | None, list[Any]] = {it: [] for it in (None, *symmetry.identity)}
        for task in tasks:
            named = symmetry.mentioned_in(run.loop.name_of(task))
            own[named[0] if named else symmetry.owner_of(run.strands.tasks[task].path)].append(task)
        self._plan: Any = partial(self._rank_and_walk, run, symmetry, own, roots)
        try:
            tokens = self.tokens((), labels)
            assert self._renaming is not None
            for place in self._places + _places_of_texts(tokens, self._first_part):
                tokens[place] = self._renaming[tokens[place]]
            return tokens
        finally:
            self._plan = self._renaming = None

    def _walk_roots(self, roots: Iterable[object], tokens: list[object]) -> None:
        self._plan(tokens)

    def _text_of(self, it: object) -> str:
        return repr(it) if self._renaming is None else str(self._renaming[repr(it)])

    def _rank_and_walk(
        self,
        run: Run,
        symmetry: Symmetry,
        tasks: Mapping[int | None, list[Any]],
        roots: Callable[[Permutation], Iterable[object]],
        tokens: list[Any],
    ) -> None:
        entries: dict[int | None, list[object]] = {it: [] for it in tasks}
        for number, (group, table) in enumerate(run.tables):
            self._seen[id(table)] = ("table", number)
            for member, entry in _entries(table, symmetry, symmetry.ranges[group]):
                entries[member].append((number, entry))
        self._walk([*tasks[None], *entries[None]], tokens)
        self._places, self._first_part = _places_of_texts(tokens, 0), len(tokens)
        own = {it: [*tasks[it], *entries[it]] for it in symmetry.identity}
        order = self._order_of(symmetry, map(tokens.__getitem__, self._places), own)
        ranks = tuple(map(order.index, symmetry.identity))
        self._renaming = symmetry.renaming(ranks)
        self._walk([*roots(ranks), *((*entries[it],) for it in order)], tokens)

    def _order_of(
        self, symmetry: Symmetry, texts: Iterable[str], own: Mapping[int, list[object]]
    ) -> list[int]:
        met = dict.fromkeys(chain.from_iterable(map(symmetry.mentioned_in, texts)))
        order = []
        for members in symmetry.ranges:
            rest = [it for it in members if it not in met]
            if len(rest) > 1:
                rest.sort(key=lambda it: self._looks(own[it], symmetry))
            order += [*(it for it in met if it in members), *rest]
        return order

    def _looks(self, roots: list[object], symmetry: Symmetry) -> bytes:
        seen, notes, tokens = self._seen, self._notes, list[object]()
        self._seen, self._notes = seen.copy(), self._aside()
        try:
            self._walk(roots, tokens)
        finally:
            self._seen, self._notes = seen, notes
        return marshal.dumps(
            [symmetry.masking[it] if type(it) in _TEXTS else it for it in tokens], 2
        )


class RecastWalker(OrbitWalker):
    """Takes the tasks in a given order, so that a run can be compared with its image."""

    has_ties = False  # Whether the order of some set was left to chance.

    def __init__(self, names: Names, details: set[str], order: Permutation) -> None:
        super().__init__(names, details)
        self._given = order

    def _order_of(self, *_: object) -> list[int]:
        return list(self._given)

    def _in_order(self, members: Collection[object], key: Callable[[Any], str]) -> object:
        self.has_ties |= len({ADDRESS.sub("", key(it)) for it in members}) < len(members)
        return super()._in_order(members, lambda it: ADDRESS.sub("", key(it)))


def _places_of_texts(tokens: list[object], start: int) -> list[int]:
    return [*compress(count(start), map(_TEXTS.__contains__, map(type, tokens[start:])))]


def _entries(table: Any, symmetry: Symmetry, members: range) -> Iterable[tuple[int | None, object]]:
    """Each with its member. None has those of no member, or all of a list that has changed size."""
    if isinstance(table, dict):
        owners = (symmetry.member_with.get(it) if type(it) is str else None for it in table)
        return zip(owners, table.items(), strict=True)
    return zip(members, table, strict=True) if len(table) == len(members) else [(None, (*table,))]
