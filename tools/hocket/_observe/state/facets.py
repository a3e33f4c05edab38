"""What each kind of object holds, and how to put that back where that is cheap and exact.

An object's state is split into facets: an instance of a subclass of `list` has items, a `__dict__`
and perhaps slots. No facet runs the program's own code, such as a `__getattr__` or an `__eq__`.
"""

import ctypes
import gc
import io
import itertools
import sys
import threading
import weakref
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import _lru_cache_wrapper, partial
from operator import attrgetter, is_, is_not, itemgetter
from queue import SimpleQueue
from types import (
    AsyncGeneratorType,
    BuiltinFunctionType,
    CellType,
    CoroutineType,
    FrameType,
    FunctionType,
    GeneratorType,
    MappingProxyType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any

import attrs

from hocket._data.text import describe

Contents = tuple[Any, ...]

UNSET: Any = object()
_POINTER = ctypes.sizeof(ctypes.c_void_p)
_PROBE = 1_234_567


def _unlabelled(contents: Contents) -> Iterable[str]:
    return [""] * len(contents)


@attrs.frozen(eq=False)
class Facet:
    read: Callable[[Any], Contents]
    write: Callable[[Any, Contents], object] | None = None  # None if only a fork undoes it.
    labels: Callable[[Contents], Iterable[str]] = _unlabelled  # Such as ".name" or "[3]".
    constant: bool = False
    # How many of the first contents are made by `read`, and so are compared by value.
    measured: int = 0

    def same(self, one: Contents, other: Contents) -> bool:
        start = self.measured
        return (
            len(one) == len(other)
            and one[:start] == other[:start]
            and all(map(is_, one[start:], other[start:]))
        )


def pairs(contents: Contents) -> Iterable[tuple[Any, Any]]:
    """A mapping's contents are its keys, and then its values."""
    return zip(contents[: len(contents) // 2], contents[len(contents) // 2 :], strict=True)


def _indexed(contents: Contents) -> Iterable[str]:
    return (f"[{index}]" for index in range(len(contents)))


def _keyed(contents: Contents) -> Iterable[str]:
    keys = contents[: len(contents) // 2]
    return [*_unlabelled(keys), *(f"[{describe(key, 40)}]" for key in keys)]


def _dotted(contents: Contents) -> Iterable[str]:
    keys = contents[: len(contents) // 2]
    return [*_unlabelled(keys), *(f".{key}" for key in keys)]


def _collection(kind: Any, fill: Callable[[Any, Contents], object] | None = None) -> Facet:
    def write(it: object, contents: Contents) -> None:
        kind.clear(it)
        assert fill is not None
        fill(it, contents)

    return Facet(lambda it: (*kind.__iter__(it),), fill and write, _indexed, constant=not fill)


def _mapping(kind: Any) -> Facet:
    keys, values = kind.keys, kind.values

    def write(it: object, contents: Contents) -> None:
        size, wanted = len(contents) // 2, pairs(contents)
        if kind.__len__(it) == size and all(map(is_, keys(it), contents)):
            wanted = list(itertools.compress(wanted, map(is_not, values(it), contents[size:])))
        else:
            kind.clear(it)
        for key, value in wanted:
            kind.__setitem__(it, key, value)

    return Facet(lambda it: (*keys(it), *values(it)), write, _keyed)


def fields(descriptors: Sequence[Any], constant: bool = False) -> Facet:
    """Slots, or the attributes of a type that is written in C."""
    getters = [descriptor.__get__ for descriptor in descriptors]

    def read(it: object) -> Contents:
        contents = []
        for get in getters:
            try:
                contents.append(get(it))
            except (AttributeError, ValueError):  # An empty cell raises the second.
                contents.append(UNSET)
        return tuple(contents)

    def write(it: object, contents: Contents) -> None:
        for descriptor, now, value in zip(descriptors, read(it), contents, strict=True):
            if now is not value:
                descriptor.__delete__(it) if value is UNSET else descriptor.__set__(it, value)

    names = [f".{descriptor.__name__}" for descriptor in descriptors]
    return Facet(read, write, lambda _: names, constant)


def _fields_of(kind: type, *names: str, constant: bool = False) -> Facet:
    return fields([vars(kind)[name] for name in names], constant)


def _attributes(names_of: Callable[[Any], dict[str, Any]]) -> Facet:
    def read(it: object) -> Contents:
        names = names_of(it)
        return (*names, *names.values())

    def write(it: object, contents: Contents) -> None:
        names = names_of(it)
        names.clear()
        names.update(pairs(contents))

    return Facet(read, write, _dotted)


def _write_namespace(
    now: Any, contents: Contents, put: Callable[..., object], remove: Callable[..., object]
) -> None:
    """Name by name, since other threads may be running its code."""
    saved = dict(pairs(contents))
    for name in now.keys() - saved.keys():
        remove(name)
    for name, value in saved.items():
        if now.get(name, UNSET) is not value:
            put(name, value)


def _write_globals(names: dict[str, Any], contents: Contents) -> None:
    def remove(name: str) -> None:
        # A second import of a submodule would not bind it in its package again.
        if sys.modules.get(f"{names.get('__name__')}.{name}") is not names[name]:
            del names[name]

    _write_namespace(names, contents, names.__setitem__, remove)


def _read_class(kind: type) -> Contents:
    names = vars(kind)
    return (*names, *names.values())


def _write_class(kind: type, contents: Contents) -> None:
    put, remove = partial(type.__setattr__, kind), partial(type.__delattr__, kind)
    _write_namespace(vars(kind), contents, put, remove)


def _write_lock(lock: Any, contents: Contents) -> None:
    lock.acquire(blocking=False) if contents[0] else lock.release()


def _depth(lock: object) -> Contents:
    return (int(_RLOCK.__repr__(lock).partition("count=")[2].split()[0]),)


def _write_depth(lock: Any, contents: Contents) -> None:
    if _depth(lock)[0]:
        lock._release_save()  # Whichever thread holds it.
    for _ in range(contents[0]):
        lock.acquire()


def _drain(queue: SimpleQueue[object]) -> Contents:
    return tuple(queue.get_nowait() for _ in range(queue.qsize()))


def _write_queue(queue: SimpleQueue[object], contents: Contents) -> Contents:
    _drain(queue)
    for item in contents:
        queue.put(item)
    return contents


def _read_cache(wrapper: Any) -> Contents:
    """An unbounded cache is a dict. A bounded one is a list in C."""
    info, held = wrapper.cache_info(), gc.get_referents(wrapper)
    held = [it for it in held if it is not vars(wrapper)]
    if info.maxsize is None:
        return (0, *held)
    links = [it for it in held if type(it) is dict][-1]
    return (info.currsize and info.misses, *sorted((it for it in held if it is not links), key=id))


def _write_cache(wrapper: Any, contents: Contents) -> None:
    if contents[0]:
        raise ValueError("only an empty one can be put back")
    wrapper.cache_clear()


def _struct(it: object) -> tuple[int, int]:
    return id(it) + object.__basicsize__, type(it).__basicsize__ - object.__basicsize__


def _read_struct(it: object) -> Contents:
    """An iterator's position can be neither asked for nor set, so its memory is read."""
    return (ctypes.string_at(*_struct(it)), *gc.get_referents(it))


def _write_count(counter: Any, contents: Contents) -> None:
    """Libraries number their objects with one. By ones, all that moves is its first word."""
    (memory, *held), (before, *was_held) = _read_struct(counter), contents
    probe = _read_struct(itertools.count(_PROBE))[0]
    if int.from_bytes(probe[:_POINTER], sys.byteorder) != _PROBE:
        raise ValueError("this Python lays it out in another way")
    if memory[_POINTER:] != before[_POINTER:] or not all(map(is_, held, was_held)):
        raise ValueError("it counts in objects")
    ctypes.memmove(_struct(counter)[0], before, _POINTER)


def without_addresses(contents: Contents) -> Contents:
    """An iterator's memory holds the addresses of the objects that follow it here."""
    memory, *held = contents
    for it in held if type(memory) is bytes else ():
        memory = memory.replace(id(it).to_bytes(_POINTER, sys.byteorder), b"*" * _POINTER)
    return (memory, *held)


def _suspended(frame_name: str) -> Facet:
    """The collector sees a frame's locals, cells and value stack, less those that are unbound."""

    def read(it: object) -> Contents:
        frame = getattr(it, frame_name)
        held = (part for part in gc.get_referents(it) if type(part) is not FrameType)
        return (frame and frame.f_lasti, *held)

    return Facet(read, measured=1)


def _read_buffer(it: Any) -> Contents:
    try:
        with memoryview(it) as view:
            return (b"" if view.readonly else view.tobytes(), view.shape, view.format)
    except (TypeError, ValueError, BufferError):
        return (b"", (), "")


def hides_its_items(buffer: Any) -> bool:
    """As an array of objects does, or one whose type no buffer can describe."""
    form = _read_buffer(buffer)[2]
    return not form or "O" in form


def _write_bytes(it: bytearray, contents: Contents) -> None:
    bytearray.__setitem__(it, slice(None), contents[0])


def _text_in_memory(kind: Any) -> Facet:
    def read(file: Any) -> Contents:
        return (None if file.closed else kind.__getstate__(file)[:-1],)

    def write(file: Any, contents: Contents) -> None:
        kind.__init__(file)
        kind.__setstate__(file, (*contents[0], None))

    return Facet(read, write, measured=1)


def _read_position(file: Any) -> Contents:
    """What is written to a log is output, and a program cannot read it back through that file."""
    with suppress(OSError, ValueError):
        if file.readable() and file.seekable() and file not in (sys.stdout, sys.stderr):
            return (file.tell(),)
    return (None,)


_RLOCK: Any = type(threading.RLock())
_HELD = Facet(lambda it: tuple(gc.get_referents(it)), constant=True)
_POSITION = Facet(_read_position, measured=1)
_SEQUENCES: list[Any] = [[], (), "", "é", b"", range(0)]
_ITERATORS: list[type] = [
    *(type(iter(sequence)) for sequence in _SEQUENCES),
    *(type(reversed([])), reversed, enumerate),
    *(itertools.cycle, itertools.repeat, itertools.islice, itertools.chain),
]

INSTANCE_DICT = _attributes(lambda it: object.__getattribute__(it, "__dict__"))
GLOBALS = Facet(lambda names: (*names, *names.values()), _write_globals, _dotted)
CLASS = Facet(_read_class, _write_class, _dotted)
ITERATOR = Facet(_read_struct, measured=1)
BUFFER = Facet(_read_buffer, measured=3)
CACHE = Facet(_read_cache, _write_cache, measured=1)

BUILT_IN: dict[type, tuple[Facet, ...]] = {
    object: (),
    ModuleType: (),
    list: (_collection(list, list.extend),),
    deque: (_collection(deque, deque.extend),),
    set: (_collection(set, set.update),),
    tuple: (_collection(tuple),),
    frozenset: (_collection(frozenset),),
    dict: (_mapping(dict),),
    defaultdict: (_mapping(dict), _fields_of(defaultdict, "default_factory")),
    OrderedDict: (_mapping(OrderedDict),),
    CellType: (attrs.evolve(_fields_of(CellType, "cell_contents"), labels=_unlabelled),),
    FunctionType: (
        _fields_of(FunctionType, "__defaults__", "__kwdefaults__"),
        _fields_of(FunctionType, "__closure__", constant=True),
    ),
    partial: (_fields_of(partial, "func", "args", "keywords", constant=True),),
    MethodType: (_fields_of(MethodType, "__func__", "__self__", constant=True),),
    BuiltinFunctionType: (Facet(lambda it: (it.__name__, it.__self__), constant=True),),
    MethodWrapperType: (Facet(lambda it: (it.__name__, it.__self__), constant=True),),
    property: (_fields_of(property, "fget", "fset", "fdel", constant=True),),
    staticmethod: (_fields_of(staticmethod, "__func__", constant=True),),
    classmethod: (_fields_of(classmethod, "__func__", constant=True),),
    BaseException: (_fields_of(BaseException, "args", "__cause__", "__context__"),),
    weakref.ref: (Facet(lambda it: (weakref.ref.__call__(it),), constant=True),),
    **dict.fromkeys([MappingProxyType, slice, zip, map, filter, itemgetter, attrgetter], (_HELD,)),
    **dict.fromkeys([type({}.keys()), type({}.values()), type({}.items())], (_HELD,)),
    **dict.fromkeys(_ITERATORS, (ITERATOR,)),
    itertools.count: (Facet(_read_struct, _write_count, measured=1),),
    GeneratorType: (_suspended("gi_frame"),),
    CoroutineType: (_suspended("cr_frame"),),
    AsyncGeneratorType: (_suspended("ag_frame"),),
    ContextVar: (Facet(lambda it: (it.get(None), *gc.get_referents(it)), constant=True),),
    _lru_cache_wrapper: (CACHE,),
    type(threading.Lock()): (Facet(lambda it: (it.locked(),), _write_lock, measured=1),),
    _RLOCK: (Facet(_depth, _write_depth, measured=1),),
    threading.local: (_attributes(lambda it: threading.local.__getattribute__(it, "__dict__")),),
    SimpleQueue: (Facet(lambda it: _write_queue(it, _drain(it)), _write_queue, _indexed),),
    bytearray: (Facet(_read_buffer, _write_bytes, measured=3),),
    io.StringIO: (_text_in_memory(io.StringIO),),
    io.BytesIO: (_text_in_memory(io.BytesIO),),
    **dict.fromkeys([io.TextIOWrapper, io.BufferedReader, io.BufferedRandom], (_POSITION,)),
}
