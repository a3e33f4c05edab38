"""A few words for any value. No `__repr__` of the program's is called: it may be slow, or act."""

from collections.abc import Iterable, Iterator
from enum import Enum
from itertools import islice
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from hocket._data.text import describe, printable, shorten
from hocket._engine import globals_of, uncontrolled, whose
from hocket._state.classes import SCALARS
from hocket._state.facets import UNSET
from hocket._state.shapes import Shape, shape_of

LENGTH = 60
_MOST_ITEMS, _MOST_SORTED = 6, 200
_CODE = (type, ModuleType, FunctionType, MethodType, BuiltinFunctionType)


def is_code(value: object) -> bool:
    return issubclass(type(value), _CODE)


def glance(value: Any, depth: int = 2) -> str:
    """Empty for no value at all. What has no data to show, such as a lock, is `<Lock>`."""
    kind = type(value)
    if kind in SCALARS:
        is_short = value is None or kind is bool or (kind is int and value.bit_length() < 64)
        return repr(value) if is_short else describe(value, LENGTH)
    if value is UNSET:
        return ""
    if issubclass(kind, Enum):
        return printable(f"{kind.__name__}.{value._name_}")
    if (shape := shape_of(kind)).brackets:
        return _container(value, shape, depth)
    if issubclass(kind, BaseException):
        return _enclosed(f"{kind.__name__}(", _each(value.args, depth), ")")
    is_standard = not whose(globals_of(kind.__module__)).is_watched
    if (shape.kind == "value" and is_standard) or kind is bytearray:
        return describe(value, LENGTH)
    if shape.kind != "open" or is_code(value) or (is_standard and kind.__module__ != "types"):
        return printable(f"<{kind.__name__}>")
    return _enclosed(f"{kind.__name__}(", _fields(value, depth), ")")


def glance_at_items(base: Any, items: Iterable[object], opening: str = "") -> str:
    """As `glance` would show a container of this type."""
    brackets = shape_of(base).brackets
    return _enclosed(brackets[0] + opening, _each(items, 2), brackets[1])


def _container(value: Any, shape: Shape, depth: int) -> str:
    base, opening, closing = shape.base, shape.brackets[0], shape.brackets[1]
    size = base.__len__(value)
    if hasattr(base, "items"):
        pairs = base.items(value) if depth else ()
        parts: Iterable[str] = (f"{glance(k, depth - 1)}: {glance(v, depth - 1)}" for k, v in pairs)
    elif opening == "{":
        if not size:
            return "set()"
        with uncontrolled():  # Whose order of sets must not depend on who looks.
            members = list(base.__iter__(value)) if depth and size <= _MOST_SORTED else []
        parts = sorted(_each(members, depth))
    else:
        parts = _each(base.__iter__(value), depth) if depth else ()
        if base is tuple and type(names := vars(type(value)).get("_fields")) is tuple:
            opening, parts = f"{type(value).__name__}(", map("{}={}".format, names, parts)
        elif base is tuple and size == 1:
            closing = ",)"
    shown = list(islice(parts, _MOST_ITEMS))
    if len(shown) < size:
        shown.append("…" if not depth else f"… {size:,} in all" if shown else f"{size:,} items")
    while len(", ".join(shown)) > LENGTH - 2 and len(shown) > 2:
        shown[-2:] = [f"… {size:,} in all"]
    return _enclosed(opening, shown, closing)


def _each(items: Iterable[object], depth: int) -> Iterator[str]:
    return (glance(item, depth - 1) if depth else "…" for item in items)


def _fields(value: object, depth: int) -> Iterator[str]:
    for facet in shape_of(type(value)).facets:
        contents = facet.read(value)
        for label, item in zip(facet.labels(contents), contents, strict=True):
            if label.startswith(".") and item is not UNSET:
                if not depth:
                    yield "…"
                    return
                yield f"{label[1:]}={glance(item, depth - 1)}"


def _enclosed(opening: str, parts: Iterable[str], closing: str) -> str:
    inside = ", ".join(islice(parts, _MOST_ITEMS + 1))
    return printable(f"{opening}{shorten(inside, max(LENGTH - len(opening) - 1, 9))}{closing}")
