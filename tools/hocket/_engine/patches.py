"""Wraps functions and properties for a while, then puts them back."""

import inspect
from collections.abc import Callable
from contextlib import ExitStack
from functools import lru_cache, partial
from importlib import import_module
from types import FunctionType
from typing import Any, ClassVar

from hocket._cpython.natives import IMMUTABLE_TYPE, Redirection, is_native, set_on_builtin
from hocket._engine.owners import whose

Function = Callable[..., Any]
Wrapper = Callable[[Function], Function]

# `signal.signal` tries to make an enum of each handler, by raising and catching errors.
_set_handler: Function = import_module("_signal").signal
_redirections: dict[tuple[int, Wrapper], Redirection] = {}


@lru_cache(maxsize=1_000)  # Every search and every told run asks for the same ones.
def wrapped_as(original: Function, wrapper: Wrapper) -> Function:
    wrapped = wrapper(original)
    # Tasks are named after their function, so the names must not change.
    wrapped.__code__ = wrapped.__code__.replace(co_qualname=original.__qualname__)
    wrapped.__name__, wrapped.__qualname__ = original.__name__, original.__qualname__
    wrapped.__doc__ = original.__doc__
    wrapped.__module__ = getattr(original, "__module__", wrapped.__module__)
    return wrapped


class Patches(ExitStack):
    # Each name that has been replaced, with its owner's id, since this was last cleared.
    replaced: ClassVar[set[tuple[int, str]]] = set()

    def replace(self, owner: Any, name: str, value: object) -> None:
        builtin = type(owner) is type and owner.__flags__ & IMMUTABLE_TYPE
        assign: Function = set_on_builtin if builtin else setattr
        delete: Function = set_on_builtin if builtin else delattr
        if name in vars(owner):
            self.callback(assign, owner, name, vars(owner)[name])
        else:
            self.callback(delete, owner, name)
        assign(owner, name, value)
        self.replaced.add((id(owner), name))

    def wrap(self, owner: Any, name: str, wrapper: Wrapper) -> None:
        """Replaces a function with `wrapper(function)`."""
        self.replace(owner, name, wrapped_as(getattr(owner, name), wrapper))

    def redirect(self, function: Function, wrapper: Wrapper) -> None:
        """Wraps a builtin under all of its names. One that a test has replaced is left alone."""
        if (found := _redirections.get(key := (id(function), wrapper))) is None:
            if not is_native(function):
                return
            found = _redirections[key] = Redirection(function, wrapper)
        self.callback(found.swap, found.swap(found.redirected))

    def bind_late(self, method: Any) -> None:
        """A builtin method that was looked up before its type's was replaced would bypass that."""
        owner = method.__self__
        replacement = getattr(type(owner), method.__name__, None)
        if type(replacement) is FunctionType and whose(replacement.__globals__).owner == "hocket":
            late = Redirection(method, lambda _: partial(replacement, owner))
            self.callback(late.swap, late.swap(late.redirected))

    def handle(self, signal: int, handler: Function) -> None:
        self.callback(_set_handler, signal, _set_handler(signal, handler))

    def wrap_getter(self, owner: type, name: str, wrapper: Wrapper) -> None:
        old = vars(owner).get(name) or inspect.getattr_static(owner, name)
        self.replace(owner, name, property(wrapper(_getter(old)), old.__set__))

    def wrap_setter(self, owner: type, name: str, wrapper: Wrapper) -> None:
        old = vars(owner).get(name) or inspect.getattr_static(owner, name)
        self.replace(owner, name, property(_getter(old), wrapper(old.__set__)))


def _getter(descriptor: Any) -> Function:
    getter: Function = getattr(descriptor, "fget", descriptor.__get__)
    return getter
