"""Works out where an expression such as `self.accounts[name].total` points, without running it."""

import ast
from collections import deque
from collections.abc import Mapping
from enum import Enum
from types import CellType, FrameType, MemberDescriptorType, ModuleType
from typing import Any, Literal, NamedTuple

from hocket._cpython.frames import slot
from hocket._cpython.sites import Sites, result_name
from hocket._state.classes import SCALARS
from hocket._state.facets import UNSET

_SEQUENCES: tuple[Any, ...] = (list, tuple, deque)
_ENUMS_HASH: object = Enum.__hash__


class Spot(NamedTuple):
    """A place that holds one value."""

    kind: Literal["cell", "attribute", "item", "member"]
    holder: Any
    key: Any = None

    def value(self) -> Any:
        kind, holder, key = self
        if kind == "attribute":
            return _attribute(holder, key)
        if kind == "cell":
            try:
                return holder.cell_contents
            except ValueError:
                return UNSET
        if kind == "member":
            return True if set.__contains__(holder, key) else UNSET
        if issubclass(type(holder), dict):
            return dict.get(holder, key, UNSET)
        base = next(base for base in _SEQUENCES if issubclass(type(holder), base))
        size = base.__len__(holder)
        return base.__getitem__(holder, key) if -size <= key < size else UNSET


class Scope(NamedTuple):
    """A running frame."""

    frame: FrameType
    sites: Sites
    results: Mapping[str, object]  # What functions have just returned, by their names.

    def spot(self, node: ast.expr) -> Spot | None:
        """None for a local, and for what only the program's code could work out."""
        if type(node) is ast.Name:
            if node.id not in self.sites.slots:
                return Spot("item", self.frame.f_globals, node.id)
            cell = node.id in self.sites.cells and self.local(node)
            return Spot("cell", cell) if type(cell) is CellType else None
        if type(node) is ast.Attribute:
            return _attribute_spot(self.value(node.value), self._mangled(node.attr))
        if type(node) is ast.Subscript:
            searched = type(node.ctx) is ast.Del
            return _item_spot(self.value(node.value), self.value(node.slice), searched)
        return None

    def value(self, node: ast.expr) -> Any:
        if spot := self.spot(node):
            return spot.value()
        if type(node) is ast.Name:
            return self.local(node)
        match node:
            case ast.Constant(constant):
                return constant
            case ast.UnaryOp(ast.USub(), ast.Constant(int(number))):
                return -number
            case ast.Tuple(items):
                return tuple(map(self.value, items))
            case ast.Call(ast.Attribute(base, "get" | "setdefault"), [key, *_]):
                if spot := _item_spot(self.value(base), self.value(key), searched=True):
                    return spot.value()
        return self.results.get(result_name(node) or "", UNSET)

    def local(self, node: Any) -> Any:
        return slot(self.frame, self.sites.slots[node.id], UNSET)

    def _mangled(self, name: str) -> str:
        if name[:2] != "__" or name[-2:] == "__":
            return name
        return next((it for it in self.frame.f_code.co_names if it.endswith(name)), name)


def _attribute_spot(holder: object, name: str) -> Spot | None:
    if holder is UNSET or type(holder) in SCALARS:
        return None
    if type(holder) is ModuleType:  # As its own functions see it.
        return Spot("item", vars(holder), name)
    is_class = issubclass(type(holder), type)
    for kind in holder.__mro__ if is_class else type(holder).__mro__:  # type: ignore[attr-defined]
        if (found := vars(kind).get(name, UNSET)) is UNSET:
            continue
        is_computed = type(found) is not MemberDescriptorType and hasattr(type(found), "__get__")
        if is_computed and name not in _names(holder):
            return None
    return Spot("attribute", holder, name)


def _attribute(holder: Any, name: str) -> Any:
    is_class = issubclass(type(holder), type)
    if not is_class and name in (names := _names(holder)):
        return names[name]
    for kind in holder.__mro__ if is_class else type(holder).__mro__:
        found = vars(kind).get(name, UNSET)
        if type(found) is MemberDescriptorType and not is_class:
            try:
                return found.__get__(holder)
            except AttributeError:
                return UNSET
        if found is not UNSET:
            return found
    return UNSET


def _names(holder: object) -> Mapping[str, Any]:
    if not type(holder).__dictoffset__ or issubclass(type(holder), type):
        return {}
    try:
        names = object.__getattribute__(holder, "__dict__")
    except (AttributeError, TypeError):
        return {}
    return names if type(names) is dict else {}


def _item_spot(holder: object, key: object, searched: bool) -> Spot | None:
    kind = type(holder)
    if issubclass(kind, _SEQUENCES):
        return Spot("item", holder, key) if type(key) is int and not searched else None
    if not is_plain_key(key):
        return None
    if issubclass(kind, set):
        return Spot("member", holder, key)
    return Spot("item", holder, key) if issubclass(kind, dict) else None


def is_plain_key(key: Any) -> bool:
    """Whether it can be hashed, compared and kept without the program noticing."""
    if type(key) is tuple:
        return all(map(is_plain_key, key))
    return type(key) in SCALARS or type(key).__hash__ is _ENUMS_HASH
