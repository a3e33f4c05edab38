"""Cheaper ways for Trio to do just what it does, in force while a search lasts."""

from inspect import CO_COROUTINE
from types import FunctionType
from typing import Any, Generic

import trio
import trio._channel
import trio._core._run
from trio._util import NoPublicConstructor, coroutine_or_error

from hocket.engine.patches import Patches

_PLACEHOLDER = vars(trio._channel)["T"]


def take_shortcuts(patches: Patches) -> None:
    # `_create` only passes its arguments on to this.
    patches.replace(NoPublicConstructor, "_create", type.__call__)
    patches.replace(trio._core._run, "coroutine_or_error", _call_async_function)
    patches.replace(trio._channel, "Value", _Handed)
    for channel in (trio.MemorySendChannel, trio.MemoryReceiveChannel):
        patches.replace(channel, "__class_getitem__", classmethod(_subscript))


class _Handed:
    """A message on its way to a waiting receiver: `outcome.Value` without its slow guards."""

    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value

    def unwrap(self) -> object:
        return self.value


def _subscript(channel: type, parameter: object) -> object:
    """Trio opens a channel through `MemorySendChannel[T]`, which slowly forwards to the class."""
    if parameter is _PLACEHOLDER:
        return channel
    return vars(Generic)["__class_getitem__"].__get__(None, channel)(parameter)


def _call_async_function(function: Any, *args: object) -> object:
    """What is written with `async def` cannot be any of the mistakes that Trio looks for."""
    if type(function) is FunctionType and function.__code__.co_flags & CO_COROUTINE:
        return function(*args)
    return coroutine_or_error(function, *args)
