"""The instructions of a function that read or write something, each with its expression.

An instruction's position gives its source text, which changes less between Pythons than bytecode.
"""

import ast
import dis
import linecache
from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

from hocket._data.story import Line

_NAMES = ("FAST", "DEREF", "GLOBAL")
_PARTS = ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR", "DELETE_ATTR", "CONTAINS_OP")
_MOST_CHARACTERS = 300


class Site(NamedTuple):
    stores: bool
    node: ast.Name | ast.Attribute | ast.Subscript
    text: str
    line: Line
    only_indexed: bool = False  # If it gives a container, the line wants just one item of it.
    iterated: bool = False  # A loop takes its next item, and does not look the name up again.
    local: int | None = None  # The slot, if it only loads a variable that no closure shares.


class Sites(NamedTuple):
    by_offset: dict[int, list[Site]]
    slots: dict[str, int]  # Of the locals.
    cells: frozenset[str]
    results: frozenset[str]  # The functions and properties on whose results the code acts.


@lru_cache(maxsize=5_000)
def sites_of(code: CodeType, file: str) -> Sites:
    """Equal code in two files has two entries, since `file` is part of the key."""
    found: list[tuple[int, Site]] = []
    prefix, latest = None, deque[dis.Instruction](maxlen=2)
    for instruction in dis.get_instructions(code):
        if instruction.opname == "EXTENDED_ARG":  # A tracer is told of this one instead.
            prefix = instruction.offset if prefix is None else prefix
            continue
        offset, prefix = instruction.offset if prefix is None else prefix, None
        if instruction.positions and (number := instruction.positions.lineno):
            line = Line(file, number, code.co_name)
            found += [(offset, Site(*it, line)) for it in _accesses(instruction, file)]
            if instruction.opname == "FOR_ITER" and (node := _iterated(latest[0], file)):
                found.append((offset, Site(False, node, ast.unparse(node), line, iterated=True)))
        latest.append(instruction)
    bases = [site.node.value for _, site in found if not isinstance(site.node, ast.Name)]
    indexed = {
        (site.line, ast.unparse(site.node.value))
        for _, site in found
        if isinstance(site.node, ast.Subscript)
    }
    names = dict.fromkeys((*code.co_varnames, *code.co_cellvars))
    slots = {name: index for index, name in enumerate((*names, *code.co_freevars))}
    cells = frozenset(code.co_cellvars + code.co_freevars)
    by_offset: dict[int, list[Site]] = {}
    for offset, site in found:
        only_indexed = (site.line, site.text) in indexed
        local = None if site.stores or site.text in cells else slots.get(site.text)
        site = site._replace(only_indexed=only_indexed, local=local)
        by_offset.setdefault(offset, []).append(site)
    results = frozenset(filter(None, map(result_name, bases)))
    return Sites(by_offset, slots, cells, results)


def result_name(node: ast.expr) -> str | None:
    """The function that would compute this expression, if it is a call or a property."""
    match node:
        case ast.Await(inner) | ast.Call(ast.Attribute() as inner):
            return result_name(inner)
        case ast.Call(ast.Name(name)) | ast.Attribute(_, name):
            return name
    return None


def _accesses(
    instruction: dis.Instruction, file: str
) -> Iterator[tuple[bool, ast.Name | ast.Attribute | ast.Subscript, str]]:
    operation, argument = instruction.opname, instruction.argval
    words = operation.split("_")
    if words[-1] != "CLEAR" and any(word in _NAMES for word in words):
        verbs = [word for word in words if word in ("LOAD", "STORE", "DELETE")]
        names = argument if isinstance(argument, tuple) else (argument,)  # Two may be fused.
        for verb, name in zip(verbs, names, strict=False):
            if isinstance(name, str) and name.isidentifier():
                yield verb != "LOAD", ast.Name(name), name
    elif operation in _PARTS or words[-1] == "SUBSCR" or instruction.argrepr == "[]":
        if node := _as_access(_expression(instruction, file)):
            yield words[0] in ("STORE", "DELETE"), node, ast.unparse(node)
    elif operation == "CALL":
        node = _as_access(_expression(instruction, file, ".get("))
        if isinstance(node, ast.Subscript):
            yield False, node, ast.unparse(node)


def _iterated(made: dis.Instruction, file: str) -> ast.Name | ast.Attribute | ast.Subscript | None:
    """The container that a loop goes through as it is then, and not as a copy."""
    node = _expression(made, file) if made.positions else None
    while True:
        match node:
            case ast.Call(ast.Attribute(inner, "items" | "keys" | "values"), []) | ast.Call(
                ast.Name("enumerate" | "reversed"), [inner, *_]
            ):
                node = inner
            case ast.Name() | ast.Attribute() | ast.Subscript():
                return node
            case _:
                return None


def _as_access(node: ast.expr | None) -> ast.Attribute | ast.Subscript | None:
    match node:
        case ast.Attribute() | ast.Subscript():
            return node
        case ast.Compare(key, [ast.In() | ast.NotIn()], [holder]):
            return ast.Subscript(holder, key, ast.Del())  # Marks it as a search for the key.
        case ast.Call(ast.Attribute(holder, "get"), [key, *_]):
            return ast.Subscript(holder, key, ast.Del())
    return None


def _expression(instruction: dis.Instruction, file: str, having: str = "") -> ast.expr | None:
    assert instruction.positions is not None
    first, last, start, end = instruction.positions
    if first is None or last is None or start is None or end is None:
        return None
    lines = [line.encode() for line in linecache.getlines(file)[first - 1 : last]]
    if len(lines) != last - first + 1:
        return None
    lines[-1] = lines[-1][:end]
    text = b"".join(lines)[start:].decode(errors="replace")
    if having not in text or len(text) > _MOST_CHARACTERS:
        return None
    try:
        return ast.parse(f"({text})", mode="eval").body
    except (SyntaxError, ValueError):  # The file has changed since it was imported.
        return None
