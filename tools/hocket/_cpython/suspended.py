"""What a suspended coroutine or generator holds, and which of its locals it will never read again.

The collector lists a frame's locals and value stack, but skips a local that is unbound, so its list
does not say which variable has which value. The frame's own slots do.
"""

import gc
from collections.abc import Iterator
from itertools import compress
from types import AsyncGeneratorType, CodeType, CoroutineType, FrameType, GeneratorType
from typing import Any

import attrs

from hocket._cpython.bytecode import live_locals, variables_of
from hocket._cpython.frames import are_bound

FRAME_OF = {GeneratorType: "gi_frame", CoroutineType: "cr_frame", AsyncGeneratorType: "ag_frame"}


@attrs.frozen(eq=False)
class Layout:
    """Of a frame at one instruction."""

    code: CodeType
    offset: int
    names: tuple[str, ...]  # Of the locals that are bound, in order.
    dead: tuple[bool, ...]  # For each of those.
    counted: tuple[bool, ...]  # For all that `held_by` gives: whether it is no dead local.


def held_by(it: Any, code: CodeType) -> tuple[Any, list[Any]]:
    """Its function; and its bound locals, cells, value stack and the exception that it handles."""
    held = gc.get_referents(it)
    start = held.index(code, 2) + 1  # Python 3.11 also lists it first, or after a finalizer.
    return held[start - 2], held[start:]


_layouts: dict[tuple[object, ...], Layout] = {}  # Each keeps the id of its code valid.
_MOST_LAYOUTS = 50_000


def layout_of(frame: FrameType) -> Layout:
    code, offset = frame.f_code, frame.f_lasti
    key = (id(code), offset, *are_bound(frame, code.co_nlocals))
    if (known := _layouts.get(key)) is None:
        if len(_layouts) > _MOST_LAYOUTS:
            _layouts.clear()
        names = tuple(compress(code.co_varnames, key[2:]))
        needed = live_locals(code).get(offset, code.co_varnames)
        dead = tuple(name not in needed and name not in code.co_cellvars for name in names)
        beyond = variables_of(code) + code.co_stacksize + 2  # With an exception, and to spare.
        counted = (*(not it for it in dead), *[True] * beyond)
        known = _layouts[key] = Layout(code, offset, names, dead, counted)
    return known


def locals_of(it: Any) -> dict[str, object]:
    frame = getattr(it, FRAME_OF[type(it)])
    names = layout_of(frame).names
    return dict(zip(names, held_by(it, frame.f_code)[1], strict=False))


def knows_generators() -> bool:
    def probe(first: object, second: object) -> Iterator[None]:
        del first
        yield

    generator = probe(None, mark := object())
    next(generator)
    held = gc.get_referents(generator)
    return (
        probe.__code__ in held[2:]
        and locals_of(generator) == {"second": mark}
        and held_by(generator, probe.__code__)[0] is probe
    )
