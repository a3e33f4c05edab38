"""The instructions of a function that another thread could notice, and where their operands lie."""

import dis
import sys
from collections.abc import Iterator
from types import CodeType
from typing import Literal, NamedTuple

from hocket._cpython.bytecode import instructions_of, stack_depths, variables_of

Verb = Literal[
    "global",
    "cell",
    "attribute",
    "item",  # Of the first operand, at the second.
    "delete item",
    "search",  # For the first operand, in the second.
    "glance",  # At a container or an iterator, and not into its items.
    "compute",  # With all that the operands contain.
    "update",  # The first operand, with the second.
    "store slice",  # The first operand, in the second.
    "call",
    "call with stars",
    "leave",  # It returns or yields.
    "loop",  # It may jump backwards.
]


class Operation(NamedTuple):
    verb: Verb
    writes: bool
    name: str
    operands: slice  # Of the frame's slots.
    line: int


class Operations(NamedTuple):
    by_offset: dict[int, Operation]
    checks: frozenset[int]  # Where it begins or resumes with a chance for another thread.
    slots: int


_ITERATOR = 2 if sys.version_info >= (3, 15) else 1  # Its slots. The second may hold an index.
# The verb, how deep in the stack the operands begin, and how many they are.
_ROWS: dict[str, tuple[Verb, int, int]] = {
    "LOAD_GLOBAL STORE_GLOBAL DELETE_GLOBAL LOAD_NAME STORE_NAME DELETE_NAME "
    "LOAD_FROM_DICT_OR_GLOBALS": ("global", 0, 0),
    "LOAD_DEREF STORE_DEREF DELETE_DEREF LOAD_CLASSDEREF LOAD_FROM_DICT_OR_DEREF": ("cell", 0, 1),
    "LOAD_ATTR LOAD_METHOD LOAD_SUPER_ATTR IMPORT_FROM STORE_ATTR DELETE_ATTR": ("attribute", 1, 1),
    "BINARY_SUBSCR STORE_SUBSCR": ("item", 2, 2),
    "DELETE_SUBSCR": ("delete item", 2, 2),
    "CONTAINS_OP": ("search", 2, 2),
    "TO_BOOL UNARY_NOT GET_LEN GET_ITER UNPACK_SEQUENCE UNPACK_EX LIST_EXTEND SET_UPDATE "
    "DICT_UPDATE DICT_MERGE BEFORE_WITH": ("glance", 1, 1),
    "FOR_ITER": ("glance", _ITERATOR, 1),
    "SEND": ("glance", _ITERATOR + 1, 1),
    "MATCH_KEYS": ("glance", 2, 1),
    "BINARY_SLICE": ("glance", 3, 1),
    "UNARY_NEGATIVE UNARY_INVERT FORMAT_SIMPLE CONVERT_VALUE": ("compute", 1, 1),
    "BINARY_OP COMPARE_OP FORMAT_WITH_SPEC": ("compute", 2, 2),
    "MATCH_CLASS": ("compute", 3, 1),
    "STORE_SLICE": ("store slice", 4, 2),
    "RETURN_VALUE RETURN_CONST YIELD_VALUE RAISE_VARARGS": ("leave", 0, 0),
}
_BY_NAME = {name: row for names, row in _ROWS.items() for name in names.split()}
_CALL = "PRECALL" if "PRECALL" in dis.opmap else "CALL"
_HAS_A_SPEC, _AFTER_AN_AWAIT = 0b100, 0b10


def operations_of(code: CodeType) -> Operations | None:
    """None if its stack cannot be followed."""
    if not (depths := stack_depths(code)):
        return None
    variables, by_offset, checks = variables_of(code), dict[int, Operation](), set[int]()
    prefix, line = None, code.co_firstlineno
    for it in instructions_of(code):
        line = (it.positions and it.positions.lineno) or line
        if it.opname == "EXTENDED_ARG":  # A tracer is told of this one instead.
            prefix = it.offset if prefix is None else prefix
            continue
        offset, prefix = it.offset if prefix is None else prefix, None
        if it.opname == "RESUME" and not (it.arg or 0) & _AFTER_AN_AWAIT:
            checks.add(offset)
        for verb, depth, count in _row_of(it) if it.offset in depths else ():
            first = (it.arg or 0) if verb == "cell" else variables + depths[it.offset] - depth
            name = it.argval if type(it.argval) is str else ""
            writes = it.opname.startswith(("STORE", "DELETE"))
            by_offset[offset] = Operation(verb, writes, name, slice(first, first + count), line)
    return Operations(by_offset, frozenset(checks), variables + code.co_stacksize)


def _row_of(it: dis.Instruction) -> Iterator[tuple[Verb, int, int]]:
    name, argument = it.opname, it.arg or 0
    if name == "BINARY_OP" and it.argrepr.endswith(("=", "]")):
        yield "item" if it.argrepr == "[]" else "update", 2, 2
    elif name in _BY_NAME:
        yield _BY_NAME[name]
    elif name == "FORMAT_VALUE":
        yield "compute", 2 if argument & _HAS_A_SPEC else 1, 1
    elif name in (_CALL, "CALL_KW"):
        yield "call", argument + 2 + (name == "CALL_KW"), argument + 2
    elif name == "CALL_FUNCTION_EX":
        count = 1 - dis.stack_effect(it.opcode, it.arg)
        yield "call with stars", count, count
    elif "BACKWARD" in name and "NO_INTERRUPT" not in name:
        yield "loop", 1, int(name.endswith(("TRUE", "FALSE")))
    elif sys.version_info < (3, 13) and ("IF_TRUE" in name or "IF_FALSE" in name):
        yield "glance", 1, 1


def inlines(verb: Verb) -> bool:
    """Whether such a call of a Python function returns with no chance for another thread."""
    return verb == "call" or sys.version_info >= (3, 12)
