"""Ends every task of a run that failed or was abandoned, so that the next run starts clean."""

from contextlib import suppress

import trio
from trio._core._parking_lot import GLOBAL_PARKING_LOT_BREAKER
from trio._core._run import GLOBAL_RUN_CONTEXT

from hocket._cpython.natives import keep_for_ever
from hocket._engine import Interrupt, RoundRobin, drive
from hocket._loops.trio.runner import ControlledRunner

_STEPS = 2_000
_STEPS_PER_TASK = 50
_UNSHIELDING_ROUNDS = 10


def tear_down(runner: ControlledRunner) -> None:
    """First cancels and lets clean-up code run, then strips shields, then closes what is left."""
    run = runner.run
    tasks, strands = run.strands.tasks, run.strands
    kept, strands.schedule = (strands.schedule, strands.steps), []
    run.watches.clear()
    assert runner.init_task is not None
    try:
        for nursery in [*runner.init_task.child_nurseries, runner.system_nursery]:
            nursery.cancel_scope.cancel()
        _step(runner, _STEPS + _STEPS_PER_TASK * len(tasks))
        for _ in range(_UNSHIELDING_ROUNDS):
            if not tasks:
                break
            if run.threads is not None:
                run.threads.end_all()
            _unshield(list(tasks))
            _step(runner, _STEPS_PER_TASK * len(tasks))
    finally:
        strands.schedule, strands.steps = kept
        tasks.update(runner.dropped)
        if tasks:
            _close_coroutines(runner)


def _step(runner: ControlledRunner, steps: int) -> None:
    if runner.tasks or runner.generators.close_unfinished():
        with suppress(Exception):  # Ctrl-C can leave Trio's own records half changed.
            drive(runner.run, RoundRobin(), runner.run.steps + steps)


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
        for _ in range(_STEPS_PER_TASK):
            with suppress(BaseException):
                # `close` would abandon an inner coroutine that awaits in its clean-up.
                task.context.run(task.coro.throw, Interrupt())
            if task.coro.cr_frame is None:
                break
        else:
            # It may loop for ever if it is ever finalised, even as the interpreter exits.
            keep_for_ever(task.coro)
        GLOBAL_PARKING_LOT_BREAKER.pop(task, None)
    runner.tasks.clear()
