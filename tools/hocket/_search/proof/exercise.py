"""Finds the lines of a program's own functions that no run of a proof has executed."""

import ast
import linecache
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from functools import partial
from itertools import groupby
from types import CodeType, FrameType
from typing import Any

from hocket._cpython.bytecode import lines_of, with_nested
from hocket._engine import Run, whose
from hocket._execute.harness import Harness

Line = tuple[str, int]
_PROPERTIES = ("always", "eventually", "leads_to")


def watch(run: Run, known: Set[Line]) -> None:
    """Sets `run.lines` to those that are not `known`. A function with no other is not followed."""
    run.lines = new = set[Line]()
    run.tracer.add(partial(_on_call, known, new, {}))
    run.tracer.follow()


def _on_call(
    known: Set[Line], new: set[Line], left: dict[int, Any], frame: FrameType, *_: object
) -> Any:
    if (entry := left.get(id(code := frame.f_code))) is None:
        lines = _lines_in(code) if whose(frame.f_globals).is_watched else frozenset()
        entry = left[id(code)] = code, not lines <= known
    if not entry[1]:
        return None

    def on_line(frame: FrameType, event: str, _: object) -> Any:
        if event == "line":
            new.add((code.co_filename, frame.f_lineno))
        return on_line

    return on_line


def _lines_in(code: CodeType) -> frozenset[Line]:
    return frozenset((code.co_filename, it) for it in lines_of(code))


def unexercised(harness: Harness, executed: Set[Line]) -> list[str]:
    """The properties that were never checked, and then the stretches of lines."""
    codes = with_nested(it.__code__ for it in harness.leftovers.reach.functions)
    missed: dict[str, dict[int, str]] = defaultdict(dict)
    ran: dict[str, set[int]] = defaultdict(set)
    for code in (it for it in codes if os.path.isfile(it.co_filename)):
        for file, number in _lines_in(code):
            ran[file].add(number) if (file, number) in executed else missed[file].setdefault(
                number, code.co_qualname
            )
    properties, stretches = list[str](), list[str]()
    for file, lines in sorted(missed.items()):
        properties += _properties(file, lines.keys())
        for function, group in groupby(sorted({*lines, *ran[file]}), key=lines.get):
            if function is not None:
                first, *rest = group
                span = f"{first}-{rest[-1]}" if rest else first
                stretches.append(
                    f"{os.path.basename(file)}:{span} in {function.replace('<locals>.', '')}"
                )
    return properties + stretches


def _properties(file: str, lines: Iterable[int]) -> Iterator[str]:
    try:
        nodes = list(ast.walk(ast.parse("".join(linecache.getlines(file)))))
    except SyntaxError:  # It has been edited since.
        return
    for node in nodes:
        if isinstance(node, ast.Assert | ast.Call) and node.lineno in lines:
            where = f"at {os.path.basename(file)}:{node.lineno}"
            if isinstance(node, ast.Assert):
                yield f"the assert {where}"
            elif node.args and ast.unparse(node.func).rpartition(".")[2] in _PROPERTIES:
                yield f"the property {ast.unparse(node.args[0])} {where}"
