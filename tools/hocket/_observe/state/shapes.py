"""Sorts each type into one of a few kinds, and lists its facets."""

import ctypes
import datetime
import logging
import os
import random
import re
import threading
import types
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor
from contextvars import Context, Token
from functools import lru_cache
from pathlib import PurePath
from typing import Literal, NamedTuple

import trio

from hocket._observe.state import facets
from hocket._observe.state.facets import Facet
from hocket._observe.state.owners import is_tool

Kind = Literal[
    "value",  # It never changes, and holds nothing that does.
    "outside",  # It is no part of the program's state, and only its identity counts.
    "per run",  # It belongs to one run, or is made fresh for each by the world.
    "open",  # Its facets are all of its state.
    "opaque",  # It has state that no facet shows.
    "namespace",  # A module or a class.
]


class Shape(NamedTuple):
    kind: Kind
    facets: tuple[Facet, ...] = ()

    @property
    def is_seen(self) -> bool:
        """Whether a change to such an object shows, as one to an opaque buffer does."""
        return self.kind == "open" or any(facet.measured for facet in self.facets)


SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes})

_VALUES = (
    *(range, type(...), type(NotImplemented), re.Pattern, PurePath),
    *(datetime.date, datetime.time, datetime.timedelta, datetime.timezone),
)
_OUTSIDE = (
    *(logging.Logger, threading.Thread, Executor, type(os.environ)),
    *(types.CodeType, types.FrameType, types.TracebackType, types.GenericAlias, types.UnionType),
    *(types.GetSetDescriptorType, types.MemberDescriptorType),
    *(types.MethodDescriptorType, types.WrapperDescriptorType, trio.lowlevel.TrioToken),
)
_DECLARATIONS = ("typing", "_abc", "_struct")
_CONTEXT = Facet(lambda it: (*it, *it.values()))
_PER_RUN: dict[type, tuple[Facet, ...]] = {
    random.Random: (Facet(lambda it: (hash(random.Random.getstate(it)),), measured=1),),
    Context: (_CONTEXT,),
    Token: (Facet(lambda it: (it.var, it.old_value)),),
}
# Counts that only rise, and that Trio keeps for its own tests.
_STATISTICS = ("_cancel_points", "_schedule_points")
# These hold nothing but references, and a flag for whether they have been awaited.
_AWAITABLES = ("coroutine_wrapper", "async_generator_asend", "async_generator_athrow")

_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9
_GET_BUFFER = 1  # Py_bf_getbuffer. Before Python 3.12, no attribute shows it.
_get_slot = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_int)(
    ("PyType_GetSlot", ctypes.pythonapi)
)


def _shape_of(kind: type) -> Shape:
    module = str(kind.__module__)
    if kind in SCALARS or issubclass(kind, _VALUES) or module == "decimal":
        return Shape("value")
    if issubclass(kind, type | types.ModuleType):
        return Shape("namespace")
    for base, known in _PER_RUN.items():
        if issubclass(kind, base):
            return Shape("per run", known)
    if module.startswith("hocket._world.network") and not issubclass(kind, list | dict | deque):
        return Shape("per run", _added_in_python(kind))
    if (
        kind.__name__ == "_lru_list_elem"
        or issubclass(kind, _OUTSIDE)
        or module in _DECLARATIONS
        or is_tool(module)
    ):
        return Shape("outside")
    added = _added_in_python(kind)
    if issubclass(kind, trio.lowlevel.Task | trio.Nursery):
        return Shape("per run", added)
    base = next(base for base in kind.__mro__ if base in facets.BUILT_IN or _has_state_in_c(base))
    if issubclass(kind, BaseException):
        base = BaseException
    if base in facets.BUILT_IN:
        own = facets.BUILT_IN[base]
        if base is threading.local:
            return Shape("open", own)
        if base is not kind and hasattr(base, "__next__") and not hasattr(base, "read"):
            return Shape("opaque", added)  # Its memory holds more than the base's does.
        return Shape("open", own + added)
    if base in SCALARS:
        text = vars(base)["__repr__"]
        return Shape("open", (Facet(lambda it: (text(it),), constant=True), *added))
    if _get_slot(base, _GET_BUFFER):
        return Shape("opaque", (facets.BUFFER, *added))
    if hasattr(base, "__next__") and base.__module__ in ("builtins", "itertools", "collections"):
        is_whole = base.__name__ in _AWAITABLES or base.__name__.endswith("iterator")
        return Shape("open" if is_whole else "opaque", (facets.ITERATOR, *added))
    return Shape("opaque", added)


shape_of: Callable[[type], Shape] = lru_cache(maxsize=2_000)(_shape_of)


def can_change(kind: type) -> bool:
    """Whether attributes can be set on this class."""
    return kind.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE


def slots_of(kind: type) -> list[types.MemberDescriptorType]:
    return [it for base in kind.__mro__ for it in _slots(base)]


def is_plain(kind: type) -> bool:
    """Whether its instances hold only slots and a dict, as those of a class in Python do."""
    bases = kind.__mro__[:-1]
    return not any(base in facets.BUILT_IN or _has_state_in_c(base) for base in bases)


def _slots(kind: type) -> list[types.MemberDescriptorType]:
    names = vars(kind)
    return [
        it
        for it in (names.values() if "__slots__" in names else ())
        if type(it) is types.MemberDescriptorType and it.__objclass__ is kind
    ]


def _has_state_in_c(kind: type) -> bool:
    """Whether its instances are larger than their slots, dict and weak references account for."""
    base = kind.__base__
    if base is None:
        return False
    pointers = len(_slots(kind))
    pointers += kind.__dictoffset__ > 0 and not base.__dictoffset__
    pointers += kind.__weakrefoffset__ > 0 and not base.__weakrefoffset__
    size = base.__basicsize__ + pointers * ctypes.sizeof(ctypes.c_void_p)
    if can_change(kind) and (base.__itemsize__ or "__slots__" in vars(kind)):
        return False  # Python pads these.
    return kind in SCALARS or kind.__basicsize__ > size


def _added_in_python(kind: type) -> tuple[Facet, ...]:
    slots = slots_of(kind)
    if kind is trio.lowlevel.Task:
        slots = [it for it in slots if it.__name__ not in _STATISTICS]
    # A type written in C, such as one of cffi's, may keep a dict to itself.
    has_dict = kind.__dictoffset__ and any("__dict__" in vars(base) for base in kind.__mro__)
    return (
        *([facets.fields(slots)] if slots else []),
        *([facets.INSTANCE_DICT] if has_dict else []),
    )
