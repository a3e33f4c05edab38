"""What the standard library and Trio keep for the whole process, where the walker does not go."""

import logging
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextvars import copy_context
from types import ModuleType
from typing import Any

from hocket._engine import Patches
from hocket._state.facets import UNSET, Contents, Facet, pairs
from hocket._state.settings import configured_loggers


class _Shallow(Facet):
    """Its contents are the object, its names and their values."""

    def same(self, one: Contents, other: Contents) -> bool:
        return not _rebound(one[0], dict(pairs(one[1:])), dict(pairs(other[1:])))


def _rebound(owner: Any, now: Mapping[str, object], saved: Mapping[str, object]) -> list[str]:
    """Less what Python adds by itself, and what Hocket has patched."""
    patched = id(sys.modules.get(owner.get("__name__", "")) if type(owner) is dict else owner)
    return [
        name
        for name in now.keys() | saved.keys()
        if now.get(name, UNSET) is not saved.get(name, UNSET)
        if name in saved or not (str(name)[:2] == "__" or type(now[name]) is ModuleType)
        if (patched, name) not in Patches.replaced
    ]


def _shallow(names_of: Callable[[Any], Any], put: Any, remove: Any) -> Facet:
    def read(it: object) -> Contents:
        names = names_of(it)
        return (it, *names, *names.values())

    def write(it: object, contents: Contents) -> None:
        saved = dict(pairs(contents[1:]))
        for name in _rebound(it, names_of(it), saved):
            put(it, name, saved[name]) if name in saved else remove(it, name)

    return _Shallow(read, write)


def _write_environment(variables: dict[bytes, bytes], contents: Contents) -> None:
    for name in variables.keys() - contents[0].keys():
        del os.environb[name]
    os.environb.update(contents[0].items() - variables.items())


def _read_settings(_: object) -> Contents:
    decimal = sys.modules.get("decimal")
    contexts = (*copy_context().values(), decimal.DefaultContext) if decimal else ()
    return (
        *((*sys.path,), (*sys.meta_path,), (*warnings.filters,), (*configured_loggers(),)),
        [(it.level, it.formatter, *it.filters) for it in _handlers()],
        [repr(it) for it in contexts if type(it).__module__ == "decimal"],
        (*vars(threading.main_thread()), threading.main_thread().name),
    )


def _handlers() -> Iterator[logging.Handler]:
    for logger in (logging.root, *logging.root.manager.loggerDict.values()):
        yield from getattr(logger, "handlers", ())


MODULE = _shallow(lambda names: names, dict.__setitem__, dict.__delitem__)
CLASS = _shallow(vars, type.__setattr__, type.__delattr__)
ENVIRONMENT = Facet(lambda variables: (variables.copy(),), _write_environment, measured=1)
SETTINGS = Facet(_read_settings, measured=7)

# These are among the settings, or change with every import or traceback.
KEPT_BY_PYTHON = {
    *(("sys", name) for name in ("modules", "path", "meta_path", "path_importer_cache")),
    *(("warnings", "filters"), ("linecache", "cache")),
}

FACETS = (MODULE, CLASS, ENVIRONMENT, SETTINGS)
VARIABLES: dict[bytes, bytes] = vars(os.environ)["_data"]
