"""Keeps each step's accesses, and tells apart the objects that they were made to."""

import sys
import weakref
from collections import deque
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from itertools import count, takewhile
from operator import is_
from typing import Any, NamedTuple

import attrs

from hocket._data.story import Access, Line, Step
from hocket._engine import uncontrolled
from hocket._observe.accesses.glances import glance, glance_at_items
from hocket._observe.accesses.operands import Spot, is_plain_key
from hocket._state.facets import UNSET, Contents, pairs
from hocket._state.shapes import shape_of

CONTAINERS: tuple[Any, ...] = (list, dict, set, deque)
_MOST_COMPARED, _MOST_KEYS_TOLD, _MOST_KEPT = 2_000, 4, 5_000


@attrs.define(eq=False)
class _Holder:
    number: int
    address: int
    object: Callable[[], object] | None  # None if the log keeps it alive.


class _Seen(NamedTuple):
    """What a container held. Of a large one, only the size is known."""

    size: int
    contents: Contents | None
    text: str


class Mention(NamedTuple):
    """Where the code names a thing, and how."""

    text: str
    line: Line
    of_library: bool


class AccessLog:
    def __init__(self, places: dict[Line, int], depth: int) -> None:
        self._places = places  # It numbers each line that is new.
        self.glance = partial(glance, depth=depth)
        self._numbers = count(1)
        self._holders: dict[int, _Holder] = {}
        self._kept: dict[int, object] = {}  # Or another object could take over the id.
        self._seen: dict[int, _Seen] = {}
        self._entries: dict[Hashable, Access] = {}
        # For a step that is cut short, whose last values must be looked up at its end:
        self._written: dict[Hashable, tuple[Spot, Access]] = {}  # Each spot has a `_Holder`.
        self._changed: dict[int, tuple[object, Mention]] = {}
        self._repeated_locals: set[int] = set()
        self.step = Step(0, "")

    def read(self, spot: Spot, mention: Mention, value: object) -> None:
        self._enter(spot.holder, _part(spot), mention, self.glance(value), None)

    def wrote(self, spot: Spot, mention: Mention, before: str) -> None:
        after, part = self.glance(spot.value()), _part(spot)
        if spot.kind == "member" or not (before or after):
            return
        if access := self._enter(spot.holder, part, mention, after, before):
            holder = self._holders[id(spot.holder)]
            self._written[holder.number, part] = spot._replace(holder=holder), access
        if id(spot.holder) in self._seen:
            self.look_at(spot.holder)

    def assigned(self, step: Step, mention: Mention, before: str, after: str) -> None:
        """To a local."""
        if step is self.step:
            self._enter(None, "", mention, after, before)

    def look_at(self, container: Any) -> None:
        base = _base(container)
        size, contents = base.__len__(container), None
        if size <= _MOST_COMPARED:
            with uncontrolled():
                facet = shape_of(shape_of(type(container)).base or base).facets[0]
                contents = facet.read(container)
        self._seen[id(container)] = _Seen(size, contents, self.glance(container))

    def compare(self, container: Any, mention: Mention, is_read: bool) -> None:
        """Enters what has been done to a container since `look_at`."""
        if (before := self._seen.get(id(container))) is None:
            return
        self.look_at(container)
        changes = _changes(_base(container), before, self._seen[id(container)])
        if is_read and not changes:
            self._enter(container, "", mention, before.text, None)
        for part, old, new in changes:
            self._changed[id(container)] = container, mention
            self._enter(container, part, mention._replace(text=mention.text + part), new, old)

    def end_step(self, was_cut_short: bool) -> None:
        # A loop's variable is no news, and a sum's last value may have been missed.
        self.step.accesses[:] = [
            it
            for it in self.step.accesses
            if id(it) not in self._repeated_locals or (it.before and not was_cut_short)
        ]
        self._entries, self._written, self._changed, self._seen = {}, {}, {}, {}
        self._repeated_locals.clear()

    def catch_up(self) -> None:
        """With what the step went on to write, after it was no longer followed."""
        for container, mention in list(self._changed.values()):
            self.compare(container, mention, is_read=False)
        for spot, access in self._written.values():
            holder: _Holder = spot.holder
            it = self._kept[holder.address] if holder.object is None else holder.object()
            if it is not None:
                access.value = self.glance(spot._replace(holder=it).value())

    def let_go(self) -> None:
        """What the step dropped must be finalised within it, as if nobody had looked."""
        kept = self._kept
        while kept and min(counts := list(map(sys.getrefcount, kept.values()))) <= _UNUSED:
            for key in [key for key, n in zip(kept, counts, strict=True) if n <= _UNUSED]:
                del self._holders[key], kept[key]

    def close(self) -> None:
        self._kept.clear()

    def _enter(
        self, holder: object, part: str, mention: Mention, value: str, before: str | None
    ) -> Access | None:
        """A loop's many accesses at one line are one, from its first value to its last."""
        number = None if holder is None else self._number(holder)
        if holder is not None and number is None:
            return None
        key = number or mention.text, part, mention.line, before is None
        if (access := self._entries.get(key)) is None:
            place = self._places.setdefault(mention.line, len(self._places))
            position = len(self.step.events)
            access = self._entries[key] = Access(
                mention.text, value, before, place, number, part, position, mention.of_library
            )
            self.step.accesses.append(access)
        elif before is not None:
            access.value = value
            self._repeated_locals.update([id(access)] * (holder is None))
        return access

    def _number(self, it: object) -> int | None:
        known = self._holders.get(id(it))
        if known is not None and (known.object is None or known.object() is it):
            return known.number
        reference = None
        with suppress(TypeError):
            reference = weakref.ref(it)
        if reference is None:
            if len(self._kept) >= _MOST_KEPT:
                return None
            self._kept[id(it)] = it
        known = self._holders[id(it)] = _Holder(next(self._numbers), id(it), reference)
        return known.number


_UNUSED = min(map(sys.getrefcount, {0: object()}.values()))


def _part(spot: Spot) -> str:
    if spot.kind == "cell":
        return ""
    return f".{spot.key}" if spot.kind == "attribute" else f"[{glance(spot.key)}]"


def _base(container: object) -> Any:
    return next(base for base in CONTAINERS if issubclass(type(container), base))


def _changes(base: Any, before: _Seen, after: _Seen) -> list[tuple[str, str, str]]:
    """Each with its part, which is empty for the whole, and that part's old and new value."""
    old, new = before.contents, after.contents
    if old is None or new is None:
        sizes = f"{before.size:,} items", f"{after.size:,} items"
        return [("", *sizes)] if before.size != after.size else []
    if base is set:
        return [] if set(map(id, old)) == set(map(id, new)) else [("", before.text, after.text)]
    if len(old) == len(new) and all(map(is_, old, new)):
        return []
    if base is dict and all(map(is_plain_key, (*old[: before.size], *new[: after.size]))):
        one, other = dict(pairs(old)), dict(pairs(new))
        keys = [key for key in one | other if one.get(key, UNSET) is not other.get(key, UNSET)]
        if 0 < len(keys) <= _MOST_KEYS_TOLD:
            values = [(glance(one.get(key, UNSET)), glance(other.get(key, UNSET))) for key in keys]
            return [(f"[{glance(key)}]", *it) for key, it in zip(keys, values, strict=True)]
    same = sum(takewhile(bool, map(is_, old, new)))
    differs_at_the_end = base is not dict and same > 1 and max(len(old), len(new)) - same < 4
    if not (differs_at_the_end and "…" in before.text + after.text):
        return [("", before.text, after.text)]
    old_end, new_end = (glance_at_items(base, items[same - 1 :], "…, ") for items in (old, new))
    return [("", old_end, new_end)]
