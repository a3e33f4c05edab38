"""Output and warnings that the caller keeps in memory, as a notebook or a test does."""

import io
import sys
import warnings
from contextlib import suppress
from types import BuiltinMethodType
from typing import Any

from hocket._boundary.child import ask
from hocket._boundary.inherited import log_handlers

_MOST_WARNINGS = 1_000


class _Forwarded(io.TextIOBase):
    encoding = "utf-8"

    def __init__(self, name: str) -> None:
        self._name = name

    def write(self, text: str) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        ask(_write, self._name, str(text))
        return len(text)


def _write(name: str, text: str) -> None:
    getattr(sys, name).write(text)
    getattr(sys, name).flush()


def forward_streams() -> None:
    forwarded: dict[int, _Forwarded] = {}
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) is not None and not _is_a_file(stream):
            setattr(sys, name, forwarded.setdefault(id(stream), _Forwarded(name)))
    for handler in log_handlers() if forwarded else ():
        if id(stream := vars(handler).get("stream")) in forwarded:
            vars(handler)["stream"] = forwarded[id(stream)]


def _is_a_file(stream: Any) -> bool:
    with suppress(OSError, ValueError):
        return isinstance(stream, io.TextIOWrapper) and stream.fileno() >= 0
    return False


def forward_warnings() -> None:
    """Each once, however many runs give it."""
    seen: set[tuple[object, ...]] = set()

    def show(warning: warnings.WarningMessage) -> None:
        key = (str(warning.message), warning.filename, warning.lineno)
        if key not in seen and len(seen) < _MOST_WARNINGS:
            seen.add(key)
            ask(_show, warning.message, warning.category, warning.filename, warning.lineno)

    if isinstance(vars(warnings)["_showwarnmsg_impl"], BuiltinMethodType):  # A list's `append`.
        vars(warnings)["_showwarnmsg_impl"] = show


def _show(*details: Any) -> None:
    warnings.showwarning(*details)
