"""The one table of types: how the objects of each are watched, put back, compared and shown."""

import datetime
import gc
import io
import itertools
import logging
import os
import random
import re
import threading
import types
import weakref
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from contextvars import Context, ContextVar, Token
from functools import _lru_cache_wrapper, lru_cache, partial
from operator import attrgetter, itemgetter
from pathlib import PurePath
from queue import SimpleQueue
from typing import Any, Literal, NamedTuple

from hocket._cpython import private
from hocket._cpython.natives import is_a_buffer
from hocket._cpython.structs import read_iterator, read_resumption, without_addresses
from hocket._cpython.suspended import FRAME_OF
from hocket._engine import (
    Control,
    Observer,
    Origin,
    Part,
    Patches,
    RunState,
    Strand,
    Strands,
    Timers,
    globals_of,
    whose,
)
from hocket._state import contents, facets
from hocket._state.classes import SCALARS, has_state_in_c, is_plain, slots_of
from hocket._state.contents import Notes, Reader
from hocket._state.digests import code_name
from hocket._state.facets import Facet, collection, fields_of, mapping
from hocket._world.sets import FROZEN_DICTS

Kind = Literal[
    "value",  # It never changes, and holds nothing that does.
    "constant",  # Likewise, but it counts by which one it is.
    "outside",  # It is no part of the program's state, so it is compared but never put back.
    "per run",  # It belongs to one run, or is made fresh for each by the world.
    "open",  # Its facets are all of its state.
    "opaque",  # It has state that no facet shows.
    "namespace",  # A module or a class.
]


class Shape(NamedTuple):
    """A row of the table serves subclasses too. `shape_of` adds what they add."""

    kind: Kind = "open"
    facets: tuple[Facet, ...] = ()
    read: Reader = contents.refuse  # What counts in a state. By default, its facets or attributes.
    inherited: bool = False  # Whether `read` sees all of a subclass's state too.
    also: Callable[[Any, Notes], object] | None = None  # Counts beside the default.
    brackets: str = ""  # For a container that a report shows by its items.
    base: Any = None  # The type whose row it is.

    @property
    def is_seen(self) -> bool:
        """Whether a change to such an object shows, as one to an opaque buffer does."""
        return self.kind == "open" or any(facet.measured for facet in self.facets)


def _fixed(kind: type, *names: str) -> tuple[Facet]:
    return (fields_of(kind, *names, constant=True),)


def _its_type(it: object, _: Notes) -> tuple[type]:
    return (type(it),)


ONE_IN_A_RUN = Shape("outside", (), _its_type, True)  # Its contents are among the run's holdings.
_OF_AN_EXCEPTION = fields_of(BaseException, "args", "__cause__", "__context__")
EXCEPTION = Shape("open", (_OF_AN_EXCEPTION,), contents.exception, True)
_ALIAS = Shape("constant", (), lambda it, _: (type(it), *gc.get_referents(it)), True)
_BOUND = Shape(facets=(Facet(lambda it: (it.__name__, it.__self__), constant=True),))
_SEQUENCES: list[Any] = [[], (), "", "é", b"", range(0)]
_SET = Shape(read=contents.members, also=contents.table_if_it_counts, brackets="{}")

# A key is a type, some types, a type's full name, or the name of a module for all of its types.
_ROWS: dict[Any, Shape] = {
    object: Shape(),
    (range, type(...), type(NotImplemented), PurePath, "decimal.Decimal"): Shape("value"),
    "decimal.Context": Shape(facets=(Facet(lambda it: (repr(it),), measured=1),)),
    (datetime.date, datetime.time, datetime.timedelta, datetime.timezone): Shape("value"),
    re.Pattern: Shape("value", (), lambda it, _: (re.Pattern, it.pattern, it.flags)),
    re.Match: Shape("opaque", (), contents.match),
    # Code.
    type: Shape("namespace", (), contents.a_class, True),
    types.ModuleType: Shape("namespace", (), lambda it, _: (types.ModuleType, vars(it))),
    types.CodeType: Shape("constant", (), lambda it, _: (types.CodeType, code_name(it))),
    (types.GenericAlias, types.UnionType, "typing", "builtins.sentinel"): _ALIAS,
    "_abc._abc_data": Shape("constant", (), _its_type),
    "_struct.Struct": Shape("constant"),
    (
        *(types.GetSetDescriptorType, types.MemberDescriptorType, types.MethodDescriptorType),
        *(types.WrapperDescriptorType, types.ClassMethodDescriptorType),
    ): Shape("constant", (), lambda it, _: (type(it), it.__objclass__, it.__name__)),
    types.FunctionType: Shape(
        facets=(
            fields_of(types.FunctionType, "__defaults__", "__kwdefaults__"),
            *_fixed(types.FunctionType, "__closure__"),
        ),
        read=contents.function,
    ),
    types.CellType: Shape("open", (facets.CELL,), lambda it, _: (type(it), *gc.get_referents(it))),
    types.MethodType: Shape(
        facets=_fixed(types.MethodType, "__func__", "__self__"),
        read=lambda it, _: (types.MethodType, it.__func__, it.__self__),
    ),
    (types.BuiltinFunctionType, types.MethodWrapperType): _BOUND,
    partial: Shape(facets=_fixed(partial, "func", "args", "keywords")),
    property: Shape(facets=_fixed(property, "fget", "fset", "fdel")),
    **{it: Shape(facets=_fixed(it, "__func__")) for it in (staticmethod, classmethod)},
    _lru_cache_wrapper: Shape(
        facets=(facets.CACHE,), read=lambda it, _: (*it.cache_info(), *gc.get_referents(it))
    ),
    "functools._lru_list_elem": Shape("outside", (), _its_type),  # Its cache has what it holds.
    # Containers.
    tuple: Shape("open", (collection(tuple),), lambda it, _: (None, *it), brackets="()"),
    list: Shape("open", (collection(list, list.extend),), lambda it, _: (list, *it), brackets="[]"),
    deque: Shape(
        facets=(collection(deque, deque.extend),),
        read=lambda it, _: (deque, it.maxlen, *it),
        also=lambda it, _: vars(deque)["maxlen"].__get__(it),
        brackets="[]",
    ),
    set: _SET._replace(facets=(collection(set, set.update),)),
    frozenset: _SET._replace(facets=(collection(frozenset),)),
    dict: Shape("open", (mapping(dict),), lambda it, _: (dict, *it, *it.values()), brackets="{}"),
    **{it: Shape(facets=(mapping(it),), brackets="{}") for it in FROZEN_DICTS},
    defaultdict: Shape(
        facets=(mapping(dict), fields_of(defaultdict, "default_factory")), brackets="{}"
    ),
    OrderedDict: Shape(
        facets=(mapping(OrderedDict),),
        read=lambda it, _: (OrderedDict, *it, *it.values(), vars(it) or None),
        brackets="{}",
    ),
    bytearray: Shape(facets=(facets.BYTES,)),
    "numpy.ndarray": Shape("opaque", (facets.BUFFER, facets.BASE), contents.array),
    weakref.ref: Shape(
        facets=(Facet(lambda it: (weakref.ref.__call__(it),), constant=True),),
        also=lambda it, _: vars(weakref.ref)["__callback__"].__get__(it),
    ),
    (
        *(types.MappingProxyType, slice, filter, itemgetter, attrgetter),
        *(type({}.keys()), type({}.values()), type({}.items())),
    ): Shape(facets=(facets.HELD,)),
    # What is under way.
    (zip, map): Shape(  # Only its memory says whether it is strict.
        facets=(facets.HELD,), also=lambda it, _: without_addresses(read_iterator(it))
    ),
    (
        *(type(iter(sequence)) for sequence in _SEQUENCES),
        *(type(reversed([])), reversed, enumerate),
        *(itertools.cycle, itertools.repeat, itertools.islice, itertools.chain),
    ): Shape(facets=(facets.ITERATOR,)),
    itertools.count: Shape(facets=(facets.COUNT,)),
    **{
        kind: Shape("open", (facets.suspended(frame),), contents.frame_of)
        for kind, frame in FRAME_OF.items()
    },
    "builtins.coroutine_wrapper": Shape(facets=(facets.ITERATOR,)),
    ("builtins.async_generator_asend", "builtins.async_generator_athrow"): Shape(
        "open", (facets.ITERATOR,), lambda it, _: (type(it), *read_resumption(it))
    ),
    private.GENERATOR_MANAGERS: Shape(also=lambda it, notes: notes.managed.add(id(it.gen))),
    BaseException: EXCEPTION,
    types.TracebackType: Shape("outside", (), contents.traceback),
    ContextVar: Shape(
        facets=(Facet(lambda it: (it.get(None), *gc.get_referents(it)), constant=True),),
        read=lambda it, _: (ContextVar, *gc.get_referents(it)),
    ),
    Context: Shape("per run", (), contents.context),
    Token: Shape(
        "per run", (), lambda it, _: ("token", it.var, it.old_value, " used " in repr(it))
    ),
    # The world.
    random.Random: Shape(
        "per run", (Facet(lambda it: (hash(random.Random.getstate(it)),), measured=1),)
    ),
    type(threading.Lock()): Shape(facets=(facets.LOCK,)),
    facets.RLOCK: Shape(facets=(facets.DEPTH,)),
    threading.local: Shape(facets=(facets.THREAD_LOCAL,)),
    SimpleQueue: Shape(facets=(facets.QUEUE,)),
    **{it: Shape(facets=(facets.text_in_memory(it),)) for it in (io.StringIO, io.BytesIO)},
    (io.TextIOWrapper, io.BufferedReader, io.BufferedRandom): Shape(
        "open", (facets.POSITION,), contents.file, True
    ),
    logging.Logger: Shape("outside", (), contents.logger, True),
    (threading.Thread, Executor, type(os.environ), types.FrameType): Shape("outside"),
    (RunState, Timers, Strands, Control, Observer, Part, Patches): ONE_IN_A_RUN,
    Strand: Shape("outside", (), contents.strand, True),
}
_TYPES: dict[type | str, Shape] = {}
# What pytest knows of a test, as opposed to `caplog` and its like, which a run changes.
_DECLARATIONS = frozenset(
    {"Mark", "MarkDecorator", "Node", "Config", "FixtureDef", "FixtureRequest"}
    | {"FixtureFunctionDefinition", "LateEffects", "Service"}
)


def declare_shapes(rows: Mapping[Any, Shape]) -> None:
    """An event loop adds its own."""
    for keys, row in rows.items():
        _TYPES.update(dict.fromkeys(keys if type(keys) is tuple else (keys,), row))
    _cached.cache_clear()


def _shape_of(kind: Any) -> Shape:
    row, origin = _row_of(kind), whose(globals_of(kind.__module__))
    if row.kind in ("open", "opaque") and origin.is_tool:
        # The network's objects are made for a run, and hold what the program has sent.
        is_networks = kind.__module__.startswith("hocket._world.network") and not row.brackets
        row = row._replace(kind="per run" if is_networks else "outside", facets=())
    if row.kind == "value" and origin.is_watched:  # Its attributes may change.
        row = _row_of_a_value(row.base)
    if issubclass(kind, BaseException):
        row = row._replace(facets=(*row.facets, contents.members_of(kind)))
    sees_all = row.kind == "open" or bool(row.kind == "per run" and row.facets)
    if row.kind in ("open", "opaque", "per run") and row.base is not threading.local:
        row = row._replace(facets=row.facets + _added_in_python(kind))
    if origin.is_tool and not _DECLARATIONS.isdisjoint(it.__name__ for it in kind.__mro__):
        return row._replace(read=_its_type)
    if row.read is not contents.refuse and (row.inherited or row.base is kind):
        return row
    read, also = _default_reader(kind, row, origin, sees_all), row.also
    if also is not None and read is not contents.refuse:
        return row._replace(read=lambda it, notes: (*read(it, notes), also(it, notes)))
    return row._replace(read=read)


_cached = lru_cache(maxsize=2_000)(_shape_of)
shape_of: Callable[[type], Shape] = _cached


def _row_of(kind: type) -> Shape:
    """That of its nearest base, unless a nearer one keeps more in C."""
    if kind in SCALARS:
        return Shape("value")
    in_c = None
    for base in kind.__mro__:
        if row := _TYPES.get(base) or _TYPES.get(f"{base.__module__}.{base.__name__}"):
            break
        in_c = in_c or (base if has_state_in_c(base) else None)
    assert row
    if base is object and str(kind.__module__) in _TYPES:
        return _TYPES[kind.__module__]._replace(base=kind)
    if not (in_c or has_state_in_c(base)):
        in_c = next(filter(has_state_in_c, kind.__mro__), None)  # As a mixin's row says nothing.
    is_known = row.inherited and (
        base is not BaseException or str(getattr(in_c, "__module__", "")) == "builtins"
    )
    if in_c is not None and row.kind == "open" and not is_known:
        return _row_in_c(in_c)
    if base is not kind and hasattr(base, "__next__") and not hasattr(base, "read"):
        return Shape("opaque")  # Its memory holds more than the base's does.
    return row._replace(base=base)


def _row_in_c(base: type) -> Shape:
    if base in SCALARS:
        return _row_of_a_value(base)
    if is_a_buffer(base):
        return Shape("opaque", (facets.BUFFER,))
    if hasattr(base, "__next__") and base.__module__ in ("builtins", "itertools", "collections"):
        return Shape("open" if base.__name__.endswith("iterator") else "opaque", (facets.ITERATOR,))
    return Shape("opaque")


def _row_of_a_value(base: Any) -> Shape:
    """For a subclass."""
    return Shape(facets=(Facet(lambda it: (base.__repr__(it),), constant=True),))


def _added_in_python(kind: type) -> tuple[Facet, ...]:
    slots = slots_of(kind)
    # A type written in C, such as one of cffi's, may keep a dict to itself.
    has_dict = kind.__dictoffset__ and any("__dict__" in vars(base) for base in kind.__mro__)
    return (
        *([facets.fields(slots)] if slots else []),
        *([facets.INSTANCE_DICT] if has_dict else []),
    )


def _default_reader(kind: Any, row: Shape, origin: Origin, sees_all: bool) -> Reader:
    if row.kind == "value":
        return contents.text if origin.owner == "python" else contents.refuse
    if origin.owner == "tool":
        return contents.refuse
    if hasattr(kind, "__compared__") and origin.hidden:  # It knows what of it counts.
        return lambda it, notes: (kind, *it.__compared__(notes))
    if is_plain(kind):
        return contents.attributes_of(kind)
    if "__next__" in vars(kind) and "iterator" in kind.__name__:
        # That of a deque or an OrderedDict remembers a count of changes, which nothing shows.
        is_whole = kind.__module__ == "builtins" and "odict" not in kind.__name__
        return contents.iterator if is_whole and "__reduce__" in vars(kind) else contents.refuse
    if origin.is_tool and issubclass(kind, tuple):
        return lambda it, _: (kind, *it)
    return contents.by_facets(kind, row.facets) if sees_all else contents.refuse


declare_shapes(_ROWS)
