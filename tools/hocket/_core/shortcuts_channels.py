"""Trio's memory channels, with fewer calls. Each leaves the same state as the method it replaces.

A message costs Trio eleven calls and, for a receiver that must wait, an exception. Mistakes and
closed ends are left to the original, so their errors stay Trio's own.
"""

from collections import OrderedDict, deque
from math import inf
from typing import Any

from trio import MemoryReceiveChannel, MemorySendChannel, WouldBlock
from trio._channel import MemoryChannelState
from trio.lowlevel import Abort, checkpoint_if_cancelled, current_task, reschedule

from hocket._core.patches import Function
from hocket._core.shortcuts import Handed, blank, pause, suspend

_RECEIVE_NOWAIT = MemoryReceiveChannel.receive_nowait
_fill: Function = MemoryChannelState.__init__
_HAS_A_PEAK = hasattr(MemoryChannelState, "peak_buffer_used")  # Older releases keep none.
_SUCCEEDED = Abort.SUCCEEDED


def opening(original: Function) -> Function:
    def open_channel(cls: type, max_buffer_size: Any) -> Any:
        if not (max_buffer_size is inf or (type(max_buffer_size) is int and max_buffer_size >= 0)):
            return original(cls, max_buffer_size)
        state = blank(MemoryChannelState)
        _fill(state, max_buffer_size, deque(), 1, 1, OrderedDict(), OrderedDict())
        sender, receiver = blank(MemorySendChannel), blank(MemoryReceiveChannel)
        sender._state = receiver._state = state
        sender._closed = receiver._closed = False
        sender._tasks, receiver._tasks = set(), set()
        return sender, receiver

    return open_channel


def handing_over(original: Function) -> Function:
    def send_nowait(self: Any, value: object) -> None:
        state = self._state
        if self._closed or not state.open_receive_channels:
            original(self, value)
        elif state.receive_tasks:
            task = state.receive_tasks.popitem(False)[0]
            task.custom_sleep_data._tasks.remove(task)
            handed = blank(Handed)
            handed.value = value
            reschedule(task, handed)
        elif (buffered := len(state.data)) < state.max_buffer_size:
            state.data.append(value)
            if _HAS_A_PEAK and buffered >= state.peak_buffer_used:
                state.peak_buffer_used = buffered + 1
        else:
            raise WouldBlock

    return send_nowait


def sending(_: Function) -> Function:
    async def send(self: Any, value: object) -> None:
        task = current_task()
        if task._cancel_status.effectively_cancelled or task._runner.ki_pending:
            await checkpoint_if_cancelled()
        else:
            task._cancel_points += 1
        try:
            self.send_nowait(value)
        except WouldBlock:
            pass
        else:
            await pause()
            return
        await suspend(_queue_up(self, task, self._state.send_tasks, value))

    return send


def receiving(_: Function) -> Function:
    async def receive(self: Any) -> Any:
        task, state = current_task(), self._state
        if task._cancel_status.effectively_cancelled or task._runner.ki_pending:
            await checkpoint_if_cancelled()
        else:
            task._cancel_points += 1
        if (
            state.data
            or state.send_tasks
            or self._closed
            or not state.open_send_channels
            or getattr(self.receive_nowait, "__func__", None) is not _RECEIVE_NOWAIT  # A mock.
        ):
            try:
                value = self.receive_nowait()
            except WouldBlock:
                pass
            else:
                await pause()
                return value
        return await suspend(_queue_up(self, task, state.receive_tasks, None))

    return receive


def _queue_up(end: Any, task: Any, queue: dict[Any, object], value: object) -> Function:
    """Returns what takes the task out of the queue again."""
    end._tasks.add(task)
    queue[task] = value
    task.custom_sleep_data = end

    def abort_fn(_: object) -> Abort:
        end._tasks.remove(task)
        del queue[task]
        return _SUCCEEDED

    return abort_fn
