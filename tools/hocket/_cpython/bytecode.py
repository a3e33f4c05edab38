"""What a function's instructions show of its flow of control, stack, locals and stores."""

import dis
import re
import sys
from collections.abc import Iterable, Set
from functools import cache, lru_cache
from itertools import dropwhile, islice, pairwise
from types import CodeType, FrameType
from typing import Any, NamedTuple

from hocket._cpython.analyses import analysis

# From Python 3.14 the end of an `async for` names its start, but does not go there.
_JUMPS = frozenset({*dis.hasjrel, *dis.hasjabs}) - {dis.opmap["END_ASYNC_FOR"]}
_NEVER_FALLS_THROUGH = frozenset(
    {"RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE"}
    | {"JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"}
)
LIST_EXTEND, _IMPORT = dis.opmap["LIST_EXTEND"], dis.opmap["IMPORT_NAME"]
_LOADING = frozenset(map(dis.opmap.get, ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")))
_STORING = frozenset({dis.opmap["STORE_ATTR"]})
_SHARED_STORES = ("STORE_ATTR", "STORE_SUBSCR", "STORE_GLOBAL", "STORE_DEREF")
_SHARING = re.compile(
    "ATTR|METHOD|SUBSCR|SLICE|GLOBAL|DEREF|NAME|BINARY|COMPARE|CONTAINS|ITER|UNPACK|EXTEND|UPDATE|"
    "MERGE|FORMAT|BOOL|IF_TRUE|IF_FALSE|WITH"
)
_READS_ANY_LOCAL = frozenset({"locals", "vars", "dir", "eval", "exec", "super"})


@lru_cache(maxsize=100)
def instructions_of(code: CodeType) -> list[dis.Instruction]:
    return list(dis.get_instructions(code))


def variables_of(code: CodeType) -> int:
    """How many slots of its frame come before the value stack."""
    return len({*code.co_varnames, *code.co_cellvars}) + len(code.co_freevars)


def has_a_gil() -> bool:
    return bool(getattr(sys, "_is_gil_enabled", lambda: True)())


def stack_depths(code: CodeType) -> dict[int, int]:
    """By offset, before each instruction. Empty if they disagree with what the compiler found."""
    bytecode: Any = dis.Bytecode(code)
    instructions = instructions_of(code)
    index_at = {it.offset: index for index, it in enumerate(instructions)}
    # A handler begins with the exception on the stack, and perhaps the place that raised it.
    unvisited = [
        (index_at[it.target], it.depth + it.lasti + 1) for it in bytecode.exception_entries
    ]
    unvisited.append((0, 0))
    depths: dict[int, int] = {}
    while unvisited:
        index, depth = unvisited.pop()
        it = instructions[index]
        if depths.get(it.offset, depth) != depth or not 0 <= depth <= code.co_stacksize:
            return {}
        if it.offset in depths:
            continue
        depths[it.offset] = depth
        if it.opcode in _JUMPS:
            jumped = depth + dis.stack_effect(it.opcode, it.arg, jump=True)
            unvisited.append((index_at[it.argval], jumped))
        if it.opname == "RETURN_GENERATOR":  # Before Python 3.13, `dis` omits what is sent in.
            unvisited.append((index + 1, depth + 1))
        elif it.opname not in _NEVER_FALLS_THROUGH:
            unvisited.append((index + 1, depth + dis.stack_effect(it.opcode, it.arg, jump=False)))
    return depths


@lru_cache(maxsize=10_000)
def live_locals(code: CodeType) -> dict[int, frozenset[str]]:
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


@lru_cache(maxsize=1_000)
def stores_after_calls(code: CodeType) -> frozenset[int]:
    """As in `total += read()`, where the call may let another thread in before the store."""
    offsets, called_in = set(), None
    for instruction in dis.get_instructions(code):
        line = instruction.positions and instruction.positions.lineno
        if instruction.opname.startswith("CALL"):
            called_in = line
        elif instruction.opname in _SHARED_STORES and line == called_in:
            offsets.add(instruction.offset)
    return frozenset(offsets)


@lru_cache(maxsize=10_000)
def switch_points(code: CodeType) -> dict[int, bool]:
    """Where this interpreter may seem to change thread: by offset, whether it is within a line.

    With the GIL, it does so only as a function begins, after a call and on a jump backwards. Each
    point is put off for as long as no other thread could tell.
    """
    instructions, starts = list(dis.get_instructions(code)), dict(dis.findlinestarts(code))
    has_no_gil = not has_a_gil()
    loops = (it for it in instructions if "BACKWARD" in it.opname)
    after_a_jump = {it.argval for it in loops if "NO_INTERRUPT" not in it.opname}
    points: dict[int, bool] = {}
    is_due = False
    for it in instructions:
        is_due |= it.offset in after_a_jump or has_no_gil
        is_a_call = it.opname.startswith("CALL") and "INTRINSIC" not in it.opname
        if it.opname == "RESUME":
            is_due = True
        elif is_due and (it.offset in starts or is_a_call or _SHARING.search(it.opname)):
            points[it.offset], is_due = it.offset not in starts, False
        is_due |= is_a_call
        if is_due and it.opcode in _JUMPS and it.argval > it.offset:
            after_a_jump.add(it.argval)
        is_due &= it.opname not in _NEVER_FALLS_THROUGH
    return points


def returns_only_constants(code: CodeType) -> bool:
    return all(
        before.opname in ("LOAD_CONST", "LOAD_COMMON_CONSTANT", "LOAD_SMALL_INT")
        and not it.is_jump_target
        for before, it in pairwise(dis.get_instructions(code))
        if it.opname == "RETURN_VALUE"
    )


@lru_cache(maxsize=10_000)
def lines_of(code: CodeType) -> frozenset[int]:
    """Those of which a tracer can be told. What comes before the first RESUME is in none."""
    instructions = dropwhile(lambda it: it.opname != "RESUME", instructions_of(code))
    places = (it.positions for it in islice(instructions, 1, None))
    return frozenset(it.lineno for it in places if it and it.lineno) - {code.co_firstlineno}


def with_nested(codes: Iterable[CodeType]) -> list[CodeType]:
    found = list(codes)
    for code in found:
        found += [it for it in code.co_consts if type(it) is CodeType]
    return found


class Mentions(NamedTuple):
    names: frozenset[str]  # With the strings, for `getattr(module, "name")` and the like.
    strings: frozenset[str]
    imported: frozenset[str]  # The names of any code in it that has an import.


@analysis
def mentions_in(code: CodeType) -> Mentions:
    codes = with_nested([code])
    names = [name for it in codes for name in it.co_names]
    strings = [text for it in codes for text in it.co_consts if type(text) is str]
    imported = [name for it in codes if _IMPORT in it.co_code[::2] for name in it.co_names]
    return Mentions(*map(_with_parts, (names + strings, strings, imported)))


def _with_parts(names: list[str]) -> frozenset[str]:
    return frozenset(part for it in names if len(it) < 100 for part in (it, *it.split(".")))


def attributes_in(codes: Iterable[CodeType], wanted: Set[str], stored: bool = False) -> set[str]:
    """Those that are loaded, or stored. Unlike a code's names, not `signal` in `signal.SIGINT`."""
    found, operations = set(), _STORING if stored else _LOADING
    for code in with_nested(codes):
        # Reading the instructions is slow, so it is done only to make sure.
        if not (wanted.isdisjoint(code.co_names) or operations.isdisjoint(code.co_code[::2])):
            found |= {it.argval for it in dis.get_instructions(code) if it.opcode in operations}
    return found & wanted


def is_adding_in_place(frame: FrameType) -> bool:
    return frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2] == _add_in_place()


@cache
def _add_in_place() -> bytes:
    found = next(
        it for it in dis.get_instructions(compile("a += b", "", "exec")) if it.argrepr == "+="
    )
    return bytes([found.opcode, found.arg or 0])
