"""Quicker forms of two small things of Trio's, which a run makes often. They hold no logic."""

from types import NoneType, SimpleNamespace
from typing import Any, Generic

import trio._channel

_PLACEHOLDER = vars(trio._channel)["T"]


# Stands in for `outcome.Value(None)`, which is slow to build and can be unwrapped only once.
RESUME: Any = SimpleNamespace(unwrap=NoneType)


def subscript(channel: type, parameter: object) -> object:
    """Trio opens a channel through `MemorySendChannel[T]`, which slowly forwards to the class."""
    if parameter is _PLACEHOLDER:
        return channel
    return vars(Generic)["__class_getitem__"].__get__(None, channel)(parameter)
