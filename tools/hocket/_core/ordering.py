"""Trio keeps waiters in sets, whose order follows memory addresses. This fixes the order."""

from typing import Any

from trio.lowlevel import Task

from hocket._core.active import active
from hocket._core.patches import Function
from hocket._core.strand import by_path


def sorting_the_woken(original: Function) -> Function:
    def wake(primitive: object) -> None:
        run = active.run
        if run is None:
            original(primitive)
            return
        woken = run.strands.woken
        before = len(woken)
        original(primitive)
        if len(woken) > before + 1:
            woken[before:] = sorted(woken[before:], key=by_path)

    return wake


def sorting_the_aborted(original: Function) -> Function:
    def cancel(*args: Any, **kwargs: Any) -> None:
        run = active.run
        if run is None or run.deferred_aborts is not None:
            original(*args, **kwargs)
            return
        aborts = run.deferred_aborts = {}
        try:
            original(*args, **kwargs)
        finally:
            run.deferred_aborts = None
        for task in sorted(aborts, key=lambda task: run.runner.tasks[task].path):
            if task._abort_func is not None:
                task._attempt_abort(aborts[task])

    return cancel


def deferring(original: Function) -> Function:
    def attempt_abort(task: Task, raise_cancel: Function) -> None:
        run = active.run
        if run is None or run.deferred_aborts is None:
            original(task, raise_cancel)
        else:
            run.deferred_aborts.setdefault(task, raise_cancel)

    return attempt_abort
