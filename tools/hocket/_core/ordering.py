"""Trio keeps waiters in sets, whose order follows memory addresses. This fixes the order."""

from typing import Any

from trio.lowlevel import Task

from hocket._core.active import active
from hocket._core.patches import Function


def sorting_the_woken(original: Function) -> Function:
    def wake(primitive: Any) -> None:
        run, in_a_set = active.run, len(primitive._tasks)
        if run is None or in_a_set < 2 or active.thread is not None:
            original(primitive)
            return
        first = len(run.strands.woken)
        original(primitive)
        run.strands.woke_in_any_order(first, in_a_set)

    return wake


def sorting_the_aborted(original: Function) -> Function:
    def cancel(*args: Any, **kwargs: Any) -> None:
        run = active.run
        if run is None or run.deferred_aborts is not None or active.thread is not None:
            original(*args, **kwargs)
            return
        aborts = run.deferred_aborts = {}
        try:
            original(*args, **kwargs)
        finally:
            run.deferred_aborts = None
        first, tasks = len(run.strands.woken), list(aborts)
        if len(tasks) > 1:
            tasks.sort(key=lambda task: run.runner.tasks[task].path)
        for task in tasks:
            if task._abort_func is not None:
                task._attempt_abort(aborts[task])
        if len(aborts) > 1:
            run.strands.woke_in_any_order(first)

    return cancel


def deferring(original: Function) -> Function:
    def attempt_abort(task: Task, raise_cancel: Function) -> None:
        run = active.run
        if run is None or run.deferred_aborts is None or active.thread is not None:
            original(task, raise_cancel)
        else:
            run.deferred_aborts.setdefault(task, raise_cancel)

    return attempt_abort
