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
from hocket._search.workers.parcel import installed_folders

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
        imported = {other for other in _imported_by(module) if _is_the_users(other)} - seen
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
        is_submodule = type(value) is ModuleType and value.__name__.startswith(
            f"{module.__name__}."
        )
        if not is_submodule and (other := _module_of(value)):
            yield other


def _is_the_users(module: ModuleType) -> bool:
    file = vars(module).get("__file__")
    is_hocket = module.__name__.partition(".")[0] == "hocket"
    return isinstance(file, str) and not is_hocket and not file.startswith(installed_folders())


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
