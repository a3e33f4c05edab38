"""Quicker forms of Trio's plumbing, such as what a task hands the step loop. They hold no logic."""

from collections.abc import Callable, Generator
from types import NoneType, SimpleNamespace, coroutine
from typing import Any, Generic

import trio
import trio._channel
import trio._core._run
from trio._core._traps import CancelShieldedCheckpoint, WaitTaskRescheduled

_PLACEHOLDER = vars(trio._channel)["T"]
blank: Any = object.__new__  # Makes an object without the slow call into its `__init__`.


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


@coroutine
def pause() -> Generator[Any, Any, None]:
    """`cancel_shielded_checkpoint`, in one frame where Trio has three."""
    yield CancelShieldedCheckpoint


@coroutine
def suspend(abort: Callable[[Any], trio.lowlevel.Abort]) -> Generator[Any, Any, Any]:
    """Likewise `wait_task_rescheduled`."""
    message = blank(WaitTaskRescheduled)
    message.__dict__["abort_func"] = abort  # It is frozen.
    return (yield message).unwrap()
