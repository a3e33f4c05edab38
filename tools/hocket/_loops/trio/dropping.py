"""Makes tasks vanish, as those of a killed process do: no `finally` or `__aexit__` runs.

Python unwinds a coroutine when it is freed, so the run keeps them until it has its verdict.
"""

from math import inf
from typing import Any, NoReturn

import trio
from trio._core._run import CancelStatus
from trio.lowlevel import Abort, Task

from hocket._engine import Strand, ThreadStrand
from hocket._loops.trio.runner import ControlledRunner

_START = trio.Nursery.start.__code__


def drop_tasks(
    runner: ControlledRunner, root: Task, roots: list[Task], threads: list[Strand]
) -> None:
    """Drops these tasks, all in their nurseries, and the threads that they started."""
    run = runner.run
    if threads or not all(_descends(task, root) for task in roots):
        run.act_globally()
    for thread in threads:
        assert run.threads is not None and isinstance(thread, ThreadStrand)
        run.threads.drop(thread)
    doomed, found = dict.fromkeys(roots), list(roots)
    for task in found:
        children = [child for nursery in task._child_nurseries for child in nursery._children]
        found += [child for child in children if child not in doomed]
        doomed.update(dict.fromkeys(children))
    found.sort(key=lambda task: runner.tasks[task].path)
    runner.generators.forget(found)
    if run.observer is not None:
        for strand in (*threads, *(runner.tasks[task] for task in found)):
            run.observer.dropped(strand)
    outermost = [task for task in found if _nursery_of(task)._parent_task not in doomed]
    for task in outermost:
        _leave_scopes(runner, task)
    for task in found:
        if not _stop_waiting(task) and not threads:
            run.refuse("a host crashes while one of its tasks is in a wait that cannot be given up")
        strand = runner.tasks.pop(task)
        strand.ready, strand.task = False, None
        runner.dropped += ((task, strand),)
        for frame, _ in task.iter_await_frames():
            if frame.f_code is _START and frame.f_locals["self"]._parent_task not in doomed:
                frame.f_locals["self"]._pending_starts -= 1
                frame.f_locals["self"]._check_nursery_closed()
    for task in outermost:
        _nursery_of(task)._children.remove(task)
        _nursery_of(task)._check_nursery_closed()
    for thread in threads:
        assert isinstance(thread, ThreadStrand)
        thread.dropped()


def _nursery_of(task: Task) -> Any:
    return task._parent_nursery


def _leave_scopes(runner: ControlledRunner, task: Task) -> None:
    outer: CancelStatus = _nursery_of(task)._cancel_status
    status = task._cancel_status
    if status is outer:
        outer._tasks.remove(task)
        runner.run.act_globally()
        return
    while status._parent is not outer:
        assert status._parent is not None
        status = status._parent
    outer._children.remove(status)
    statuses = [status]
    for status in statuses:
        statuses += status._children
        scope = status._scope
        runner.run.tell("drop scope", scope)
        runner.deadlines.remove(scope._registered_deadline, scope)
        scope._registered_deadline = scope._deadline = inf


def _stop_waiting(task: Task) -> bool:
    abort, task._abort_func = task._abort_func, None
    joining = any(nursery._parent_waiting_in_aexit for nursery in task._child_nurseries)
    return abort is None or joining or abort(_raise_cancelled) is Abort.SUCCEEDED


def _raise_cancelled() -> NoReturn:
    raise trio.Cancelled._create(source="explicit")


def _descends(task: Task, root: Task) -> bool:
    while task is not root and task.parent_nursery is not None:
        task = task.parent_nursery.parent_task
    return task is root
