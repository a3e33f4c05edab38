"""The signals that stop a search. Each Ctrl-C must reach it once.

A terminal sends it to the caller and the child alike, and `kill` only to the caller. So the caller
passes each on under another number, and the child acts on those that it has not already heard.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from types import FrameType
from typing import Any

Handler = Callable[[int, FrameType | None], object]

PASSED_ON = getattr(signal, "SIGIO", signal.SIGINT)

# `signal.signal` tries to make an enum of each handler, by raising and catching errors.
_signal: Any = import_module("_signal")


ENDING = [it for it in signal.Signals if it.name in ("SIGTERM", "SIGHUP")]


class _Ended(BaseException):
    pass


def _unwind(number: int, _: object) -> None:
    raise _Ended(number)


@contextmanager
def cleaning_up_when_ended() -> Iterator[None]:
    """A signal that would end this process at once still does, after the block has unwound."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [it for it in ENDING if is_main and _signal.getsignal(it) == _signal.SIG_DFL]
    try:
        for number in numbers:
            _signal.signal(number, _unwind)
        yield
    except _Ended as ended:
        _signal.signal(ended.args[0], _signal.SIG_DFL)
        signal.raise_signal(ended.args[0])
        raise
    finally:
        for number in numbers:
            _signal.signal(number, _signal.SIG_DFL)


class Counts:
    heard = passed_on = 0


def hearing(handler: Handler) -> Handler:
    """Wraps a handler that is to be installed for SIGINT."""
    return partial(_hear, handler)


def _hear(handler: Handler, number: int, frame: FrameType | None) -> None:
    Counts.heard += frame is not None  # It has none if another handler calls this one.
    handler(number, None)


def listen_in_the_child() -> None:
    Counts.heard = Counts.passed_on = 0
    _signal.signal(PASSED_ON, _on_passed_on)
    for number in ENDING:
        if _signal.getsignal(number) is _unwind:
            _signal.signal(number, _signal.SIG_DFL)
    if (own := _signal.getsignal(signal.SIGINT)) is signal.default_int_handler:
        _signal.signal(signal.SIGINT, hearing(own))
    elif callable(own):  # The caller's own handler decides, in the caller.
        _signal.signal(signal.SIGINT, _signal.SIG_IGN)


def _on_passed_on(*_: object) -> None:
    Counts.passed_on += 1
    if Counts.passed_on > Counts.heard:
        Counts.heard += 1
        handler = _signal.getsignal(signal.SIGINT)
        (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, None)


@contextmanager
def handling_ctrl_c(handler: Callable[[Handler], object]) -> Iterator[None]:
    """Gives `handler` the one that it replaces. It does nothing where Ctrl-C raises nothing."""
    usual = _signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield
        return
    _signal.signal(signal.SIGINT, hearing(lambda *_: handler(usual)))
    try:
        yield
    finally:
        _signal.signal(signal.SIGINT, usual)


@contextmanager
def deferring_ctrl_c(patience: int = 1) -> Iterator[list[Handler]]:
    """So many wait until the block has ended. The list is empty until one comes."""
    waiting: list[Handler] = []

    def note(usual: Handler) -> None:
        if len(waiting) >= patience:
            usual(signal.SIGINT, None)
        waiting.append(usual)

    with handling_ctrl_c(note):
        yield waiting
    while waiting:
        waiting.pop()(signal.SIGINT, None)
