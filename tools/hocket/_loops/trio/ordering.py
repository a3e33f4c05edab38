"""Trio keeps waiters in sets, whose order follows memory addresses. This fixes the order."""

from typing import Any

import trio
from trio._core._run import _TaskStatus
from trio.lowlevel import Task

from hocket._engine import Function, Patches, active

_deferred: list[dict[Task, Function]] = []  # The aborts of the cancellation that is under way.


def install(patches: Patches) -> None:
    patches.wrap(trio.Event, "set", _sorting_the_woken)
    patches.wrap(trio.MemorySendChannel, "close", _sorting_the_woken)
    patches.wrap(trio.MemoryReceiveChannel, "close", _sorting_the_woken)
    patches.wrap(trio.CancelScope, "_cancel", _sorting_the_aborted)
    patches.wrap(_TaskStatus, "started", _sorting_the_aborted)
    patches.wrap_setter(trio.CancelScope, "shield", _sorting_the_aborted)
    patches.wrap(Task, "_attempt_abort", _deferring)


def _sorting_the_woken(original: Function) -> Function:
    def wake(primitive: Any) -> None:
        run, in_a_set = active.run, len(primitive._tasks)
        if run is None or in_a_set < 2 or active.thread is not None:
            original(primitive)
            return
        first = len(run.strands.woken)
        original(primitive)
        run.strands.woke_in_any_order(first, in_a_set)

    return wake


def _sorting_the_aborted(original: Function) -> Function:
    def cancel(*args: Any, **kwargs: Any) -> None:
        run = active.run
        if run is None or _deferred or active.thread is not None:
            original(*args, **kwargs)
            return
        _deferred.append({})
        try:
            original(*args, **kwargs)
        finally:
            aborts = _deferred.pop()
        first, tasks = len(run.strands.woken), list(aborts)
        if len(tasks) > 1:
            tasks.sort(key=lambda task: run.strands.tasks[task].path)
        for task in tasks:
            if task._abort_func is not None:
                task._attempt_abort(aborts[task])
        if len(aborts) > 1:
            run.strands.woke_in_any_order(first)

    return cancel


def _deferring(original: Function) -> Function:
    def attempt_abort(task: Task, raise_cancel: Function) -> None:
        if not _deferred or active.run is None or active.thread is not None:
            original(task, raise_cancel)
        else:
            _deferred[0].setdefault(task, raise_cancel)

    return attempt_abort
