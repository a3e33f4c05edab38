"""Output and warnings that the caller keeps in memory, as a notebook or a test does."""

import io
import os
import sys
import warnings
from contextlib import suppress
from functools import partial
from types import BuiltinMethodType
from typing import Any

from hocket._boundary.child import Service, ask, log_handlers

_MOST_WARNINGS = 1_000


class _Forwarded(io.TextIOBase):
    encoding = "utf-8"
    is_discarded = False

    def __init__(self, name: str) -> None:
        self._name = name

    def write(self, text: str) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        if not self.is_discarded:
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


def discard_output() -> None:
    _Forwarded.is_discarded = True
    with open(os.devnull, "w") as nowhere:
        for descriptor in (1, 2):
            os.dup2(nowhere.fileno(), descriptor)


def _is_a_file(stream: Any) -> bool:
    with suppress(OSError, ValueError):
        return isinstance(stream, io.TextIOWrapper) and stream.fileno() >= 0
    return False


class Warnings:
    """Made before the fork. It gives the caller each warning once, however many runs give it."""

    def __init__(self) -> None:
        self._seen: set[tuple[object, ...]] = set()
        self._show = Service(partial(_show, self._seen))

    def forward(self) -> None:
        if isinstance(vars(warnings)["_showwarnmsg_impl"], BuiltinMethodType):  # A list's `append`.
            vars(warnings)["_showwarnmsg_impl"] = self._pass_on

    def _pass_on(self, it: warnings.WarningMessage) -> None:
        if _is_new(self._seen, it.message, it.filename, it.lineno):
            self._show(it.message, it.category, it.filename, it.lineno)


def _is_new(seen: set[tuple[object, ...]], message: object, file: str, line: int) -> bool:
    known = len(seen)
    if known < _MOST_WARNINGS:
        seen.add((str(message), file, line))
    return len(seen) > known


def _show(seen: set[tuple[object, ...]], message: Any, kind: Any, file: str, line: int) -> None:
    if _is_new(seen, message, file, line):
        warnings.showwarning(message, kind, file, line)
