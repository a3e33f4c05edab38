"""Trio's cancel scopes, entered and left with fewer calls.

Each covers a scope that is properly nested in one that is not cancelled, where nothing has to be
recalculated. All else is left to the original.
"""

from math import inf
from typing import Any

from trio import Cancelled
from trio._core._run import GLOBAL_RUN_CONTEXT, CancelStatus

from hocket._core.patches import Function
from hocket._core.timers import Timers


def entering(original: Function) -> Function:
    def enter(self: Any) -> Any:
        task: Any = getattr(GLOBAL_RUN_CONTEXT, "task", None)
        if task is None or self._has_been_entered or self._cancel_called:
            return original(self)
        outer, timers = task._cancel_status, task._runner.deadlines
        if outer is None or outer.effectively_cancelled or type(timers) is not Timers:
            return original(self)
        deadline = self._deadline
        if self._relative_deadline != inf:
            deadline = timers.now + self._relative_deadline
        if timers.now >= deadline:
            return original(self)
        self._has_been_entered = True
        self._deadline, self._relative_deadline = deadline, inf
        status = task._cancel_status = self._cancel_status = CancelStatus(self)
        status._parent = outer
        outer._children.add(status)
        outer._tasks.remove(task)
        status._tasks.add(task)
        if deadline != inf:
            self._registered_deadline = deadline
            timers.add(deadline, self)
        return self

    return enter


def closing(original: Function) -> Function:
    def close(self: Any, exc: BaseException | None) -> Any:
        task: Any = getattr(GLOBAL_RUN_CONTEXT, "task", None)
        status = self._cancel_status
        if task is None or status is None or task._cancel_status is not status:
            return original(self, exc)
        outer, timers = status._parent, task._runner.deadlines
        catches = exc is not None and status.effectively_cancelled
        if (
            outer is None
            or outer.effectively_cancelled
            or status._children
            or len(status._tasks) != 1
            or status.abandoned_by_misnesting
            or (catches and type(exc) is not Cancelled)
            or type(timers) is not Timers
        ):
            return original(self, exc)
        status._tasks.remove(task)
        outer._tasks.add(task)
        outer._children.remove(status)
        task._cancel_status = outer
        self._cancel_status = status._parent = None
        if (deadline := self._registered_deadline) != inf:
            self._registered_deadline = inf
            timers.remove(deadline, self)
        if catches:
            self.cancelled_caught = True
            return None
        return exc

    return close
