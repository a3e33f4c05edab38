"""The ways in which an object holds state, and how to put that back where that is cheap and exact.

An object's state is split into facets: an instance of a subclass of `list` has items, a `__dict__`
and perhaps slots. No facet runs the program's own code, such as a `__getattr__` or an `__eq__`.
"""

import gc
import itertools
import re
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from operator import is_, is_not
from queue import SimpleQueue
from types import CellType, FrameType
from typing import Any

import attrs

from hocket._cpython import private
from hocket._cpython.structs import read_iterator, rewind_count
from hocket._data.text import describe

Contents = tuple[Any, ...]

UNSET: Any = object()


def itself(it: object) -> Sequence[object]:
    return (it,)


def unlabelled(contents: Contents) -> Iterable[str]:
    return [""] * len(contents)


@attrs.frozen(eq=False)
class Facet:
    read: Callable[[Any], Contents]
    write: Callable[[Any, Contents], object] | None = None  # None if only a fork undoes it.
    labels: Callable[[Contents], Iterable[str]] = unlabelled  # Such as ".name" or "[3]".
    constant: bool = False
    # How many of the first contents are made by `read`, and so are compared by value.
    measured: int = 0
    # Gives objects that refer directly to all of the contents, if there are such.
    holders: Callable[[Any], Sequence[object]] | None = None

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
    return [*unlabelled(keys), *(f"[{describe(key, 40)}]" for key in keys)]


def _dotted(contents: Contents) -> Iterable[str]:
    keys = contents[: len(contents) // 2]
    return [*unlabelled(keys), *(f".{key}" for key in keys)]


def collection(kind: Any, fill: Callable[[Any, Contents], object] | None = None) -> Facet:
    def write(it: object, contents: Contents) -> None:
        kind.clear(it)
        assert fill is not None
        fill(it, contents)

    return Facet(lambda it: (*kind.__iter__(it),), fill and write, _indexed, not fill, 0, itself)


def mapping(kind: Any) -> Facet:
    keys, values = kind.keys, kind.values

    def write(it: object, contents: Contents) -> None:
        size, wanted = len(contents) // 2, pairs(contents)
        if kind.__len__(it) == size and all(map(is_, keys(it), contents)):
            wanted = list(itertools.compress(wanted, map(is_not, values(it), contents[size:])))
        else:
            kind.clear(it)
        for key, value in wanted:
            kind.__setitem__(it, key, value)

    return Facet(lambda it: (*keys(it), *values(it)), write, _keyed, holders=itself)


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
    return Facet(read, write, lambda _: names, constant, holders=itself)


def fields_of(kind: type, *names: str, constant: bool = False) -> Facet:
    return fields([vars(kind)[name] for name in names], constant)


def _names_of(it: object) -> Any:
    return object.__getattribute__(it, "__dict__")


def _attributes(names_of: Callable[[Any], dict[str, Any]]) -> Facet:
    def read(it: object) -> Contents:
        names = names_of(it)
        return (*names, *names.values())

    def write(it: object, contents: Contents) -> None:
        names = names_of(it)
        names.clear()
        names.update(pairs(contents))

    return Facet(read, write, _dotted)


def _write_lock(lock: Any, contents: Contents) -> None:
    lock.acquire(blocking=False) if contents[0] else lock.release()


def _depth(lock: object) -> Contents:
    return (int(RLOCK.__repr__(lock).partition("count=")[2].split()[0]),)


def _write_depth(lock: Any, contents: Contents) -> None:
    if _depth(lock)[0]:
        private.release_fully(lock)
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


def suspended(frame_name: str) -> Facet:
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
    return not form or "O" in re.sub(":[^:]*:", "", form)  # Less the names of its fields.


def _write_bytes(it: bytearray, contents: Contents) -> None:
    bytearray.__setitem__(it, slice(None), contents[0])


def text_in_memory(kind: Any) -> Facet:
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


RLOCK: Any = type(threading.RLock())
HELD = Facet(lambda it: tuple(gc.get_referents(it)), constant=True)
POSITION = Facet(_read_position, measured=1)

INSTANCE_DICT = attrs.evolve(_attributes(_names_of), holders=lambda it: (it, _names_of(it)))
ITERATOR = Facet(read_iterator, measured=1)
BUFFER = Facet(_read_buffer, measured=3)
BASE = Facet(lambda it: (it.base,), constant=True)
CACHE = Facet(_read_cache, _write_cache, measured=1)
COUNT = Facet(read_iterator, rewind_count, measured=1)
BYTES = Facet(_read_buffer, _write_bytes, measured=3)
CELL = attrs.evolve(fields_of(CellType, "cell_contents"), labels=unlabelled)
LOCK = Facet(lambda it: (it.locked(),), _write_lock, measured=1)
DEPTH = Facet(_depth, _write_depth, measured=1)
QUEUE = Facet(lambda it: _write_queue(it, _drain(it)), _write_queue, _indexed)
THREAD_LOCAL = _attributes(lambda it: threading.local.__getattribute__(it, "__dict__"))
