"""Trio's rows in the table of types."""

from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from types import CoroutineType
from typing import Any

import trio
from outcome import Value
from trio._channel import MemoryChannelState
from trio._core._run import CancelReason
from trio.lowlevel import Task

from hocket._cpython.suspended import locals_of
from hocket._loops.trio.clock import Clock
from hocket._loops.trio.generators import Generators
from hocket._loops.trio.operations import NAMED_ON_CREATION
from hocket._loops.trio.runner import ControlledRunner
from hocket._loops.trio.stand_ins import RESUME
from hocket._state import contents
from hocket._state.classes import slots_of
from hocket._state.contents import ADDRESS, CHECKPOINT_COUNTS, PEAK_BUFFERS, Notes, Reader
from hocket._state.shapes import EXCEPTION, ONE_IN_A_RUN, Shape

_READ_APART = (
    "_abort_func _next_send_fn _next_send _cancel_points _schedule_points _runner _counter"
)
_TASK_FIELDS = attrgetter(
    *[it.__name__ for it in slots_of(Task) if it.__name__ not in _READ_APART.split()]
)
_RECEIVE = "MemoryReceiveChannel.receive"


def _task(task: Any, notes: Notes) -> Sequence[object]:
    held = _TASK_FIELDS(task)
    if CHECKPOINT_COUNTS in notes.details:
        held += (task._cancel_points, task._schedule_points)
    if task._next_send_fn is None:
        if type(task.custom_sleep_data) is trio.MemoryReceiveChannel and (call := _receive(task)):
            notes.summaries[id(call)] = _RECEIVE, None  # The channel is all that its frames hold.
            return held
        return (*held, task._abort_func)
    if (received := message_for(task)) is None:
        return (*held, task._next_send_fn.__name__, task._next_send)
    notes.summaries[id(received[0])] = _RECEIVE, received[1]
    return (*held, _RECEIVE)


def _receive(task: Any) -> Any:
    """The coroutine of the channel's `receive` that this task is in, if any."""
    inner = task.coro
    while type(inner) is CoroutineType and inner.cr_code.co_qualname != _RECEIVE:
        inner = inner.cr_await
    if type(inner) is not CoroutineType or inner.cr_await is None:
        return None
    while type(inner.cr_await) is CoroutineType and inner.cr_await.__qualname__ == _RECEIVE:
        inner = inner.cr_await  # It has been wrapped.
    return inner


def message_for(task: Any) -> tuple[object, object] | None:
    """The `receive` that a ready task is about to return from, and what it will return.

    A task that was woken with a message goes on just as one that found it waiting.
    """
    if (inner := _receive(task)) is None:
        return None
    if type(task._next_send) is Value:
        return inner, task._next_send.value
    if task._next_send is RESUME and "value" in (names := locals_of(inner)):
        return inner, names["value"]
    return None


def _channel(it: MemoryChannelState[object], notes: Notes) -> Sequence[object]:
    return (
        *(MemoryChannelState, it.max_buffer_size, it.open_send_channels, it.open_receive_channels),
        *(len(it.data), *it.data, len(it.receive_tasks), *it.receive_tasks, *it.send_tasks.items()),
        # The oldest Trio that is supported keeps no peak.
        PEAK_BUFFERS in notes.details and getattr(it, "peak_buffer_used", 0),
        notes.labels.get(id(it)),
    )


def _without_addresses(read: Reader) -> Reader:
    """For what has the `repr` of a task."""
    return lambda it, notes: [
        ADDRESS.sub("", x) if type(x) is str else x for x in _flat(read(it, notes))
    ]


def _flat(held: Iterable[Any]) -> Iterator[object]:
    for it in held:
        yield from it.values() if type(it) is dict else it if type(it) is tuple else (it,)


SHAPES: dict[Any, Shape] = {
    NAMED_ON_CREATION: Shape(also=lambda it, notes: notes.labels.get(id(it))),
    MemoryChannelState: Shape(read=_channel),
    Task: Shape("per run", read=_task),
    trio.Nursery: Shape("per run"),
    trio.lowlevel.TrioToken: Shape("outside", read=lambda *_: ("TrioToken",)),
    CancelReason: Shape(read=_without_addresses(contents.attributes_of(CancelReason))),
    trio.Cancelled: EXCEPTION._replace(read=_without_addresses(contents.exception)),
    (ControlledRunner, Generators, Clock): ONE_IN_A_RUN,
}
