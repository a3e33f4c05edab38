"""Ends every task of a run that failed or was abandoned, so that the next run starts clean."""

import trio
from trio._core._parking_lot import GLOBAL_PARKING_LOT_BREAKER
from trio._core._run import GLOBAL_RUN_CONTEXT

from hocket._loops.trio.runner import ControlledRunner
from hocket._loops.unwinding import STEPS, STEPS_PER_TASK, step_to_unwind, throw_until_finished

_UNSHIELDING_ROUNDS = 10


def tear_down(runner: ControlledRunner) -> None:
    """First cancels and lets clean-up code run, then strips shields, then closes what is left."""
    run = runner.run
    tasks = run.strands.tasks
    assert runner.init_task is not None
    try:
        for nursery in [*runner.init_task.child_nurseries, runner.system_nursery]:
            nursery.cancel_scope.cancel()
        _step(runner, STEPS + STEPS_PER_TASK * len(tasks))
        for _ in range(_UNSHIELDING_ROUNDS):
            if not tasks:
                break
            if run.threads is not None:
                run.threads.end_all()
            _unshield(list(tasks))
            _step(runner, STEPS_PER_TASK * len(tasks))
    finally:
        tasks.update(runner.dropped)
        if tasks:
            _close_coroutines(runner)


def _step(runner: ControlledRunner, steps: int) -> None:
    if runner.tasks or runner.generators.close_unfinished():
        step_to_unwind(runner.run, steps)


def _unshield(tasks: list[trio.lowlevel.Task]) -> None:
    seen = set()
    for task in tasks:
        status = task._cancel_status
        while status._parent is not None and id(status) not in seen:
            seen.add(id(status))
            if status._scope.shield:
                status._scope.shield = False
            status = status._parent


def _close_coroutines(runner: ControlledRunner) -> None:
    tasks = list(runner.tasks)
    for task in tasks:
        task._parent_nursery._children.clear()
        GLOBAL_PARKING_LOT_BREAKER.pop(task, None)
    for task in reversed(tasks):
        GLOBAL_RUN_CONTEXT.task = task
        throw_until_finished(task.coro, task.context)
        GLOBAL_PARKING_LOT_BREAKER.pop(task, None)
    runner.tasks.clear()
