"""What lists, dicts, sets and iterators keep in C, and show through no attribute."""

import ctypes
import gc
import itertools
import sys
from collections.abc import Callable, Collection
from functools import partial
from operator import is_, itemgetter
from typing import Any

POINTER = ctypes.sizeof(ctypes.c_void_p)
_HEADER = object.__basicsize__
_word_at = ctypes.c_size_t.from_address
# All of memory, by the word. It is several times quicker to read than through ctypes.
WORDS = (
    memoryview((ctypes.c_char * (sys.maxsize + 1 - POINTER)).from_address(0)).cast("B").cast("P")
)


class _Set(ctypes.Structure):
    _fields_ = (
        *[(name, ctypes.c_ssize_t) for name in ("fill", "used", "mask")],
        ("table", ctypes.POINTER(ctypes.c_ssize_t)),
        *[(name, ctypes.c_ssize_t) for name in ("hash", "finger")],
    )


def addresses_of(items: list[Any]) -> bytes:
    return ctypes.string_at(_word_at(id(items) + _HEADER + POINTER).value, POINTER * len(items))


def knows_lists() -> bool:
    items = [None, knows_lists]
    sizes = [_word_at(id(items) + _HEADER + POINTER * word).value for word in (0, 2)]
    wanted = b"".join(id(it).to_bytes(POINTER, sys.byteorder) for it in items)
    return sizes == [2, 2] and addresses_of(items) == wanted


def has_a_version(it: object) -> bool:
    """A dict counts its changes until Python 3.14, unless its values lie in an instance."""
    is_counted = type(it) is dict and sys.version_info < (3, 14)
    return is_counted and not _word_at(id(it) + _HEADER + 2 * POINTER + 8).value


def versions_of(dicts: list[Any]) -> Callable[[], Any]:
    """Gives a function that reads them, for as long as the dicts live."""
    places = [(id(it) + _HEADER + POINTER) // POINTER for it in dicts]
    return partial(itemgetter(*places), WORDS) if places else tuple


def knows_dicts() -> bool:
    version = versions_of([names := {"one": 1}])
    before, names["one"] = version(), 2
    return version() > before if has_a_version(names) else sys.version_info >= (3, 14)


def table_of(members: Collection[object]) -> tuple[int, ...]:
    """Where a set's next `pop` begins, which of its slots have been used, and their hashes."""
    inside = _Set.from_address(id(members) + _HEADER)
    entries = inside.table[: 2 * (inside.mask + 1)]
    return (inside.finger, *map(bool, entries[::2]), *entries[1::2])


def knows_sets() -> bool:
    small = {1, 2, 5}
    small.pop()
    inside = _Set.from_address(id(small) + _HEADER)
    is_within = id(small) < ctypes.addressof(inside.table.contents) < id(small) + set.__basicsize__
    return is_within and table_of(small) == (2, 0, 1, 1, 0, 0, 1, 0, 0, 0, -1, 2, 0, 0, 5, 0, 0)


def read_iterator(it: object) -> tuple[Any, ...]:
    """Its memory and what it holds, since its position can be neither asked for nor set."""
    size = type(it).__basicsize__ - _HEADER
    return (ctypes.string_at(id(it) + _HEADER, size), *gc.get_referents(it))


def without_addresses(contents: tuple[Any, ...]) -> tuple[Any, ...]:
    """An iterator's memory holds the addresses of the objects that follow it here."""
    memory, *held = contents
    for it in held if type(memory) is bytes else ():
        memory = memory.replace(id(it).to_bytes(POINTER, sys.byteorder), b"*" * POINTER)
    return (memory, *held)


def read_resumption(it: object) -> tuple[Any, ...]:
    """What `asend` or `athrow` gave: two references and a flag. Later bytes are never set."""
    memory, *held = without_addresses(read_iterator(it))
    return (memory[: 2 * POINTER + 4], *held)


def rewind_count(counter: object, contents: tuple[Any, ...]) -> None:
    """Libraries number their objects with one. By ones, all that moves is its first word."""
    (memory, *held), (before, *was_held) = read_iterator(counter), contents
    if memory[POINTER:] != before[POINTER:] or not all(map(is_, held, was_held)):
        raise ValueError("it counts in objects")
    ctypes.memmove(id(counter) + _HEADER, before, POINTER)


def knows_iterators() -> bool:
    first_word = read_iterator(itertools.count(1_234_567))[0][:POINTER]
    return int.from_bytes(first_word, sys.byteorder) == 1_234_567
