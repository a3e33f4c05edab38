"""Cheaper ways for Trio to do just what it does, in force while a search lasts."""

from collections.abc import Callable, Generator
from inspect import CO_COROUTINE
from math import inf
from types import FunctionType, coroutine
from typing import Any, Generic

import trio
import trio._channel
import trio._core._run
from trio._core._run import GLOBAL_RUN_CONTEXT
from trio._core._traps import CancelShieldedCheckpoint, WaitTaskRescheduled
from trio._highlevel_socket import _translate_socket_errors_to_stream_errors as _TRANSLATE
from trio._util import coroutine_or_error

_REREGISTER = trio.CancelScope._might_change_registered_deadline
blank: Any = object.__new__  # Makes an object without the slow call into its `__init__`.
_PLACEHOLDER = vars(trio._channel)["T"]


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


def call_async_function(function: Any, *args: object) -> object:
    """What is written with `async def` cannot be any of the mistakes that Trio looks for."""
    if type(function) is FunctionType and function.__code__.co_flags & CO_COROUTINE:
        return function(*args)
    return coroutine_or_error(function, *args)


def reregistering(scope: trio.CancelScope) -> "_Reregistering":
    block = _Reregistering()
    block.scope = scope
    return block


class _Reregistering:
    """Trio keeps a scope's timer up to date in a generator, which takes six calls to run."""

    __slots__ = ("scope",)

    scope: trio.CancelScope
    __enter__ = tuple  # Does nothing, without a frame.

    def __exit__(self, *_: object) -> None:
        scope = self.scope
        old = scope._registered_deadline
        new = inf if scope._cancel_status is None or scope._cancel_called else scope._deadline
        if old == new:
            return
        runner = getattr(GLOBAL_RUN_CONTEXT, "runner", None)
        if new == inf and runner is not None and not runner.is_guest:
            scope._registered_deadline = inf
            runner.deadlines.remove(old, scope)
        else:
            with _REREGISTER(scope):
                pass


def current_time() -> float:
    """For Trio's scopes, whose look at the time is none of the program's."""
    try:
        return GLOBAL_RUN_CONTEXT.runner.clock.current_time()
    except AttributeError:
        raise RuntimeError("must be called from async context") from None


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


def is_cancelled() -> bool:
    """If not, this has done all that `checkpoint_if_cancelled` would."""
    task = GLOBAL_RUN_CONTEXT.task
    if task._cancel_status.effectively_cancelled:
        return True
    task._cancel_points += 1
    return False


class TranslatingErrors:
    """`SocketStream` makes a generator for each call, which is needless unless the call fails."""

    __slots__ = ()
    __enter__ = tuple

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, OSError):
            try:
                with _TRANSLATE():
                    raise error
            finally:
                del error
