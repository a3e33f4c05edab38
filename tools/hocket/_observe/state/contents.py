"""What counts of each type of object when two states are compared.

`facets` reads objects so that they can be put back. Here every detail that a program could notice
must show, and no address may. A reader gives an object's type and what the object holds.
"""

import gc
import io
import logging
import random
import re
import sys
import types
import weakref
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import Context, ContextVar, Token
from functools import _lru_cache_wrapper
from typing import Any

import trio

from hocket._core import ONE_IN_A_RUN, CancelReason, MemoryChannelState, Run, Strand
from hocket._observe.state import facets
from hocket._observe.state.naming import class_name, code_name
from hocket._observe.state.owners import is_tool
from hocket._observe.state.shapes import can_change, is_plain, shape_of, slots_of

Reader = Callable[[Any], Sequence[object]]


def _references_to_a_dict() -> int:
    owner = types.SimpleNamespace()
    names = vars(owner)
    return sys.getrefcount(names)


_ONLY_ITS_OWNERS = _references_to_a_dict()


class Opaque(Exception):
    """The state cannot be compared. The text says why."""

    size = 0  # The references that had been followed.


_DESCRIPTORS = (
    *(types.GetSetDescriptorType, types.MemberDescriptorType, types.MethodDescriptorType),
    *(types.WrapperDescriptorType, types.ClassMethodDescriptorType),
)
# What pytest knows of a test, as opposed to `caplog` and its like, which a run changes.
_DECLARATIONS = frozenset(
    {
        "Mark",
        "MarkDecorator",
        "Node",
        "Config",
        "FixtureDef",
        "FixtureRequest",
        "FixtureFunctionDefinition",
        "Leftovers",
        "Service",
    }
)
_OF_LOGGING = ("manager", "parent", "_cache")
ADDRESS = re.compile(" at 0x[0-9a-fA-F]+")
_WITH_ADDRESSES = (CancelReason, trio.Cancelled)  # Each has the `repr` of a task.


def reader_for(kind: type) -> Reader:
    if reader := _EXACTLY.get(kind):
        return reader
    shape, module = shape_of(kind), str(kind.__module__)
    if issubclass(kind, (Run, *ONE_IN_A_RUN)):  # `holdings` lists what is in them.
        return lambda _: (kind.__name__,)
    if is_tool(module) and not _DECLARATIONS.isdisjoint(it.__name__ for it in kind.__mro__):
        return lambda _: (kind,)
    if issubclass(kind, type):
        return _class
    if issubclass(kind, _WITH_ADDRESSES):
        return _without_addresses(_exception(kind) if kind is trio.Cancelled else _plain(kind))
    if issubclass(kind, BaseException):
        return _exception(kind)
    if issubclass(kind, Strand):
        return lambda it: (Strand, it.kind, it.ready, it.task, getattr(it, "action", None))
    if issubclass(kind, logging.Logger):
        return lambda it: (kind, *(pair for pair in vars(it).items() if pair[0] not in _OF_LOGGING))
    if issubclass(kind, io.TextIOWrapper | io.BufferedReader | io.BufferedRandom):
        return _file
    if kind.__name__ == "_lru_list_elem":  # Its cache lists what it holds.
        return lambda _: (kind,)
    if kind.__name__ in ("async_generator_asend", "async_generator_athrow"):
        return _resumption
    if shape.kind == "value":
        is_standard = module in ("builtins", "datetime", "decimal") or "pathlib" in module
        return (
            (lambda it: (kind, repr(it), getattr(it, "tzinfo", None)))
            if is_standard
            else Refusal(kind)
        )
    if module in ("typing", "_abc") or kind in (types.GenericAlias, types.UnionType):
        return lambda it: (kind, *(() if module == "_abc" else gc.get_referents(it)))
    is_ours = module.partition(".")[0] == "hocket"
    if is_plain(kind) and (is_ours or not is_tool(module)):
        return _plain(kind)
    if "__next__" in vars(kind) and "iterator" in kind.__name__:
        # That of a deque or an OrderedDict remembers a count of changes, which nothing shows.
        is_whole = module == "builtins" and "odict" not in kind.__name__
        return _iterator if is_whole and "__reduce__" in vars(kind) else Refusal(kind)
    if is_ours and issubclass(kind, tuple):
        return lambda it: (kind, *it)
    if shape.kind == "open" or issubclass(kind, random.Random):
        return _by_facets(kind, shape.facets)
    return Refusal(kind)


class Refusal:
    def __init__(self, kind: type) -> None:
        self._kind = kind

    def __call__(self, _: object) -> Sequence[object]:
        raise Opaque(f"Hocket cannot see into an object of type {self._kind.__name__}")


def _plain(kind: type) -> Reader:
    """Of a class that is written in Python. The collector gives its slots, and then its type."""
    slots = slots_of(kind)
    filled, by_name = len(slots) + 1, facets.fields(slots).read
    get = object.__getattribute__

    def with_slots(it: object) -> Sequence[object]:
        held = gc.get_referents(it)
        return held if len(held) == filled else (*held, *by_name(it))

    def with_both(it: object) -> Sequence[object]:
        return (kind, get(it, "__dict__"), *by_name(it))

    def with_a_dict(it: object) -> Sequence[object]:
        names = get(it, "__dict__")
        # A dict that something else holds too needs a number, so that the aliasing shows.
        if sys.getrefcount(names) == _ONLY_ITS_OWNERS:
            try:
                return (kind, "\0".join(names), *names.values())
            except TypeError:
                pass
        return (kind, names)

    if not kind.__dictoffset__:
        return with_slots if can_change(kind) else lambda _: (kind,)
    return with_both if slots else with_a_dict


def _by_facets(kind: type, known: Sequence[facets.Facet]) -> Reader:
    def read(it: object) -> Sequence[object]:
        held: list[object] = [kind]
        for facet in known:
            contents = facet.read(it)
            held.append(facets.without_addresses(contents) if facet.measured else contents)
        if issubclass(kind, deque):
            held.append(vars(deque)["maxlen"].__get__(it))
        elif issubclass(kind, zip | map):  # Whether it is strict.
            held.append(facets.without_addresses(facets.ITERATOR.read(it)))
        elif issubclass(kind, weakref.ref):
            held.append(vars(weakref.ref)["__callback__"].__get__(it))
        return held

    return read


def _without_addresses(read: Reader) -> Reader:
    return lambda it: [ADDRESS.sub("", x) if type(x) is str else x for x in _flat(read(it))]


def _flat(held: Iterable[Any]) -> Iterator[object]:
    for it in held:
        yield from it.values() if type(it) is dict else it if type(it) is tuple else (it,)


def _exception(kind: type) -> Reader:
    members = [
        it
        for base in kind.__mro__
        for it in vars(base).values()
        if type(it) is types.MemberDescriptorType and it.__objclass__ is base
    ]
    read = facets.fields(members).read
    # The collector adds its arguments, notes, cause, context and traceback.
    return lambda it: (kind, vars(it), *read(it), it.__cause__, *gc.get_referents(it))


def _traceback(it: types.TracebackType) -> Sequence[object]:
    return (types.TracebackType, it.tb_frame.f_code, it.tb_lasti, it.tb_next)


def _iterator(it: Any) -> Sequence[object]:
    """What it has yet to give, and what it gives that from, which may still change."""
    try:
        _, *rest = it.__reduce__()
    except RuntimeError:  # Its collection has changed size, so it can only raise this again.
        rest = ["stale"]
    return (type(it), *rest, *gc.get_referents(it))


def _resumption(it: object) -> Sequence[object]:
    """Two references and a flag. The bytes after those are never set."""
    memory, *held = facets.without_addresses(facets.ITERATOR.read(it))
    return (type(it), memory[: 2 * tuple.__itemsize__ + 4], *held)


def _file(it: Any) -> Sequence[object]:
    if not it.closed and it.readable() and it not in (sys.stdout, sys.stderr):
        raise Opaque("Hocket cannot see into a file that is open for reading")
    return (type(it), repr(getattr(it, "name", None)), it.closed)


def _class(kind: type) -> Sequence[object]:
    if name := class_name(kind):
        return (name,)
    names = vars(kind)
    return (type(kind), kind.__qualname__, kind.__bases__, *names, *names.values())


def _function(it: types.FunctionType) -> Sequence[object]:
    start = (code_name(it.__code__), it.__globals__, it.__name__, it.__doc__)
    if it.__defaults__ or it.__kwdefaults__ or vars(it):
        return (*start, it.__closure__, it.__defaults__, it.__kwdefaults__, vars(it))
    return (*start, *(it.__closure__ or ()))


def _cell(it: types.CellType) -> Sequence[object]:
    return (types.CellType, *gc.get_referents(it))


def _context(it: Context) -> Sequence[object]:
    """Its order follows addresses."""
    return (Context, *sorted(it.items(), key=lambda item: item[0].name))


def _channel(it: MemoryChannelState[object]) -> Sequence[object]:
    return (
        *(MemoryChannelState, it.max_buffer_size, it.open_send_channels, it.open_receive_channels),
        *(len(it.data), *it.data, len(it.receive_tasks), *it.receive_tasks, *it.send_tasks.items()),
    )


_EXACTLY: dict[type, Reader] = {
    tuple: lambda it: (None, *it),
    list: lambda it: (list, *it),
    dict: lambda it: (dict, *it, *it.values()),
    OrderedDict: lambda it: (OrderedDict, *it, *it.values(), vars(it) or None),
    deque: lambda it: (deque, it.maxlen, *it),
    types.CellType: _cell,
    types.CodeType: lambda it: (types.CodeType, code_name(it)),
    types.FunctionType: _function,
    types.MethodType: lambda it: (types.MethodType, it.__func__, it.__self__),
    types.ModuleType: lambda it: (types.ModuleType, vars(it)),
    types.SimpleNamespace: lambda it: (types.SimpleNamespace, vars(it)),
    types.TracebackType: _traceback,
    re.Pattern: lambda it: (re.Pattern, it.pattern, it.flags),
    re.Match: lambda it: (re.Match, it.re, it.string, it.regs, it.pos, it.endpos, it.lastindex),
    Context: _context,
    ContextVar: lambda it: (ContextVar, *gc.get_referents(it)),
    Token: lambda it: ("token", it.var, it.old_value, " used " in repr(it)),
    _lru_cache_wrapper: lambda it: (*it.cache_info(), *gc.get_referents(it)),
    MemoryChannelState: _channel,
    trio.lowlevel.TrioToken: lambda _: ("TrioToken",),
    **dict.fromkeys(_DESCRIPTORS, lambda it: (type(it), it.__objclass__, it.__name__)),
}
