"""The one place that changes Trio. A new primitive, or a new release of Trio, is an edit here.

Trio's instruments tell when a task steps, but not what it does, so the methods themselves are
wrapped. A search that nothing observes pays only for `stand_in_for_trio`.
"""

import subprocess
import sys
from collections.abc import Callable, Collection, Iterator
from functools import cache
from pkgutil import resolve_name
from typing import Any, Literal, NamedTuple

import trio
import trio._channel
import trio._core._run
import trio._highlevel_socket
import trio._socket
import trio._subprocess
import trio._threads
import trio._timeouts
from trio import CancelScope, CapacityLimiter, Event, MemoryReceiveChannel, MemorySendChannel
from trio._channel import MemoryChannelState, RecvChanWrapper
from trio._core._run import _TaskStatus
from trio._core._thread_cache import ThreadCache, set_os_thread_name
from trio._util import ConflictDetector, NoPublicConstructor
from trio.lowlevel import ParkingLot, RunVar, Task, enable_ki_protection

from hocket._core import ordering, shortcuts, shortcuts_channels, shortcuts_scopes
from hocket._core.active import active
from hocket._core.observer import Done
from hocket._core.patches import Function, Patches, Wrapper, wrapped_as
from hocket._core.runner import _NoIO


def stand_in_for_trio(patches: Patches) -> None:
    """Makes Trio do just what it does, but in a fixed order, and more cheaply."""
    patches.wrap(Event, "set", ordering.sorting_the_woken)
    patches.wrap(CancelScope, "_cancel", ordering.sorting_the_aborted)
    patches.wrap(_TaskStatus, "started", ordering.sorting_the_aborted)
    patches.wrap_setter(CancelScope, "shield", ordering.sorting_the_aborted)
    patches.wrap(Task, "_attempt_abort", ordering.deferring)
    patches.replace(NoPublicConstructor, "_create", type.__call__)  # It only passes on to this.
    patches.replace(trio._core._run, "coroutine_or_error", shortcuts.call_async_function)
    patches.replace(trio._core._run, "current_time", shortcuts.current_time)
    patches.replace(trio._channel, "Value", shortcuts.Handed)
    patches.replace(CancelScope, "_might_change_registered_deadline", shortcuts.reregistering)
    translate = "_translate_socket_errors_to_stream_errors"
    patches.replace(trio._highlevel_socket, translate, shortcuts.TranslatingErrors)
    for channel in (MemorySendChannel, MemoryReceiveChannel):
        patches.wrap(channel, "close", ordering.sorting_the_woken)
        patches.replace(channel, "__class_getitem__", classmethod(shortcuts.subscript))
    patches.replace(trio._core._run, "cancel_shielded_checkpoint", shortcuts.pause)
    patches.replace(trio._core._run, "wait_task_rescheduled", shortcuts.suspend)
    for owner, name, original, shortcut in _WHILE_UNOBSERVED:
        if vars(owner)[name] is original:  # Or else the program has replaced it.
            patches.replace(owner, name, shortcut)


def _is_trios(function: object) -> bool:
    return str(getattr(function, "__globals__", {}).get("__name__")).startswith("trio.")


def _shortcuts(*wanted: tuple[Any, str, Wrapper]) -> Iterator[tuple[type, str, object, object]]:
    for owner, name, wrapper in wanted:
        # Older releases open a channel with a function, which is left as it is.
        if isinstance(owner, type) and _is_trios(function := getattr(owner, name)):
            shortcut = enable_ki_protection(wrapped_as(function, wrapper))
            original = vars(owner)[name]
            yield (
                owner,
                name,
                original,
                shortcut if original is function else staticmethod(shortcut),
            )


# These skip calls that an observer is told of. So a run that is told or proved uses Trio's own
# methods, and no failure is reported unless those fail alike.
_WHILE_UNOBSERVED = list(
    _shortcuts(
        (trio.open_memory_channel, "__new__", shortcuts_channels.opening),
        (MemorySendChannel, "send_nowait", shortcuts_channels.handing_over),
        (MemorySendChannel, "send", shortcuts_channels.sending),
        (MemoryReceiveChannel, "receive", shortcuts_channels.receiving),
        (CancelScope, "__enter__", shortcuts_scopes.entering),
        (CancelScope, "_close", shortcuts_scopes.closing),
    )
)


class _OwnCopy:
    """Trio's own view of a standard module, which can be changed for Trio alone."""

    def __init__(self, module: object) -> None:
        self._module = module

    def __getattr__(self, name: str) -> object:
        return getattr(self._module, name)


_SUBPROCESS, _TRIO_OF_SOCKETS = _OwnCopy(subprocess), _OwnCopy(trio)
_THREADS_OF_SOCKETS = vars(_TRIO_OF_SOCKETS)["to_thread"] = _OwnCopy(trio.to_thread)
vars(_TRIO_OF_SOCKETS)["lowlevel"] = trio.lowlevel  # Saves a slow look-up at each checkpoint.

# The functions through which Trio reaches the world outside its tasks.
_EXITS: dict[str, tuple[object, str]] = {
    "wrap a socket": (trio._socket._SocketType, "__init__"),
    "call a socket": (trio._socket._SocketType, "_nonblocking_helper"),
    "send": (trio._socket._SocketType, "send"),
    "receive": (trio._socket._SocketType, "recv"),
    "look up or bind in a thread": (_THREADS_OF_SOCKETS, "run_sync"),
    "wait until readable": (_NoIO, "wait_readable"),
    "wait until writable": (_NoIO, "wait_writable"),
    "give notice of closing": (_NoIO, "notify_closing"),
    "start a process": (_SUBPROCESS, "Popen"),
    "start a job": (trio._threads, "start_thread_soon"),
    "start a thread": (trio.lowlevel, "start_thread_soon"),
    "check for cancellation": (trio.from_thread, "check_cancelled"),
    "sleep": (trio._timeouts, "sleep_until"),
}


def take_over(patches: Patches, exits: dict[str, Wrapper]) -> None:
    """For the parts of the world, which then need not know where Trio keeps these functions."""
    patches.replace(trio._socket, "trio", _TRIO_OF_SOCKETS)
    patches.replace(trio._subprocess, "subprocess", _SUBPROCESS)
    for name, wrapper in exits.items():
        patches.wrap(*_EXITS[name], wrapper)


class _Expired:
    def acquire(self, timeout: float) -> bool:
        return False


def start_worker(body: Callable[[], object]) -> None:
    """Starts one of Trio's worker threads, which then ends with `body` and does not idle."""
    cache = ThreadCache()

    def retire(_: object) -> None:
        worker: Any = next(iter(cache._idle_workers))
        worker._worker_lock = _Expired()

    cache.start_thread_soon(body, retire)


def cancel_past_shields() -> None:
    """Cancels the main task of a plain `trio.run`, and all below it."""
    root: Any = trio.lowlevel.current_root_task()
    statuses = [root.child_nurseries[-1].cancel_scope._cancel_status]
    for status in statuses:
        statuses += status._children
    for status in statuses:
        status._scope.shield = False
    statuses[0]._scope.cancel()


def name_thread(ident: int, name: str) -> None:
    if set_os_thread_name is not None:
        set_os_thread_name(ident, name)


def direct_delivery(deliver: Function) -> Function:
    """What `to_thread.run_sync` queues for Trio's thread when it is given a job's outcome."""
    return _enclosed(deliver, "report_back_in_trio_thread_fn")


def free_slot(deliver: Function) -> None:
    """Gives back the limiter's token, for a job whose outcome will never be delivered."""
    report_back = direct_delivery(deliver)
    limiter: Any = _enclosed(report_back, "limiter")
    if isinstance(limiter, trio.CapacityLimiter):
        limiter.release_on_behalf_of(_enclosed(report_back, "placeholder"))


def job_function(job: Function) -> Function:
    """The function that `to_thread.run_sync` was given."""
    return _enclosed(job, "sync_fn")


def _enclosed(function: Any, name: str) -> Function:
    found: Function = function.__closure__[function.__code__.co_freevars.index(name)].cell_contents
    return found


class Operation(NamedTuple):
    kind: str
    owners: tuple[type | str, ...]  # By name if slow to import: `trio.testing` imports pytest.
    names: str
    how: Literal["call", "await", "get", "set"] = "call"


NAMED_ON_CREATION = (MemoryChannelState, ParkingLot, CancelScope, Event, ConflictDetector)
_LOCKS = (trio.Lock, trio.StrictFIFOLock)
_ACQUIRED = (*_LOCKS, trio.Semaphore, CapacityLimiter)

# An observer gets the kind, and the method's arguments, of which the first is the primitive.
OPERATIONS = [
    Operation("create", NAMED_ON_CREATION, "__init__"),
    Operation("send", (MemorySendChannel,), "send_nowait"),
    Operation("clone sender", (MemorySendChannel,), "clone"),
    Operation("close sender", (MemorySendChannel,), "close"),
    Operation("receive", (MemoryReceiveChannel,), "receive_nowait"),
    Operation("await message", (MemoryReceiveChannel,), "receive", "await"),
    Operation("clone receiver", (MemoryReceiveChannel,), "clone"),
    Operation("close receiver", (MemoryReceiveChannel,), "close"),
    Operation("inspect channel", (MemoryChannelState,), "statistics"),
    # The task of `as_safe_channel` reads its channel's count of receivers, through no method.
    Operation("anything", (RecvChanWrapper,), "aclose", "await"),
    Operation("anything", (RecvChanWrapper,), "__exit__"),
    Operation("acquire", _ACQUIRED, "acquire_nowait"),
    Operation("await lock", _ACQUIRED, "acquire", "await"),
    Operation("release", _ACQUIRED, "release"),
    Operation("write lock", (CapacityLimiter,), "acquire_on_behalf_of_nowait release_on_behalf_of"),
    Operation("read lock", _LOCKS, "locked"),
    Operation("read lock", (trio.Semaphore,), "value", "get"),
    Operation("read lock", (CapacityLimiter,), "total_tokens borrowed_tokens", "get"),
    Operation("park", (ParkingLot,), "park", "await"),
    Operation("write", (ParkingLot,), "unpark break_lot"),
    Operation("repark", (ParkingLot,), "repark"),
    Operation("read", (ParkingLot,), "__len__ __bool__ statistics"),
    Operation("set event", (Event,), "set"),
    Operation("await event", (Event,), "wait", "await"),
    Operation("read", (Event,), "is_set"),
    Operation("ask to cancel", (CancelScope,), "cancel"),
    Operation("cancel", (CancelScope,), "_cancel"),
    Operation("change scope", (CancelScope,), "deadline relative_deadline shield", "set"),
    Operation("read", (CancelScope,), "deadline relative_deadline shield", "get"),
    Operation("read", (CancelScope,), "cancel_called is_relative", "get"),
    # Entering fixes a relative deadline, which another task may be reading.
    Operation("write", (CancelScope,), "__enter__"),
    Operation("read caught", (CancelScope,), "cancelled_caught", "get"),
    Operation("write caught", (CancelScope,), "cancelled_caught", "set"),
    Operation("move task", (Task,), "_activate_cancel_status"),
    Operation("spawn", (trio.Nursery,), "start_soon"),
    Operation("spawn", (trio.Nursery,), "start", "await"),
    Operation("join", (trio.Nursery,), "_nested_child_finished", "await"),
    Operation("leave nursery", (trio.Nursery,), "_check_nursery_closed"),
    Operation("fail nursery", (trio.Nursery,), "_add_exc"),
    Operation("list children", (trio.Nursery,), "child_tasks", "get"),
    Operation("started", (_TaskStatus,), "started"),
    Operation("read variable", (RunVar,), "get"),
    Operation("write variable", (RunVar,), "set reset"),
    Operation("anything", (Event,), "statistics"),
    Operation("guard", (ConflictDetector,), "__enter__ __exit__"),
    Operation(
        "anything",
        ("trio.testing._memory_streams:_UnboundedByteQueue",),
        "put close close_and_wipe",
    ),
    Operation("anything", ("trio.testing:Sequencer",), "__call__"),
]

# These do their work by calling the method above, and block if it cannot. Its kind is then told as
# "send or block", which spares a proof a second wrapper.
_MAY_BLOCK = {
    "send": "MemorySendChannel.send",
    "receive": "MemoryReceiveChannel.receive",
}

_intercepted: set[str] = set()


def intercept(kinds: Collection[str], more: Collection[Operation] = ()) -> Patches:
    """Until the patches are closed, tells the observer of the active run of these operations."""
    patches, new = Patches(), set(kinds) - _intercepted
    _intercepted.update(new)
    patches.callback(_intercepted.difference_update, new)
    for owner, name, original, shortcut in _WHILE_UNOBSERVED if new else ():
        if vars(owner)[name] is shortcut:
            patches.replace(owner, name, original)
    wrap = {"get": patches.wrap_getter, "set": patches.wrap_setter}
    for kind, owners, names, how in (*OPERATIONS, *more):
        if kind in new:
            wrapper = _telling(kind, how == "await", _MAY_BLOCK.get(kind))
            for owner in (resolve_name(it) if isinstance(it, str) else it for it in owners):
                for name in names.split():
                    wrap.get(how, patches.wrap)(owner, name, wrapper)
    return patches


@cache
def _telling(kind: str, awaited: bool, blocking_caller: str | None) -> Wrapper:
    blocking_kind = f"{kind} or block"

    def tell(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Done | None:
        run = active.run
        if run is None or (observer := run.observer) is None:
            return None
        if active.thread is not None:
            handler = observer.handlers.get(f"{kind} in a thread")
        else:
            blocking = blocking_caller and sys._getframe(2).f_code.co_qualname == blocking_caller
            handler = observer.handlers.get(blocking_kind if blocking else kind)
        return handler and handler(observer, *args, **kwargs)

    def wrapper(original: Function) -> Function:
        def call(*args: Any, **kwargs: Any) -> Any:
            if (done := tell(args, kwargs)) is None:
                return original(*args, **kwargs)
            try:
                result = original(*args, **kwargs)
            except BaseException as error:
                done(None, error)
                raise
            done(result, None)
            return result

        async def wait(*args: Any, **kwargs: Any) -> Any:
            done = tell(args, kwargs)
            result = await original(*args, **kwargs)
            if done is not None:
                done(result, None)
            return result

        return wait if awaited else call

    return wrapper
