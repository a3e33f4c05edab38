"""The dependency rules of cancel scopes and nurseries.

A step reads each scope that is at some point its innermost. A cancellation writes every scope that
it reaches, and whatever the tasks in them are waiting on. Siblings' normal exits commute: they are
only ordered before the step in which their parent leaves the nursery.
"""

from typing import Any

import trio

from hocket._engine import Handler, only_cancelled
from hocket._observe.footprints import Footprints, Pending


def disturbs(step: Footprints, scope: trio.CancelScope, *_: object) -> None:
    step.writes.add(step.name(scope))
    statuses = [scope._cancel_status] if scope._cancel_status else []
    for status in statuses:
        for task in status._tasks:
            if task in step.waits:
                step.waits[task].interrupt()
        for child in status._children:
            if child._scope._shield:
                step.reads.add(step.name(child._scope))
            else:
                step.writes.add(step.name(child._scope))
                statuses.append(child)


def cancels(step: Footprints, scope: trio.CancelScope, *_: object, **__: object) -> None:
    if scope._cancel_called:
        step.reads.add(step.name(scope))
    else:
        disturbs(step, scope)


def moves_into(step: Footprints, task: object, status: Any) -> None:
    if status is not None:
        step.reads.add(step.name(status._scope))


def reads_caught(step: Footprints, scope: trio.CancelScope) -> None:
    step.reads.add(f"{step.name(scope)} caught")


def writes_caught(step: Footprints, scope: trio.CancelScope, caught: bool) -> None:
    if caught:
        step.writes.add(f"{step.name(scope)} caught")


def _members(step: Footprints, nursery: trio.Nursery) -> str:
    return f"{step.name(nursery.cancel_scope)} members"


def _exits(step: Footprints, nursery: trio.Nursery) -> list[int]:
    exits = step.records.setdefault(_members(step, nursery), [])
    assert isinstance(exits, list)
    return exits


def spawns(step: Footprints, nursery: trio.Nursery, /, *_: object, **__: object) -> None:
    """A task from outside may find the nursery closed, so it races the last exit."""
    keys = step.reads if _keeps_open(step.run.strands.current.task, nursery) else step.writes
    keys.add(_members(step, nursery))


def _keeps_open(task: trio.lowlevel.Task | None, nursery: trio.Nursery) -> bool:
    if task is not None and nursery in task._child_nurseries:
        return True
    while task is not None and task._parent_nursery is not None:
        if task._parent_nursery is nursery:
            return True
        inner, task = task._parent_nursery, task._parent_nursery._parent_task
        opened = task._child_nurseries  # It leaves the later ones first.
        if nursery in opened and inner in opened[opened.index(nursery) :]:
            return True
    return False


def exits(step: Footprints, nursery: trio.Nursery) -> None:
    step.reads.add(_members(step, nursery))
    _exits(step, nursery).append(step.position)


def joins(step: Footprints, nursery: trio.Nursery, *_: object) -> None:
    step.begin_wait(Pending(enablers=_exits(step, nursery).copy))


def fails(
    step: Footprints, nursery: trio.Nursery, error: BaseException, *_: Any, **__: Any
) -> None:
    """The order of a group's exceptions shows, but not that of its cancellations."""
    if not only_cancelled(error):
        step.writes.add(f"{step.name(nursery.cancel_scope)} errors")


def lists_children(step: Footprints, nursery: trio.Nursery) -> None:
    step.writes.add(_members(step, nursery))


def starts(step: Footprints, status: Any, *_: object, **__: object) -> None:
    """`task_status.started()` moves a task, and all below it, under another nursery's scope."""
    disturbs(step, status._old_nursery.cancel_scope)
    step.reads.add(step.name(status._new_nursery.cancel_scope))
    step.reads.add(_members(step, status._new_nursery))


RULES: dict[str, Handler] = {
    "cancel": cancels,
    "change scope": disturbs,
    "drop scope": disturbs,
    "read caught": reads_caught,
    "write caught": writes_caught,
    "move task": moves_into,
    "spawn": spawns,
    "join": joins,
    "leave nursery": exits,
    "fail nursery": fails,
    "list children": lists_children,
    "started": starts,
}
