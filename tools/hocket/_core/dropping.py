"""Makes tasks vanish, as those of a killed process do: no `finally` or `__aexit__` runs.

Python unwinds a coroutine when it is freed, so the run keeps them until it has its verdict.
"""

from math import inf
from typing import TYPE_CHECKING, Any, NoReturn

import trio
from trio._core._run import CancelStatus
from trio.lowlevel import Abort, Task

from hocket._core.strand import Strand
from hocket._core.threads import ThreadStrand

if TYPE_CHECKING:
    from hocket._core.run import Run

_START = trio.Nursery.start.__code__


def drop_tasks(run: "Run", roots: list[Task], threads: list[Strand]) -> None:
    """Drops these tasks, all in their nurseries, and the threads that they started."""
    for thread in threads:
        assert run.threads is not None and isinstance(thread, ThreadStrand)
        run.threads.drop(thread)
    doomed, found = dict.fromkeys(roots), list(roots)
    for task in found:
        children = [child for nursery in task._child_nurseries for child in nursery._children]
        found += [child for child in children if child not in doomed]
        doomed.update(dict.fromkeys(children))
    found.sort(key=lambda task: run.runner.tasks[task].path)
    run.generators.forget(found)
    if run.observer is not None:
        for strand in (*threads, *(run.runner.tasks[task] for task in found)):
            run.observer.dropped(strand)
    outermost = [task for task in found if _nursery_of(task)._parent_task not in doomed]
    for task in outermost:
        _leave_scopes(run, task)
    for task in found:
        if not _stop_waiting(task) and not threads:
            run.refuse("a host crashes while one of its tasks is in a wait that cannot be given up")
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
    for thread in threads:
        assert isinstance(thread, ThreadStrand)
        thread.dropped()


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


def _stop_waiting(task: Task) -> bool:
    abort, task._abort_func = task._abort_func, None
    joining = any(nursery._parent_waiting_in_aexit for nursery in task._child_nurseries)
    return abort is None or joining or abort(_raise_cancelled) is Abort.SUCCEEDED


def _raise_cancelled() -> NoReturn:
    raise trio.Cancelled._create(source="explicit")
