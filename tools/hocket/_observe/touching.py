"""What one instruction reads and writes, given its operands. It runs none of the program's code.

A function in Python touches nothing by being called, since its own instructions are followed. One
in C is taken to write its arguments and read all that they lead to, unless it is known to do less.
"""

import gc
import io
import itertools
import re
import sys
import threading
import types
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from contextvars import Context, ContextVar
from enum import Enum, IntEnum, auto
from functools import lru_cache, partial
from operator import attrgetter
from queue import SimpleQueue
from types import FrameType
from typing import Any, NamedTuple

from hocket._cpython.operations import Operation
from hocket._engine import OF_ANYTHING, OF_THE_WORLD, WHOLE, Access, globals_of, whose
from hocket._state.classes import SCALARS, can_change, is_plain
from hocket._state.shapes import shape_of
from hocket._world.blocks import MACHINERY, SETS


class Nature(Enum):
    VALUE = auto()  # Threads cannot race on it.
    CLASS = auto()
    FROZEN = auto()
    CONTAINER = auto()
    VIEW = auto()  # Of a container, or an iterator.
    INSTANCE = auto()
    CODE = auto()
    WORLD = auto()
    OPAQUE = auto()


class Depth(IntEnum):
    SURFACE = 0
    ITEMS = 1  # Through containers, as far as the attributes of an instance.
    ALL = 2


class _Kind(NamedTuple):
    nature: Nature
    dict_of: Callable[[Any], Any] | None  # An instance's own.
    is_consumed: bool


# These tell `Races` themselves what they do.
_RULED = frozenset({SETS, "hocket._world.locks", "hocket._world.threads"})
_CLASSES, _ORDER = object(), object()  # The attributes of all classes; the order of a dict's keys.
_UNSHARED: tuple[type, ...] = (
    *(type(threading.Lock()), type(threading.RLock()), SimpleQueue, threading.local),
    *(Context, ContextVar, weakref.ref, slice, super, types.CoroutineType, property),
)
_FUNCTIONS = (types.BuiltinFunctionType, types.MethodWrapperType)
_METHODS = (types.MethodDescriptorType, types.WrapperDescriptorType)
_VIEWS: tuple[type, ...] = (
    types.MappingProxyType,
    type({}.keys()),
    type({}.values()),
    type({}.items()),
)
_DESCRIPTORS = (types.GetSetDescriptorType, types.MemberDescriptorType)


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Builtins, and the methods of containers.
_BLIND = _words(
    "isinstance issubclass type id callable super range slice object property staticmethod "
    "classmethod globals locals vars __build_class__ __init_subclass__"
)
_SHALLOW = _words(
    "len list tuple set frozenset bool iter next enumerate zip reversed map filter deque copy "
    "keys values items clear pop popleft popitem reverse rotate move_to_end extend extendleft "
    "__len__ __iter__ __next__ __getitem__ __setitem__ __delitem__"
)
_KEEPING = _words("append appendleft insert add discard")
_READING = _words(
    "copy keys values items index count get union intersection difference symmetric_difference "
    "issubset issuperset isdisjoint decode hex find startswith endswith __len__ __iter__ "
    "__getitem__ __contains__ __eq__ __ne__ __repr__ __reversed__"
)
_BY_KEY = _words("get setdefault pop __getitem__ __contains__ __setitem__ __delitem__")
_OF_ATTRIBUTES = {
    **dict.fromkeys(("getattr", "hasattr", "__getattribute__"), False),
    **dict.fromkeys(("setattr", "delattr", "__setattr__", "__delattr__"), True),
}
# Python itself reads these, with no instruction of their own.
_UNSEEN = {
    Nature.CLASS: _words(
        "__len__ __bool__ __call__ __eq__ __hash__ __init__ "
        "__iter__ __getitem__ __enter__ __exit__ __repr__ __str__"
    ),
    Nature.CODE: _words("__defaults__ __kwdefaults__ __code__"),
}
# Modules in C that keep no state for the process: by what they do with their arguments.
_ONLY_KEEP = _words("_thread _queue _contextvars _weakref weakref _functools functools _abc types")
_ONLY_READ = _words("builtins math cmath itertools _json _sre re _struct binascii zlib _hashlib")
_STATELESS = _words("_heapq _bisect _operator operator collections _collections array _pickle")
# What no switch of the world's comes before, although other threads can tell.
_OF_THE_PROCESS = _words("chdir fchdir umask read write readv writev lseek dup2")


def _kind_of(kind: type) -> _Kind:
    own = (vars(base).get("__dict__") for base in kind.__mro__)
    getter = next((it.__get__ for it in own if isinstance(it, _DESCRIPTORS)), None)
    return _Kind(_nature(kind), getter, hasattr(kind, "__next__"))


_kind: Callable[[type], _Kind] = lru_cache(maxsize=5_000)(_kind_of)


def _nature(kind: type) -> Nature:
    if kind in SCALARS or issubclass(kind, _UNSHARED):
        return Nature.VALUE
    if issubclass(kind, type):
        return Nature.CLASS
    if issubclass(kind, (tuple, frozenset)):
        return Nature.FROZEN
    if issubclass(kind, (list, dict, set, deque, bytearray)):
        return Nature.CONTAINER
    if issubclass(kind, (types.FunctionType, types.MethodType, types.ModuleType, partial)):
        return Nature.CODE
    if kind in _FUNCTIONS or kind in _METHODS:
        return Nature.CODE
    if kind.__module__ == "_asyncio" or whose(globals_of(kind.__module__)).runs_tasks:
        return Nature.WORLD
    if shape_of(kind).kind in ("value", "constant"):
        return Nature.VALUE
    if (
        is_plain(kind)
        or kind is types.SimpleNamespace
        or issubclass(kind, (*SCALARS, BaseException))
    ):
        return Nature.INSTANCE
    is_an_iterator = hasattr(kind, "__next__") and kind is not types.GeneratorType
    is_simple = kind.__module__ in ("builtins", "itertools", "collections", "_collections")
    return (
        Nature.VIEW if issubclass(kind, _VIEWS) or (is_an_iterator and is_simple) else Nature.OPAQUE
    )


def touched(operation: Operation, operands: list[Any], frame: FrameType) -> Sequence[Access]:
    verb, writes, name, _, _ = operation
    if verb == "global":
        names = frame.f_globals
        if writes:
            return _item(names, name, True, False)
        return (
            ((names, name, False),)
            if name in names
            else ((names, name, False), (frame.f_builtins, name, False))
        )
    if verb == "attribute":
        return _attribute(operands[0], name, writes)
    if verb == "call":
        if issubclass(type(operands[0]), weakref.ref):  # Any step may drop the last reference.
            return () if _only_tidies_up(frame) else (OF_ANYTHING,)
        return _call(operands[0], operands[1:])
    if verb == "cell":
        return ((operands[0], WHOLE, writes),)
    if SCALARS.issuperset(map(type, operands)):
        return ()
    match verb:
        case "item" | "delete item":
            return _item(operands[0], operands[1], writes, verb == "delete item")
        case "search" if issubclass(type(operands[1]), dict):
            return _item(operands[1], operands[0], False, False, may_add=False)
        case "search" if issubclass(type(operands[1]), (set, frozenset)):
            return _read(operands[1:], Depth.SURFACE)
        case "search" | "compute":
            return _read(operands, Depth.ITEMS)
        case "update":
            return [*_written(operands[:1]), *_read(operands[1:], Depth.ITEMS)]
        case "store slice":
            return [*_written(operands[1:]), *_read(operands[:1], Depth.SURFACE)]
        case "call with stars":
            callee, positional, *named = operands
            given = [*positional] if type(positional) in (tuple, list) else [positional]
            given += [value for it in named for value in dict.values(it)]
            return [*_read([positional], Depth.SURFACE), *_call(callee, given)]
    return _read(operands, Depth.SURFACE)


def _only_tidies_up(frame: FrameType) -> bool:
    module = str(frame.f_globals.get("__name__"))
    is_a_callback = "weakref" in module and "<locals>" in frame.f_code.co_qualname
    return is_a_callback or module.startswith(MACHINERY)


def _attribute(it: Any, name: object, writes: bool) -> Sequence[Access]:
    kind = type(it)
    if kind in weakref.ProxyTypes:
        try:
            return _attribute(it.__repr__.__self__, name, writes)
        except ReferenceError:
            return ()
    nature, dict_of, _ = _kind(kind)
    if type(name) is not str:
        return ()
    if nature is Nature.VALUE:
        return ((_CLASSES, name, False),) if can_change(kind) else ()
    if writes and name in _UNSEEN.get(nature, ()):
        return (OF_ANYTHING,)
    if nature is Nature.WORLD:
        return (OF_THE_WORLD,)
    if nature is Nature.CLASS:
        return ((_CLASSES, name, writes),)
    names = dict_of(it) if dict_of else None
    if names is not None and name in names:
        return ((names, name, writes),)
    found: list[Access] = []
    if names is not None or nature is Nature.INSTANCE:
        part = WHOLE if writes and name == "__dict__" else name
        found.append((it if names is None else names, part, writes))
        found += [(names, _ORDER, True)] * (writes and names is not None)
    if nature is Nature.OPAQUE:
        found.append((_memory_of(it), WHOLE, writes))
    if not writes and can_change(kind):
        found.append((_CLASSES, name, False))
    return found


def _item(it: Any, key: Any, writes: bool, deletes: bool, may_add: bool = True) -> Sequence[Access]:
    kind = type(it)
    if issubclass(kind, dict):
        adds = may_add and issubclass(kind, defaultdict)
        if not SCALARS.issuperset(map(type, key if type(key) is tuple else (key,))):
            return ((it, WHOLE, writes or adds),)
        if deletes or ((writes or adds) and not dict.__contains__(it, key)):
            return ((it, key, True), (it, _ORDER, True))
        return ((it, key, writes),)
    if kind is list and type(key) is int and not deletes:
        return ((it, key + len(it) * (key < 0), writes),)
    return _written([it]) if writes else _read([it], Depth.SURFACE)


def _memory_of(it: Any) -> object:
    """A view of a buffer stands for the buffer."""
    if type(it) is memoryview and "released" not in repr(it):
        return _memory_of(it.obj)
    is_an_array = type(it).__module__ == "numpy" and getattr(it, "base", None) is not None
    return _memory_of(it.base) if is_an_array else it


def _written(things: Iterable[Any]) -> list[Access]:
    natures = (Nature.CONTAINER, Nature.OPAQUE)
    return [(_memory_of(it), WHOLE, True) for it in things if _kind(type(it)).nature in natures]


def _read(things: Iterable[Any], depth: Depth) -> list[Access]:
    found: list[Access] = []
    unseen, seen = [it for it in things if type(it) not in SCALARS], set()
    for it in unseen:
        nature, dict_of, is_consumed = _kind(type(it))
        if nature is Nature.VALUE or nature is Nature.CLASS or id(it) in seen:
            continue
        seen.add(id(it))
        depth = Depth.ALL if type(it) is attrgetter else depth
        is_opened = depth > Depth.SURFACE
        if nature is Nature.CONTAINER:
            found.append((it, WHOLE, False))
        elif nature is Nature.VIEW:
            found += [(it, WHOLE, True)] * is_consumed
            is_opened = True
            if type(it) in (zip, map):
                unseen += gc.get_referents(it)[0]  # Its iterators.
            if _looks_into_items(it):
                depth = max(depth, Depth.ITEMS)
        elif nature is Nature.INSTANCE and is_opened:
            found.append((dict_of(it) if dict_of else it, WHOLE, False))
            is_opened = depth is Depth.ALL or type(it) is types.SimpleNamespace
        elif nature is not Nature.FROZEN:
            is_opened = False
            if nature is Nature.WORLD:
                found.append(OF_THE_WORLD)
            elif nature is Nature.OPAQUE:
                found.append((_memory_of(it), WHOLE, is_consumed))
            elif nature is Nature.CODE and type(it) is not types.ModuleType:
                found += _call(it, [])
        if is_opened:
            unseen += [part for part in gc.get_referents(it) if type(part) not in SCALARS]
    return found


def _looks_into_items(iterator: object) -> bool:
    kind = type(iterator)
    if kind not in (map, filter):
        return kind.__module__ == "itertools" and kind is not itertools.islice
    held = gc.get_referents(iterator)
    is_of_a_set = kind is map and type(held[0][0]) is zip  # As a run orders them.
    return not (is_of_a_set or types.FunctionType in map(type, held))


def _call(callee: Any, given: list[Any]) -> Sequence[Access]:
    kind = type(callee)
    if kind is types.MethodType:
        return _call(callee.__func__, [callee.__self__, *given])
    if kind is types.FunctionType:
        module, origin = callee.__globals__.get("__name__"), whose(callee.__globals__)
        if module == SETS and given:
            return _method(given[0], callee.__name__, given[1:])
        is_foreign = origin.runs_tasks or origin.is_tool or origin.atomic
        if not is_foreign or module in _RULED:
            return ()
        is_in_place_of_c = given and callee is getattr(type(given[0]), callee.__name__, None)
        return [OF_THE_WORLD, *_written(given[:1] if is_in_place_of_c else ())]
    if kind is partial:
        return _call(callee.func, [*callee.args, *given, *callee.keywords.values()])
    if kind in _METHODS:
        return _method(given[0], callee.__name__, given[1:]) if given else ()
    if kind in _FUNCTIONS:
        owner = callee.__self__
        if owner is None or issubclass(type(owner), types.ModuleType):
            return _function(str(callee.__module__), callee.__name__, given)
        return _method(owner, callee.__name__, given)
    if issubclass(kind, type):
        base = next(it for it in callee.__mro__ if not can_change(it))
        if base is object or issubclass(base, BaseException):
            return ()
        return _function(base.__module__, base.__name__, given)
    is_in_c = _kind(kind).nature is Nature.OPAQUE
    return _method(callee, "__call__", given) if is_in_c else ()


def _function(module: str, name: str, given: list[Any]) -> Sequence[Access]:
    if name in _OF_ATTRIBUTES and len(given) > 1:
        return _attribute(given[0], given[1], _OF_ATTRIBUTES[name])
    if module in ("builtins", "collections") and name != "open":
        if name == "print":
            in_memory = [it for it in (*given, sys.stdout) if type(it) is not io.TextIOWrapper]
            streams = [it for it in in_memory if _kind(type(it)).nature is Nature.OPAQUE]
            return [(vars(sys), "stdout", False), *_written(streams), *_read(given, Depth.ITEMS)]
        depth = Depth.SURFACE if name in _SHALLOW else Depth.ITEMS
        return () if name in _BLIND else _read(given, depth)
    found = _unknown(module, name, given)
    if module == "posix":
        found.append((globals_of(module), _ORDER, name in _OF_THE_PROCESS))
    elif module.partition(".")[0] not in sys.stdlib_module_names:
        found.append((_CLASSES, (module,), True))  # It may keep anything.
    return found


def _method(owner: Any, name: str, given: list[Any]) -> Sequence[Access]:
    kind = type(owner)
    if name in _OF_ATTRIBUTES and given:
        return _attribute(owner, given[0], _OF_ATTRIBUTES[name])
    if kind is Context and name == "run" and given:
        return [(owner, WHOLE, True), *_call(given[0], given[1:])]
    if name == "add_note":
        return _attribute(owner, "__dict__", True)
    if kind is str and name in ("format", "format_map") and re.search(r"\{\w*\.", owner):
        return _read(given, Depth.ALL)
    nature, is_written = _kind(kind).nature, name not in _READING
    if nature is Nature.CONTAINER:
        if name in _BY_KEY and given and issubclass(kind, dict):
            deletes = name in ("pop", "__delitem__")
            return _item(owner, given[0], is_written, deletes, name == "__getitem__")
        if name in _KEEPING:
            return ((owner, WHOLE, True),)
        if name in _SHALLOW or name in ("update", "__init__"):
            return [(owner, WHOLE, is_written), *_read(given, Depth.SURFACE)]
        return [(owner, WHOLE, is_written), *_read([owner, *given], Depth.ITEMS)]
    if nature is Nature.WORLD:
        return (OF_THE_WORLD, (owner, WHOLE, name in ("set_result", "set_exception", "cancel")))
    if nature is Nature.OPAQUE and kind is not types.GeneratorType:
        base = next(it for it in kind.__mro__ if not can_change(it))
        return [*_written([owner]), *_unknown(base.__module__, name, given)]
    if issubclass(kind, _UNSHARED) or name in ("__new__", "__init__", *_BLIND):
        return ()
    return _read([owner, *given], Depth.SURFACE if name in _SHALLOW else Depth.ITEMS)


def _unknown(module: str, name: str, given: list[Any]) -> list[Access]:
    if module in _ONLY_KEEP:
        return []
    if module == "_asyncio":
        return [OF_THE_WORLD]
    if module in _ONLY_READ and name != "open" and not name.endswith("_into"):
        return _read(given, Depth.ITEMS)
    found = [*_written(given), *_read(given, Depth.ITEMS if module == "_heapq" else Depth.ALL)]
    return found if module in _STATELESS else [*found, OF_THE_WORLD]
