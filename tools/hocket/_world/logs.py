"""Log files, which runs add to. A thousand runs must not empty one, or rotate the old ones away."""

import logging
import os
from collections.abc import Iterator
from logging.handlers import BaseRotatingHandler, QueueHandler, QueueListener
from typing import Any

from hocket._engine import Function, Part, Patches, Run, active, uncontrolled
from hocket._world.outsiders import Outsiders


class Logs(Part):
    def install(self, patches: Patches) -> None:
        patches.wrap(logging.FileHandler, "_open", _appending)
        patches.wrap(BaseRotatingHandler, "emit", _not_rotating)
        patches.wrap(QueueHandler, "enqueue", _without_the_thread)


def _is_real(run: Run, handler: logging.FileHandler) -> bool:
    return not run.control.boundary.rules.may_change(os.path.realpath(handler.baseFilename))


def _appending(original: Function) -> Function:
    def open_log(handler: Any) -> Any:
        if (run := active.run) is None or not _is_real(run, handler) or "x" in handler.mode:
            return original(handler)
        run.control.boundary.rules.logs.add(os.path.realpath(handler.baseFilename))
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


def _without_the_thread(original: Function) -> Function:
    """A listener's thread has stayed with the caller, so its work is done on the spot."""

    def enqueue(handler: Any, record: logging.LogRecord) -> None:
        held: Iterator[Any] = (it for outsider in Outsiders.left_behind for it in outsider.held)
        for listener in held:
            if issubclass(type(listener), QueueListener) and listener.queue is handler.queue:
                listener.handle(record)
                return
        original(handler, record)

    return enqueue


PART = Logs()
