"""Wraps functions and properties for a while, then puts them back."""

import inspect
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

Function = Callable[..., Any]


class Patches(ExitStack):
    def replace(self, owner: Any, name: str, value: object) -> None:
        if name in vars(owner):
            self.callback(setattr, owner, name, vars(owner)[name])
        else:
            self.callback(delattr, owner, name)
        setattr(owner, name, value)

    def wrap(self, owner: Any, name: str, wrapper: Callable[[Function], Function]) -> None:
        """Replaces a function with `wrapper(function)`."""
        original = getattr(owner, name)
        wrapped = wrapper(original)
        # Tasks are named after their function, so the names must not change.
        wrapped.__code__ = wrapped.__code__.replace(co_qualname=original.__qualname__)
        wrapped.__qualname__, wrapped.__module__ = original.__qualname__, original.__module__
        self.replace(owner, name, wrapped)

    def wrap_getter(self, owner: type, name: str, wrapper: Callable[[Function], Function]) -> None:
        old = inspect.getattr_static(owner, name)
        self.replace(owner, name, property(wrapper(lambda it: old.__get__(it)), old.__set__))

    def wrap_setter(self, owner: type, name: str, wrapper: Callable[[Function], Function]) -> None:
        old = inspect.getattr_static(owner, name)
        self.replace(owner, name, property(lambda it: old.__get__(it), wrapper(old.__set__)))
