"""Which code made a row. Rows of a program that has since been edited must not be gone on from."""

import hashlib
import inspect
import platform
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from types import FunctionType, ModuleType

from hocket._data.text import describe
from hocket._engine import whose

_MOST_SHOWN_OF_AN_ARGUMENT = 10_000


@cache
def versions() -> str:
    python = f"{platform.python_implementation()} {platform.python_version()}"
    return f"hocket {version('hocket')}, trio {version('trio')}, {python}"


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:12]


def fingerprint(*things: object) -> str:
    """Covers the modules that define these, and those of the user's own that they import."""
    texts, unseen = [], []
    for thing in things:
        while isinstance(thing, partial):
            texts.append(describe((thing.args, thing.keywords), _MOST_SHOWN_OF_AN_ARGUMENT))
            thing = thing.func
        if module := _module_of(thing):
            unseen.append(module)
    seen = set(unseen)
    while unseen:
        texts += _source_of(module := unseen.pop())
        imported = {it for it in _imported_by(module) if whose(vars(it)).owner == "program"} - seen
        seen |= imported
        unseen += imported
    return digest(sorted(texts))


def _module_of(thing: object) -> ModuleType | None:
    if issubclass(type(thing), ModuleType):
        return thing  # type: ignore[return-value]
    defined = thing if issubclass(type(thing), type | FunctionType) else type(thing)
    name = getattr(defined, "__module__", None)
    module = sys.modules.get(name) if isinstance(name, str) else None
    return None if module is None or module.__name__.partition(".")[0] == "hocket" else module


def _imported_by(module: ModuleType) -> Iterator[ModuleType]:
    for value in list(vars(module).values()):
        # A package gains its submodules as attributes whenever anyone imports them.
        is_below = type(value) is ModuleType and value.__name__.startswith(f"{module.__name__}.")
        if not is_below and (other := _module_of(value)) and "__file__" in vars(other):
            yield other


def _source_of(module: ModuleType) -> Iterator[str]:
    if module.__name__ != "__main__":
        with suppress(OSError, TypeError):
            yield digest(Path(vars(module).get("__file__", "")).read_bytes().splitlines())
        return
    # A script's own statements are left out, so that its grid can be widened.
    for value in list(vars(module).values()):
        if type(value) in (type, FunctionType) and value.__module__ == module.__name__:
            with suppress(OSError, TypeError):
                yield digest(inspect.getsource(value))
