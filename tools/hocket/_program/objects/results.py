"""Whether two calls, on two objects, gave the same result."""

import copy
from collections.abc import Callable, Hashable, MappingView
from contextlib import suppress
from enum import Enum
from typing import Any

import attrs

Compare = Callable[[Any, Any], object]


class Incomparable(Exception):
    pass


@attrs.frozen
class Raised:
    kind: type[Exception]


def as_it_is_now(value: Any) -> Any:
    """The object may go on to change a container that it has returned."""
    if type(value) in (list, tuple):
        return type(value)(map(as_it_is_now, value))
    if type(value) is dict:
        return {key: as_it_is_now(it) for key, it in value.items()}
    if isinstance(value, MappingView):
        return as_it_is_now(list(value))  # type: ignore[call-overload]
    with suppress(Exception):  # As a read-only view cannot be copied.
        return value if isinstance(value, Hashable) else copy.copy(value)
    return value


def equals_only_itself(value: object) -> bool:
    kind: Any = type(value)
    return kind.__eq__ is object.__eq__


class Likeness:
    """What equals only itself, as a connection does, is like its twin in the other session."""

    def __init__(self, compare: Compare | None) -> None:
        self._compare = compare
        self._twins: dict[int, int] = {}

    def holds(self, one: Any, other: Any) -> bool:
        try:
            if self._compare is None or Raised in (type(one), type(other)):
                return self._alike(one, other)
            return bool(self._compare(one, other))
        except Exception as error:
            raise Incomparable(repr(error)) from None

    def _alike(self, one: Any, other: Any) -> bool:
        kind = type(one)
        if kind is type(other):
            if isinstance(one, list | tuple):
                return len(one) == len(other) and all(map(self._alike, one, other))
            if kind is dict:
                return one.keys() == other.keys() and all(
                    self._alike(one[k], other[k]) for k in one
                )
            if equals_only_itself(one) and not (callable(one) or isinstance(one, Enum)):
                if id(one) not in self._twins and id(other) not in self._twins.values():
                    self._twins[id(one)] = id(other)
                return self._twins.get(id(one)) == id(other)
        return bool(one is other or one == other or (one != one and other != other))  # NaN.
