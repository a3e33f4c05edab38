"""Tells whether two states are equal, by a digest of all that can be reached from them.

Objects are numbered in the order in which they are met, so addresses do not count, and aliasing
does. Numbers, strings and tuples count by value. What outlives the run counts by its name, and by
its contents only once it has changed.
"""

import gc
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from hocket._cpython.suspended import FRAME_OF
from hocket._state.classes import SCALARS
from hocket._state.contents import DEAD_LOCALS, Notes, Opaque, Reader, refuse
from hocket._state.naming import Names
from hocket._state.shapes import shape_of

_LARGEST_STATE = 2_000_000  # In references.
_MOST_TYPES = 5_000


class Walker:
    """`details` names those that count. It gains `DEAD_LOCALS` on meeting a finalizer."""

    def __init__(self, names: Names, details: set[str]) -> None:
        self._names = names
        self.details = details
        self._readers: dict[type, Reader] = {}
        self._queue: list[Any] = []
        self._seen: dict[int, object] = {}
        self._notes = Notes(details, {})
        self._among_the_dead = False

    def tokens(self, roots: Iterable[object], labels: Mapping[int, str]) -> list[object]:
        """Raises `Opaque`. Two states are equal if these lists are.

        `labels` names some of the event loop's primitives, by id. Those names then count too.
        """
        notes = self._notes = Notes(self.details, labels)
        tokens: list[object] = []
        try:
            self._walk_roots(roots, tokens)
            self._walk_the_unordered(tokens)
            if notes.dead:  # Only to look for finalizers.
                self._among_the_dead = True
                while dead := notes.dead:
                    notes.dead = []
                    self._walk(dead, [])
                    self._walk_the_unordered([])
            if not notes.generators <= notes.managed:
                self.details.add(DEAD_LOCALS)  # A `finally` runs when the last reference goes.
            return tokens
        except Opaque as reason:
            reason.size = len(tokens)
            raise
        finally:  # Or else this would keep the program's objects alive.
            self._queue, self._seen, self._among_the_dead = [], {}, False
            self._notes = Notes(self.details, {})

    def read(self, it: object) -> Sequence[object]:
        return (self._readers.get(type(it)) or self._reader(type(it)))(it, self._notes)

    def _walk_roots(self, roots: Iterable[object], tokens: list[object]) -> None:
        self._walk(list(roots), tokens)

    def _walk_the_unordered(self, tokens: list[object]) -> None:
        """By now most members of sets have numbers to be sorted by."""
        notes = self._notes
        while notes.sets or notes.bags:
            ordered = [self._in_order(members, self._rank) for members in notes.sets]
            ordered += [self._in_order(members, self._text_of) for members in notes.bags]
            notes.sets, notes.bags = [], []
            self._walk(ordered, tokens)

    def _in_order(self, members: Collection[object], key: Callable[[Any], str]) -> object:
        return (*sorted(members, key=key),)

    def _text_of(self, it: object) -> str:
        return repr(it)

    def _walk(self, queue: list[Any], tokens: list[object]) -> None:
        self._queue.append(queue)  # Readers make objects, whose ids must stay valid.
        notes, seen, limit, emit = self._notes, self._seen, _LARGEST_STATE, tokens.append
        known, named, reader = seen.get, self._names.by_id.get, self._readers.get
        for it in queue:
            kind = type(it)
            if kind in SCALARS:
                emit(it)
                continue
            token = known(key := id(it)) or named(key)
            if type(token) is not tuple:
                if kind is not tuple:
                    seen[key] = (len(seen),)
                held = (reader(kind) or self._reader(kind))(it, notes)
                token = [len(held), token]
                queue += held
                if len(queue) > limit:
                    raise Opaque("the state is too large to compare")
            emit(token)

    def _rank(self, it: Any, depth: int = 2) -> str:
        """Any order would be sound. One that follows only the state lets equal states meet."""
        if type(it) in SCALARS:
            return hex(it) if type(it) is int else self._text_of(it)
        if token := self._seen.get(id(it)) or self._names.by_id.get(id(it)):
            return repr(token)
        if not depth or type(it) in (set, frozenset, *FRAME_OF):
            return ""
        parts = (self._readers.get(type(it)) or self._reader(type(it)))(it, self._aside())
        return " ".join([self._rank(part, depth - 1) for part in parts])

    def _aside(self) -> Notes:
        """For a look at objects that does not count."""
        return Notes(self.details, self._notes.labels)

    def _reader(self, kind: type) -> Reader:
        if len(self._readers) > _MOST_TYPES:  # Each run may make classes of its own.
            self._readers.clear()
        reader = self._readers[kind] = self._new_reader(kind)
        return reader

    def _new_reader(self, kind: Any) -> Reader:
        shape = shape_of(kind)
        has_a_finalizer = hasattr(kind, "__del__") or "weakref" in kind.__module__
        read = self._passing_over if shape.read is refuse else shape.read
        if not has_a_finalizer or shape.kind == "per run" or kind in FRAME_OF:
            return read

        def read_one_that_may_die(it: object, notes: Notes) -> Sequence[object]:
            if id(it) not in self._names.by_id:  # Those outlive the run, as `sys.stderr` does.
                self.details.add(DEAD_LOCALS)
            return read(it, notes)

        return read_one_that_may_die

    def _passing_over(self, it: object, notes: Notes) -> Sequence[object]:
        return gc.get_referents(it) if self._among_the_dead else refuse(it, notes)
