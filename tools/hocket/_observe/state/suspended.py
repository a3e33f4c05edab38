"""What a suspended coroutine or generator holds, and which of its locals it will never read again.

The collector lists a frame's locals and value stack, but skips a local that is unbound, so its list
does not say which variable has which value. The frame's own slots do.
"""

import dis
import gc
from functools import lru_cache
from itertools import compress
from types import AsyncGeneratorType, CodeType, CoroutineType, FrameType, GeneratorType
from typing import Any, NamedTuple

from hocket._core.frames import are_bound

FRAME_OF = {GeneratorType: "gi_frame", CoroutineType: "cr_frame", AsyncGeneratorType: "ag_frame"}

_NEVER_FALLS_THROUGH = frozenset(
    {"RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE"}
    | {"JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"}
)
_JUMPS = frozenset({*dis.hasjrel, *dis.hasjabs})
_READS_ANY_LOCAL = frozenset({"locals", "vars", "dir", "eval", "exec", "super"})


class Layout(NamedTuple):
    """Of the locals that are bound, in order."""

    names: tuple[str, ...]
    live: tuple[bool, ...]
    dead: tuple[bool, ...]
    live_names: str


def held_by(it: Any, code: CodeType) -> tuple[Any, list[Any]]:
    """Its function; and its bound locals, cells, value stack and the exception that it handles."""
    held = gc.get_referents(it)
    start = held.index(code, 2) + 1  # Python 3.11 also lists it first, or after a finalizer.
    return held[start - 2], held[start:]


_layouts: dict[tuple[object, ...], tuple[Layout, CodeType]] = {}  # The code keeps its id valid.
_MOST_LAYOUTS = 50_000


def layout_of(frame: FrameType) -> Layout:
    code, offset = frame.f_code, frame.f_lasti
    key = (id(code), offset, *are_bound(frame, code.co_nlocals))
    if (known := _layouts.get(key)) is None:
        if len(_layouts) > _MOST_LAYOUTS:
            _layouts.clear()
        names = tuple(compress(code.co_varnames, key[2:]))
        needed = _live_locals(code).get(offset, code.co_varnames)
        live = tuple(name in needed or name in code.co_cellvars for name in names)
        dead = tuple(not it for it in live)
        known = _layouts[key] = Layout(names, live, dead, " ".join(compress(names, live))), code
    return known[0]


def locals_of(it: Any) -> dict[str, object]:
    frame = getattr(it, FRAME_OF[type(it)])
    names = layout_of(frame).names
    return dict(zip(names, held_by(it, frame.f_code)[1], strict=False))


@lru_cache(maxsize=10_000)
def _live_locals(code: CodeType) -> dict[int, frozenset[str]]:
    """For each instruction, the locals that some path from it reads before it writes them."""
    if not _READS_ANY_LOCAL.isdisjoint(code.co_names):
        return {}
    bytecode: Any = dis.Bytecode(code)
    instructions = list(bytecode)
    live = dict.fromkeys((it.offset for it in instructions), frozenset[str]())
    changed = True
    while changed:
        changed, following = False, frozenset[str]()
        for it in reversed(instructions):
            names = frozenset[str]() if it.opname in _NEVER_FALLS_THROUGH else following
            if it.opcode in _JUMPS:
                names |= live[it.argval]
            if "FAST" in it.opname:  # Some instructions name two locals. Deleting one reads it.
                used = [it.argval] if isinstance(it.argval, str) else it.argval
                only_stores = it.opname in ("STORE_FAST", "STORE_FAST_STORE_FAST")
                names = names.difference(used) if only_stores else names.union(used)
            for handler in bytecode.exception_entries:
                if handler.start <= it.offset < handler.end:
                    names |= live[handler.target]
            changed |= names != live[it.offset]
            following = live[it.offset] = names
    return live
