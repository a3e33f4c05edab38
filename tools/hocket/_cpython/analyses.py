"""Keeps analyses of bytecode that a fork made, which would be lost with it.

The fork names the code that it analysed, and its parent repeats the work once for all later forks.
"""

import marshal
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_MOST = 50_000
_analyses: dict[str, Callable[..., object]] = {}
_made: deque[tuple[str, tuple[object, ...]]] = deque(maxlen=_MOST)


def analysis(function: F) -> F:
    """Caches a pure function of code objects, strings and numbers."""

    @lru_cache(maxsize=_MOST)
    @wraps(function)
    def cached(*arguments: object) -> object:
        _made.append((function.__name__, arguments))
        return function(*arguments)

    _analyses[function.__name__] = cached
    return cast(F, cached)


def forget() -> None:
    _made.clear()


def made() -> bytes:
    """Those since `forget`, for `repeat`."""
    with suppress(ValueError):  # A library has put an object of its own among the constants.
        return marshal.dumps(list(_made))
    return marshal.dumps([])


def repeat(made: bytes) -> None:
    for name, arguments in marshal.loads(made):
        _analyses[name](*arguments)
