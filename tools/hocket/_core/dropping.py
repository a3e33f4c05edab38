"""Makes tasks vanish, as those of a killed process do: no `finally` or `__aexit__` runs.

Python unwinds a coroutine when it is freed, so the run keeps them until it has its verdict.
"""

from math import inf
from typing import TYPE_CHECKING, Any, NoReturn

import trio
from trio._core._run import CancelStatus
from trio.lowlevel import Abort, Task

if TYPE_CHECKING:
    from hocket._core.run import Run

_START = trio.Nursery.start.__code__


def drop_tasks(run: "Run", roots: list[Task]) -> None:
    """Drops these tasks, and all in their nurseries."""
    doomed, found = dict.fromkeys(roots), list(roots)
    for task in found:
        children = [child for nursery in task._child_nurseries for child in nursery._children]
        found += [child for child in children if child not in doomed]
        doomed.update(dict.fromkeys(children))
    found.sort(key=lambda task: run.runner.tasks[task].path)
    run.generators.forget(found)
    outermost = [task for task in found if _nursery_of(task)._parent_task not in doomed]
    for task in outermost:
        _leave_scopes(run, task)
    for task in found:
        _stop_waiting(run, task)
        strand = run.runner.tasks.pop(task)
        strand.ready, strand.task = False, None
        run.dropped += ((task, strand),)
        for frame, _ in task.iter_await_frames():
            if frame.f_code is _START and frame.f_locals["self"]._parent_task not in doomed:
                frame.f_locals["self"]._pending_starts -= 1
                frame.f_locals["self"]._check_nursery_closed()
    for task in outermost:
        _nursery_of(task)._children.remove(task)
        _nursery_of(task)._check_nursery_closed()


def _nursery_of(task: Task) -> Any:
    return task._parent_nursery


def _leave_scopes(run: "Run", task: Task) -> None:
    outer: CancelStatus = _nursery_of(task)._cancel_status
    status = task._cancel_status
    if status is outer:
        outer._tasks.remove(task)
        run.act_globally()
        return
    while status._parent is not outer:
        assert status._parent is not None
        status = status._parent
    outer._children.remove(status)
    statuses = [status]
    for status in statuses:
        statuses += status._children
        scope = status._scope
        run.tell("drop scope", scope)
        run.timers.remove(scope._registered_deadline, scope)
        scope._registered_deadline = scope._deadline = inf


def _stop_waiting(run: "Run", task: Task) -> None:
    abort, task._abort_func = task._abort_func, None
    joining = any(nursery._parent_waiting_in_aexit for nursery in task._child_nurseries)
    if abort is not None and not joining and abort(_raise_cancelled) is not Abort.SUCCEEDED:
        run.refuse("a host crashes in a wait that cannot be given up, such as for a thread")


def _raise_cancelled() -> NoReturn:
    raise trio.Cancelled._create(source="explicit")
