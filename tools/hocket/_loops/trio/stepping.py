"""The step loop, which stands in for `unrolled_run` of Trio's `_core/_run.py`.

Trio steps every ready task once per batch, so seeding its shuffle never holds a task back for long.
This loop asks a scheduler for each step instead, as Shuttle and Coyote do. It is the hottest code
of a search, so the common step is inlined, and all else waits behind `run.slow_path`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from outcome import Error, Outcome, Value
from trio._core._run import GLOBAL_RUN_CONTEXT
from trio._core._traps import (
    CancelShieldedCheckpoint,
    PermanentlyDetachCoroutineObject,
    WaitTaskRescheduled,
)
from trio.lowlevel import Task

from hocket._engine import (
    Ending,
    Run,
    Strand,
    after_step,
    check_watches,
    only_cancelled,
    step_other,
    unmet_watch,
)
from hocket._loops.trio.runner import ControlledRunner
from hocket._loops.trio.stand_ins import RESUME

__steps_begin_here__ = True


def step_until(
    runner: ControlledRunner, pick: Callable[[list[Strand]], Strand | None], until_step: int
) -> None:
    run = runner.run
    strands, context = run.strands, GLOBAL_RUN_CONTEXT.__dict__
    woken, record = strands.woken, strands.schedule.append
    steps = strands.steps
    result: Outcome[object] | None = None
    while steps < until_step and not run.paused:
        strand = pick(woken)
        woken.clear()
        if strand is None:
            if run.paused:
                break
            strand = strands.clock
        elif not strand.ready:
            continue
        record(strand.path)
        strands.steps = steps = steps + 1
        strands.current = strand
        strand.steps += 1
        task = strand.task
        if task is None:
            step_other(run, strand)
            continue
        if run.slow_path:
            _before_step(runner, strand, task)
        context["task"] = task
        send: Any = task._next_send_fn
        value = task._next_send
        task._next_send_fn = task._next_send = None
        strand.ready = False
        try:
            message = task.context.run(send, value)
        except StopIteration as stop:
            message, result = None, Value(stop.value)
        except BaseException as error:
            message, result = None, _task_raised(run, error)
        else:
            task._schedule_points += 1
            if message is CancelShieldedCheckpoint and not run.instrumented:
                task._next_send_fn = task.coro.send
                task._next_send = RESUME
                task.custom_sleep_data = None
                strand.ready = True
                woken.append(strand)
            elif type(message) is WaitTaskRescheduled:
                task._cancel_points += 1
                task._abort_func = message.abort_func
                if task._cancel_status.effectively_cancelled:
                    task._attempt_delivery_of_any_pending_cancel()
            else:
                _rare_message(runner, strand, task, message)
        if result is not None:  # Outside `except`, or Trio's errors would gain a context.
            _task_ended(runner, strand, task, result)
            result = None
        del value, message  # What the step dropped is finalised within the step.
        if run.slow_path:
            if run.instrumented:
                run.after_this_step(partial(runner.tell_instruments, "after_task_step", task))
            after_step(run, strand)
            steps = strands.steps  # Threads may have stepped in the meantime.
            if run.passed_over:
                woken += [other for other in run.passed_over if other.ready]
                run.passed_over = ()


def _before_step(runner: ControlledRunner, strand: Strand, task: Task) -> None:
    run = runner.run
    if run.observer is not None:
        run.observer.step_begins(strand)
    if run.timers.tied:
        run.timers.fire_before(strand, runner.deadlines.around(task))
    if run.instrumented:
        for hook in ("before_io_wait", "after_io_wait"):  # Any step may begin a batch.
            runner.tell_instruments(hook, 0)
        GLOBAL_RUN_CONTEXT.task = task
        runner.tell_instruments("before_task_step", task)


def _rare_message(runner: ControlledRunner, strand: Strand, task: Task, message: object) -> None:
    run = runner.run
    if message is CancelShieldedCheckpoint:
        runner.reschedule(task)
    elif type(message) is PermanentlyDetachCoroutineObject:
        _task_ended(runner, strand, task, message.final_outcome)
    else:
        runner.reschedule(task, run.control.refuse_the_loop("Trio", "asyncio"))
        task._next_send_fn = task.coro.throw
        run.strands.abandon()


def _task_raised(run: Run, error: BaseException) -> Error:
    traceback = error.__traceback__
    error.__traceback__ = traceback and traceback.tb_next  # Drops the step loop's own frame.
    if run.observer is not None:
        run.observer.raised(error)
    return Error(error)


def _task_ended(
    runner: ControlledRunner, strand: Strand, task: Task, result: Outcome[object]
) -> None:
    run = runner.run
    try:
        runner.task_exited(task, result)
    except RecursionError:
        if run.ending is None:
            run.control.refuse("an exception passes through so many nurseries that Trio crashes")
        run.strands.abandon()
        return
    strand.task = None
    if task is runner.main_task:
        assert runner.main_task_outcome is not None
        if type(runner.main_task_outcome) is Error:
            run.end(Ending.raised(runner.main_task_outcome.error))
        runner.begin_shutdown()
    elif type(result) is Error:
        nursery: Any = task._parent_nursery
        if nursery._parent_task is runner.init_task and not only_cancelled(result.error):
            run.end(Ending.raised(result.error))
    if not runner.tasks and not runner.generators.close_unfinished():
        run.paused = True
        if run.afterwards is not None:
            if run.instrumented:
                runner.tell_instruments("after_task_step", task)
            runner.end_instruments()
            run.wind_up()
        if run.ending is None:
            assert isinstance(runner.main_task_outcome, Value)
            broken = check_watches(run.watches) or unmet_watch(run.watches)
            run.end(broken or Ending.returned(runner.main_task_outcome.value))
