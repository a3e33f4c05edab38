"""What counts of an object when two states are compared.

`facets` reads objects so that they can be put back. Here every detail that a program could notice
must show, and no address may. A reader gives an object's type and what the object holds.
"""

import gc
import logging
import re
import sys
import types
from collections.abc import Callable, Collection, Mapping, Sequence
from contextvars import Context
from functools import lru_cache
from inspect import CO_ITERABLE_COROUTINE
from itertools import compress
from typing import Any

from hocket._cpython.structs import table_of, without_addresses
from hocket._cpython.suspended import FRAME_OF, Layout, held_by, layout_of
from hocket._engine import Strand
from hocket._state import facets
from hocket._state.classes import can_change, class_name, slots_of
from hocket._state.digests import code_name, digest_of
from hocket._world.sets import SET_LAYOUTS

# Details that keep equal states apart, and so are left out unless the program looks at them.
DEAD_LOCALS = "dead locals"
CHECKPOINT_COUNTS = "counts of checkpoints"
PEAK_BUFFERS = "peaks of buffers"
_BY_VALUE = {hash(kind.__hash__) for kind in (int, float, complex, range, tuple, frozenset)}


class Notes:
    """What the readers of one state tell the walker, and each other."""

    def __init__(self, details: set[str], labels: Mapping[int, str]) -> None:
        self.details, self.labels = details, labels
        self.sets: list[Collection[object]] = []  # Their members have yet to be put in order.
        self.bags: list[Collection[object]] = []  # Likewise, by their `repr`.
        self.dead: list[object] = []  # The values of locals that no path reads again.
        self.generators: set[int] = set()
        self.managed: set[int] = set()  # Those of them that a `with` block will finish.
        self.summaries: dict[int, Sequence[object]] = {}  # By id, what stands for a coroutine.


Reader = Callable[[Any, Notes], Sequence[object]]


def _references_to_a_dict() -> int:
    owner = types.SimpleNamespace()
    names = vars(owner)
    return sys.getrefcount(names)


_ONLY_ITS_OWNERS = _references_to_a_dict()


class Opaque(Exception):
    """The state cannot be compared. The text says why."""

    size = 0  # The references that had been followed.


_OF_LOGGING = ("manager", "parent", "_cache")
ADDRESS = re.compile(" at 0x[0-9a-fA-F]+")


def refuse(it: object, _: Notes) -> Sequence[object]:
    raise Opaque(f"Hocket cannot see into an object of type {type(it).__name__}")


def attributes_of(kind: type) -> Reader:
    """Of a class that is written in Python. The collector gives its slots, and then its type."""
    slots = slots_of(kind)
    filled, by_name = len(slots) + 1, facets.fields(slots).read
    get = object.__getattribute__

    def with_slots(it: object, _: Notes) -> Sequence[object]:
        held = gc.get_referents(it)
        return held if len(held) == filled else (*held, *by_name(it))

    def with_both(it: object, _: Notes) -> Sequence[object]:
        return (kind, get(it, "__dict__"), *by_name(it))

    def with_a_dict(it: object, _: Notes) -> Sequence[object]:
        names = get(it, "__dict__")
        # A dict that something else holds too needs a number, so that the aliasing shows.
        if sys.getrefcount(names) == _ONLY_ITS_OWNERS:
            try:
                return (kind, "\0".join(names), *names.values())
            except TypeError:
                pass
        return (kind, names)

    if not kind.__dictoffset__:
        return with_slots if can_change(kind) else lambda *_: (kind,)
    return with_both if slots else with_a_dict


def iterator(it: Any, _: Notes) -> Sequence[object]:
    """What it has yet to give, and what it gives that from, which may still change."""
    try:
        _, *rest = it.__reduce__()
    except RuntimeError:  # Its collection has changed size, so it can only raise this again.
        rest = ["stale"]
    return (type(it), *rest, *gc.get_referents(it))


def file(it: Any, _: Notes) -> Sequence[object]:
    if not it.closed and it.readable() and it not in (sys.stdout, sys.stderr):
        raise Opaque("Hocket cannot see into a file that is open for reading")
    return (type(it), repr(getattr(it, "name", None)), it.closed)


def a_class(kind: type, _: Notes) -> Sequence[object]:
    if name := class_name(kind):
        return (name,)
    names = vars(kind)
    return (type(kind), kind.__qualname__, kind.__bases__, *names, *names.values())


def function(it: types.FunctionType, _: Notes) -> Sequence[object]:
    start = (code_name(it.__code__), it.__globals__, it.__name__, it.__doc__)
    if it.__defaults__ or it.__kwdefaults__ or vars(it):
        return (*start, it.__closure__, it.__defaults__, it.__kwdefaults__, vars(it))
    return (*start, *(it.__closure__ or ()))


def context(it: Context, _: Notes) -> Sequence[object]:
    """Its order follows addresses."""
    return (Context, *sorted(it.items(), key=lambda item: item[0].name)) if it else (Context,)


def by_facets(kind: type, known: Sequence[facets.Facet]) -> Reader:
    return lambda it, _: [
        kind,
        *(without_addresses(one.read(it)) if one.measured else one.read(it) for one in known),
    ]


def text(it: object, _: Notes) -> Sequence[object]:
    return (type(it), repr(it), getattr(it, "tzinfo", None))


def array(it: Any, _: Notes) -> Sequence[object]:
    """NumPy's. A view counts with the array that it is of, and its place in that."""
    base, start = it.base, it.__array_interface__["data"][0]
    if it.dtype.hasobject or type(base) not in (type(it), type(None)):
        refuse(it, _)
    offset = 0 if base is None else start - base.__array_interface__["data"][0]
    layout = repr((it.dtype, it.shape, it.strides, it.flags.writeable, offset))
    return (type(it), layout, it.tobytes(), base)


def match(it: re.Match[Any], _: Notes) -> Sequence[object]:
    return (re.Match, it.re, it.string, it.regs, it.pos, it.endpos, it.lastindex)


def logger(it: logging.Logger, _: Notes) -> Sequence[object]:
    return (type(it), *(pair for pair in vars(it).items() if pair[0] not in _OF_LOGGING))


def strand(it: Strand, _: Notes) -> Sequence[object]:
    return (Strand, it.kind, it.ready, it.task, getattr(it, "action", None))


def exception(it: BaseException, _: Notes) -> Sequence[object]:
    """The collector adds its arguments, notes, cause, context and traceback."""
    kind: Any = type(it)
    own = members_of(kind).read(it)
    return (kind, vars(it), *own, it.__cause__, *gc.get_referents(it))


@lru_cache(maxsize=1_000)
def members_of(kind: type) -> facets.Facet:
    return facets.fields(
        [
            it
            for base in kind.__mro__
            for it in vars(base).values()
            if type(it) is types.MemberDescriptorType and it.__objclass__ is base
        ]
    )


def traceback(it: types.TracebackType, notes: Notes) -> Sequence[object]:
    held = gc.get_referents(it.tb_frame) if DEAD_LOCALS in notes.details else ()
    kept_alive = [part for part in held if type(part) is not types.FrameType]
    return (types.TracebackType, it.tb_frame.f_code, it.tb_lasti, it.tb_next, *kept_alive)


def members(it: Collection[object], notes: Notes) -> Sequence[object]:
    if SET_LAYOUTS in notes.details and (table := table_if_it_counts(it, notes)):
        return (type(it), table, *it)
    if len(it) < 2:
        return (type(it), *it)
    notes.sets.append(it)
    return (type(it), None, None)


def table_if_it_counts(it: Collection[object], notes: Notes) -> tuple[int, ...]:
    """A set of numbers is iterated by its table, which shows what it has held before."""
    counts = SET_LAYOUTS in notes.details and all(hash(type(x).__hash__) in _BY_VALUE for x in it)
    return table_of(it) if counts else ()


def frame_of(it: Any, notes: Notes) -> Sequence[object]:
    """Of a coroutine or a generator."""
    if id(it) in notes.summaries:
        return notes.summaries[id(it)]
    kind = type(it)
    frame = getattr(it, FRAME_OF[kind])
    if frame is None:
        return (kind,)
    layout = layout_of(frame)
    owner, held = held_by(it, code := layout.code)
    if kind is not types.CoroutineType:
        if not code.co_flags & CO_ITERABLE_COROUTINE:
            notes.generators.add(id(it))
    elif it.cr_await is not None and held[-1] is None:
        held.pop()  # It has handled an exception, and handles none now.
    if DEAD_LOCALS in notes.details:
        return (_place_in(layout), owner.__globals__, " ".join(layout.names), *held)
    notes.dead += compress(held, layout.dead)
    return (_place_in(layout), owner.__globals__, *compress(held, layout.counted))


@lru_cache(maxsize=50_000)
def _place_in(layout: Layout) -> bytes:
    live = [*compress(layout.names, layout.counted)]
    return digest_of([code_name(layout.code), layout.offset, live])
