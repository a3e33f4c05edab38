"""Tells whether two states are equal, by a digest of all that can be reached from them.

Objects are numbered in the order in which they are met, so addresses do not count, and aliasing
does. What outlives the run counts by identity, and by its contents only once it has changed. So
digests compare within one search in one process.
"""

import ctypes
import hashlib
import sys
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any, NamedTuple

from hocket._observe.state.apart import apart_from_the_run
from hocket._observe.state.facets import UNSET
from hocket._observe.state.leftovers import Leftovers
from hocket._observe.state.shapes import SCALARS, can_change, shape_of

_POINTER = ctypes.sizeof(ctypes.c_void_p)


class Fingerprint(NamedTuple):
    digest: bytes | None  # None for a state that is equal to no other.
    size: int  # The references that were followed.
    obstacle: str = ""  # Why there is no digest.


@apart_from_the_run()
def fingerprint(
    roots: Iterable[object],
    leftovers: Leftovers,
    limit: int,
    normalise: Callable[[float], object] = float.hex,
) -> Fingerprint:
    """`normalise` gives what counts of a float, such as a deadline's distance from now."""
    queue: list[Any] = list(roots)
    tokens: list[object] = []
    for saved in sorted(leftovers.changed(), key=lambda it: (id(it.object), id(it.facet))):
        contents = saved.now()
        tokens += (id(saved.object), len(contents))
        queue += contents
    lasting, numbers = leftovers.reach.objects, dict[int, int]()
    for it in queue:
        kind = type(it)
        if kind in SCALARS:
            is_long = kind is int and it.bit_length() > 64  # `repr` refuses the longest.
            tokens.append([normalise(it)] if kind is float else [[hex(it)]] if is_long else (it,))
            continue
        key, shape = id(it), shape_of(kind)
        if shape.kind == "value":
            tokens.append(repr(it))
        elif key in numbers:
            tokens.append(-numbers[key])
        elif it is UNSET or (key in lasting and shape.kind in ("open", "namespace")):
            tokens.append(key)
        elif shape.kind == "opaque" and key not in lasting:
            return Fingerprint(None, len(queue), f"Hocket cannot see into a {kind.__name__}")
        else:
            numbers[key] = len(numbers) + 1
            tokens.append(id(kind) if shape.kind in ("open", "per run") else key)
            if shape.kind == "namespace" and _is_local_class(it):
                queue += vars(it).values()
            elif _is_local_class(kind):
                queue.append(kind)
            if kind is FunctionType:
                tokens.append(id(it.__code__))
            for facet in shape.facets:
                contents = facet.read(it)
                tokens.append(len(contents))
                queue += _without_addresses(contents) if facet.measured else contents
        if len(queue) > limit:
            return Fingerprint(None, len(queue), "the state is too large to compare")
    digest = hashlib.blake2b(ascii(tokens).encode(), digest_size=16).digest()
    return Fingerprint(digest, len(queue))


def _is_local_class(it: Any) -> bool:
    return isinstance(it, type) and can_change(it) and "<locals>" in it.__qualname__


def _without_addresses(contents: tuple[Any, ...]) -> tuple[Any, ...]:
    """An iterator's memory holds the addresses of the objects that follow it here."""
    memory, *held = contents
    if type(memory) is bytes:
        for it in held:
            memory = memory.replace(id(it).to_bytes(_POINTER, sys.byteorder), b"*" * _POINTER)
    return (memory, *held)
