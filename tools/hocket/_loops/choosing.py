"""Guesses from a program's code which event loop it is for. A run may correct that."""

import gc
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR, unwrap
from types import FunctionType, MethodType, ModuleType
from typing import Any

from hocket._cpython.bytecode import mentions_in, returns_only_constants
from hocket._engine import globals_of, whose

_TELLING = {"asyncio": "asyncio", "_asyncio": "asyncio", "trio": "trio", "anyio": "anyio"}


def loop_of(programs: Iterable[object], default: str = "") -> str:
    """AnyIO runs on both, and by default on Trio."""
    programs = list(programs)
    named = {_TELLING[it] for it in _packages_used_by(programs) if it in _TELLING}
    if "trio" in named:
        return "trio"
    loaded = {it for it in ("trio", "asyncio", "anyio") if it in sys.modules}
    return "asyncio" if {"asyncio"} in (named, loaded) else default or "trio"


def is_plain(program: Any) -> bool:
    """Whether it is a function that is not async, nor likely to return a coroutine."""
    while type(program) in (partial, MethodType):
        program = getattr(program, "func", None) or program.__func__
    if type(program) is not FunctionType:
        return False
    suspends = CO_COROUTINE | CO_GENERATOR | CO_ASYNC_GENERATOR
    inner = getattr(unwrap(program), "__code__", program.__code__)
    if (program.__code__.co_flags | inner.co_flags) & suspends:
        return False
    return returns_only_constants(inner) or _TELLING.keys().isdisjoint(_packages_used_by([program]))


def _packages_used_by(found: list[object]) -> Iterator[str]:
    """Follows the program's own functions and classes, and stops at a library's."""
    own, seen = {getattr(it, "__module__", None) for it in found}, set()
    for it in found:
        if id(it) in seen:
            continue
        seen.add(id(it))
        if type(it) in (partial, MethodType, staticmethod, classmethod):
            found.append(getattr(it, "func", None) or getattr(it, "__func__", None))
            continue
        kind = it if type(it) is FunctionType or issubclass(type(it), type) else type(it)
        module = it.__name__ if type(it) is ModuleType else kind.__module__
        if module not in own and whose(globals_of(module)).owner != "program":
            yield str(module).partition(".")[0]
        elif type(it) is FunctionType:
            names, _, imported = mentions_in(it.__code__)
            yield from (name.partition(".")[0] for name in imported)
            used = [it.__globals__[name] for name in names if name in it.__globals__]
            modules = [vars(one) for one in used if type(one) is ModuleType]
            used += [one[name] for one in modules if _is_own(one) for name in names & one.keys()]
            found += [*used, *_enclosed_by(it), vars(it).get("__wrapped__")]
        elif type(it) is not ModuleType and isinstance(kind, type):
            found += [*vars(kind).values(), *kind.__bases__]


def _is_own(names: dict[str, object]) -> bool:
    return whose(names).owner == "program"


def _enclosed_by(function: FunctionType) -> list[object]:
    return [it for cell in function.__closure__ or () for it in gc.get_referents(cell)]
