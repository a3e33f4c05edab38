"""Log files, which runs add to. A thousand runs must not empty one, or rotate the old ones away."""

import logging
import os
from logging.handlers import BaseRotatingHandler
from typing import Any

from hocket._core import Function, Part, Patches, Run, active, uncontrolled


class Logs(Part):
    def install(self, patches: Patches) -> None:
        patches.wrap(logging.FileHandler, "_open", _appending)
        patches.wrap(BaseRotatingHandler, "emit", _not_rotating)


def _is_real(run: Run, handler: logging.FileHandler) -> bool:
    rules, real = run.control.boundary.rules, os.path.realpath(handler.baseFilename)
    return not (rules.owns(real) or rules.allows(real))


def _appending(original: Function) -> Function:
    def open_log(handler: Any) -> Any:
        if (run := active.run) is None or not _is_real(run, handler):
            return original(handler)
        mode, handler.mode = handler.mode, "ab" if "b" in handler.mode else "a"
        try:
            with uncontrolled(), run.control.boundary.permitted():
                return original(handler)
        finally:
            handler.mode = mode

    return open_log


def _not_rotating(original: Function) -> Function:
    def emit(handler: Any, record: logging.LogRecord) -> None:
        is_real = active.run is not None and _is_real(active.run, handler)
        (logging.FileHandler.emit if is_real else original)(handler, record)

    return emit


PART = Logs()
