"""Quicker forms of three small things of Trio's, which a run makes often. They hold no logic."""

from types import NoneType, SimpleNamespace
from typing import Any, Generic

import trio
import trio._channel
import trio._core._run

_PLACEHOLDER = vars(trio._channel)["T"]


# Stands in for `outcome.Value(None)`, which is slow to build and can be unwrapped only once.
RESUME: Any = SimpleNamespace(unwrap=NoneType)


class Handed:
    """A message on its way to a waiting receiver: `outcome.Value` without its slow guards."""

    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value

    def unwrap(self) -> object:
        return self.value


def subscript(channel: type, parameter: object) -> object:
    """Trio opens a channel through `MemorySendChannel[T]`, which slowly forwards to the class."""
    if parameter is _PLACEHOLDER:
        return channel
    return vars(Generic)["__class_getitem__"].__get__(None, channel)(parameter)
