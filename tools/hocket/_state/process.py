"""What the standard library keeps for the whole process, where the walker does not go."""

import logging
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from contextvars import copy_context

from hocket._engine import globals_of, whose
from hocket._state.facets import Contents, Facet
from hocket._state.namespaces import FOREIGN_CLASS, FOREIGN_GLOBALS

_NO_SETTINGS = ("name", "manager", "parent", "_cache")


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


def configured_loggers() -> Iterator[tuple[object, ...]]:
    """The name and settings of each logger that differs from a new one."""
    for name, it in [("", logging.root), *sorted(logging.root.manager.loggerDict.items())]:
        if isinstance(it, logging.Logger) and (settings := _settings_of(it)) != _OF_A_NEW_LOGGER:
            yield name, *settings


def _settings_of(logger: logging.Logger) -> list[tuple[str, object]]:
    own = {name: it for name, it in vars(logger).items() if name not in _NO_SETTINGS}
    handlers = (*map(_settings_of_a_handler, logger.handlers),)
    return [*(own | {"handlers": handlers, "filters": (*logger.filters,)}).items()]


def _settings_of_a_handler(handler: logging.Handler) -> tuple[object, ...]:
    """Less its lock and its file, which would keep every state from merging."""
    if whose(globals_of(type(handler).__module__)).is_tool:
        return ()
    return (*(it for it in vars(handler).items() if it[0] not in ("lock", "stream")),)


def _handlers() -> Iterator[logging.Handler]:
    for logger in (logging.root, *logging.root.manager.loggerDict.values()):
        yield from getattr(logger, "handlers", ())


_OF_A_NEW_LOGGER = _settings_of(logging.Logger(""))
ENVIRONMENT = Facet(lambda variables: (variables.copy(),), _write_environment, measured=1)
SETTINGS = Facet(_read_settings, measured=7)

# These are among the settings, or change with every import or traceback.
KEPT_BY_PYTHON = {
    *(("sys", name) for name in ("modules", "path", "meta_path", "path_importer_cache")),
    *(("warnings", "filters"), ("linecache", "cache")),
}

FACETS = (FOREIGN_GLOBALS, FOREIGN_CLASS, ENVIRONMENT, SETTINGS)
VARIABLES: dict[bytes, bytes] = vars(os.environ)["_data"]
