"""Whose code a frame or a module is. No other module keeps a list of packages."""

import os
import site
import sys
import sysconfig
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal, NamedTuple

Owner = Literal[
    "program",
    "library",  # It is installed. Its state is watched and undone, as the program's is.
    "support",  # Its objects count in a state, and its globals are only glanced at.
    "python",  # Likewise the standard library,
    "loop",  # and the event loop.
    "tool",  # It runs tests, and its objects are no part of the program's state.
    "plugin",  # Hocket's, for such a tool.
    "hocket",
]


class Origin(NamedTuple):
    owner: Owner
    hidden: bool = False  # Whether a report passes over its frames.
    # Whether it runs in some runs only, as an import, a told value's repr or a cache's first use
    # does. No thread may be switched out within it.
    atomic: bool = False

    @property
    def is_watched(self) -> bool:
        return self.owner in ("program", "library")

    @property
    def is_tool(self) -> bool:
        return self.owner in ("tool", "plugin", "hocket")

    @property
    def runs_tasks(self) -> bool:
        return self.owner in ("loop", "hocket")


_ORIGINS: dict[str, Origin] = {}  # A module has that of the longest name which it begins with.
_HOCKET = os.path.dirname(os.path.dirname(__file__)) + os.sep
_STANDARD = (sysconfig.get_path("stdlib") + os.sep, os.path.dirname(os.__file__) + os.sep)
_INSTALLED = tuple(
    os.path.join(it, "") for it in (*site.getsitepackages(), site.getusersitepackages()) if it
)


def whose(names: Mapping[str, Any]) -> Origin:
    """Given the globals of a frame, a function or a module."""
    module, file = names.get("__name__"), names.get("__file__")
    return _origin(module if type(module) is str else "", file if type(file) is str else None)


def globals_of(module: object) -> Mapping[str, Any]:
    """Given its name, as a class has it."""
    return getattr(sys.modules.get(str(module)), "__dict__", None) or {"__name__": module}


@lru_cache(maxsize=10_000)
def _origin(module: str, file: str | None) -> Origin:
    prefix = module
    while prefix:
        if prefix in _ORIGINS:
            return _ORIGINS[prefix]
        prefix = prefix.rpartition(".")[0]
    if file is None:
        is_standard = module.partition(".")[0] in sys.stdlib_module_names
        return Origin("python" if is_standard else "program")
    if file.startswith(_INSTALLED):
        return Origin("library")
    if file.startswith(_HOCKET):
        return Origin("hocket", hidden=True)
    return Origin("python" if file.startswith(_STANDARD) else "program")


def declare_origin(modules: str, origin: Origin) -> None:
    _ORIGINS.update(dict.fromkeys(modules.split(), origin))
    _origin.cache_clear()


declare_origin("hocket", Origin("hocket", hidden=True))
declare_origin(
    "hocket._observe hocket._state hocket._data hocket._engine.control hocket._engine.ending "
    "hocket._engine.watches hocket._world.sets",
    Origin("hocket", hidden=True, atomic=True),
)
declare_origin("hocket.pytest_plugin", Origin("plugin", hidden=True))
declare_origin("hocket._program anyio._backends", Origin("support", hidden=True))
declare_origin("anyio attr attrs typing_extensions", Origin("support"))
declare_origin("_pytest pytest pluggy xdist hypothesis", Origin("tool", hidden=True))
declare_origin("coverage", Origin("tool", hidden=True, atomic=True))
declare_origin("contextlib importlib", Origin("python", hidden=True))
declare_origin("importlib._bootstrap _frozen_importlib", Origin("python", hidden=True, atomic=True))
declare_origin(
    "warnings _py_warnings tempfile linecache traceback _strptime", Origin("python", atomic=True)
)
