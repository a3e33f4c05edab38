"""Settings that the standard library keeps for the whole process, where the walker never goes."""

import logging
import re
import sys
from collections.abc import Iterable, Iterator, Set
from types import BuiltinFunctionType, FunctionType, ModuleType

_SETTER = re.compile(
    r"(set|reset|add|register|unregister|install|enable|disable|clear)(_\w+|[A-Z]\w+)?"
    r"|(set|reset)(?!attr|item)\w+|\w*(filter|filterwarnings|Config)"
    r"|umask|nice|signal|alarm|tzset|freeze|putenv|unsetenv|pickle|\w+_limit|catch_warnings"
)
_PURE = frozenset({"builtins", "operator", "_operator", "fnmatch", "ast", "dataclasses"})


def setters_among(held: Iterable[object], mentioned: Set[str]) -> set[str]:
    """Such as "socket.setdefaulttimeout", of those that the program's own code names."""
    wanted = set(filter(_SETTER.fullmatch, mentioned))
    found = []
    for it in held:
        if type(it) is ModuleType:
            names = vars(it)
            functions = [name for name in wanted.intersection(names) if callable(names[name])]
            found += [(it.__name__, name) for name in functions]
        elif type(it) in (FunctionType, BuiltinFunctionType, type):
            module, name = getattr(it, "__module__", None), getattr(it, "__qualname__", "")
            found += [(module, name)] if module and _SETTER.fullmatch(name) else []
    return {
        f"{module.lstrip('_')}.{name}"
        for module, name in found
        if module.partition(".")[0] in sys.stdlib_module_names and module not in _PURE
    }


def configured_loggers() -> Iterator[tuple[object, ...]]:
    """The name and settings of each logger that differs from a new one."""
    for name, it in [("", logging.root), *sorted(logging.root.manager.loggerDict.items())]:
        if isinstance(it, logging.Logger) and (settings := _settings_of(it)) != _OF_A_NEW_LOGGER:
            yield name, *settings


def _settings_of(logger: logging.Logger) -> list[tuple[str, object]]:
    """A handler holds a lock and a file, which would keep every state from merging."""
    return [
        (name, len(value) if name == "handlers" else (*value,) if name == "filters" else value)
        for name, value in vars(logger).items()
        if name not in ("name", "manager", "parent", "_cache")
    ]


_OF_A_NEW_LOGGER = _settings_of(logging.Logger(""))
