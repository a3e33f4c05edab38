"""What a class shows of how its instances are built."""

import sys
import types
from typing import Any

from hocket._cpython.structs import POINTER

SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes})
_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9


def can_change(kind: type) -> bool:
    """Whether attributes can be set on this class."""
    return kind.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE


def slots_of(kind: type) -> list[types.MemberDescriptorType]:
    return [it for base in kind.__mro__ for it in _slots(base)]


def is_plain(kind: type) -> bool:
    """Whether its instances hold only slots and a dict, as those of a class in Python do."""
    return not any(map(has_state_in_c, kind.__mro__))


def _slots(kind: type) -> list[types.MemberDescriptorType]:
    names = vars(kind)
    return [
        it
        for it in (names.values() if "__slots__" in names else ())
        if type(it) is types.MemberDescriptorType and it.__objclass__ is kind
    ]


def has_state_in_c(kind: type) -> bool:
    """Whether its instances are larger than their slots, dict and weak references account for."""
    base = kind.__base__
    if base is None:
        return False
    pointers = len(_slots(kind))
    pointers += kind.__dictoffset__ > 0 and not base.__dictoffset__
    pointers += kind.__weakrefoffset__ > 0 and not base.__weakrefoffset__
    size = base.__basicsize__ + pointers * POINTER
    if can_change(kind) and (base.__itemsize__ or "__slots__" in vars(kind)):
        return False  # Python pads these.
    return kind in SCALARS or kind.__basicsize__ > size


def class_name(kind: type) -> str | None:
    """None unless the name leads back to it, as that of a class made in a function does not."""
    found: Any = sys.modules.get(str(kind.__module__))
    for part in kind.__qualname__.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return (
        f"{kind.__module__}:{kind.__qualname__}" if found is kind or not can_change(kind) else None
    )
