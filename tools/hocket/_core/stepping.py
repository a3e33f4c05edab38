"""The step loop, which stands in for `unrolled_run` of Trio's `_core/_run.py`.

Trio steps every ready task once per batch, so seeding its shuffle never holds a task back for long.
This loop asks a scheduler for each step instead, as Shuttle and Coyote do. It is the hottest code
of a search, so the common step is inlined, and all else waits behind `run.slow_path`.
"""

from math import inf
from typing import TYPE_CHECKING, Any

import trio
from outcome import Error, Outcome, Value
from trio._core._run import GLOBAL_RUN_CONTEXT
from trio._core._traps import (
    CancelShieldedCheckpoint,
    PermanentlyDetachCoroutineObject,
    WaitTaskRescheduled,
)
from trio.lowlevel import Task

from hocket._core.ending import Ending
from hocket._core.places import leaves
from hocket._core.runner import RESUME
from hocket._core.scheduling import Scheduler
from hocket._core.strand import Strand
from hocket._core.watches import check_watches, unmet_watch

if TYPE_CHECKING:
    from hocket._core.run import Run

ASYNCIO = "it uses asyncio, and Hocket runs only Trio programs (AnyIO on Trio too)"


def drive(run: "Run", scheduler: Scheduler, until_step: int) -> None:
    """Steps until the run ends, crosses a marker or has taken `until_step` steps in all."""
    strands = run.strands
    strands.shuffle = None
    scheduler.start(strands)
    pick, record = scheduler.pick, strands.schedule.append
    woken, context = strands.woken, GLOBAL_RUN_CONTEXT.__dict__
    woken[:] = strands.ready()
    run.paused = False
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
            _step_other(run, strand)
            continue
        if run.slow_path:
            _before_step(run, strand, task)
        context["task"] = task
        send: Any = task._next_send_fn
        value = task._next_send
        task._next_send_fn = task._next_send = None
        strand.ready = False
        try:
            message = task.context.run(send, value)
        except StopIteration as stop:
            result = Value(stop.value)
        except BaseException as error:
            result = _task_raised(run, error)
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
                _rare_message(run, strand, task, message)
        if result is not None:  # Outside `except`, or Trio's errors would gain a context.
            _task_ended(run, strand, task, result)
            result = None
        value = message = None  # What the step dropped is finalised within the step.
        if run.slow_path:
            _after_step(run, strand, task)


def _before_step(run: "Run", strand: Strand, task: Task) -> None:
    if run.observer is not None:
        run.observer.step_begins(strand)
    if run.timers.tied:
        run.timers.fire_before(strand)
    if run.instrumented:
        GLOBAL_RUN_CONTEXT.task = task
        run.runner.tell_instruments("before_task_step", task)


def _after_step(run: "Run", strand: Strand, task: Task | None) -> None:
    for action in run.after_each_step:
        action()
    while run.after_step:
        actions, run.after_step = run.after_step, ()
        for action in actions:
            action()
    if run.instrumented and task is not None:
        run.runner.tell_instruments("after_task_step", task)
    if run.timers.overdue:
        run.timers.fire_overdue()
    if run.watches and run.ending is None and (broken := check_watches(run.watches)):
        run.end(broken)
    if run.observer is not None:
        run.observer.step_ends(strand)
    elif not (run.instrumented or run.watches or run.timers.tied or run.after_each_step):
        run.slow_path = False


def _step_other(run: "Run", strand: Strand) -> None:
    GLOBAL_RUN_CONTEXT.__dict__.pop("task", None)
    if run.observer is not None:
        run.observer.step_begins(strand)
    if strand is run.strands.clock:
        _move_clock(run)
    else:
        strand.ready = False
        strand.action()
    _after_step(run, strand, None)


def _move_clock(run: "Run") -> None:
    for part in run.control.world:
        part.idle(run)
    if run.instrumented:
        run.runner.tell_instruments("before_io_wait", 0.0)
        run.runner.tell_instruments("after_io_wait", 0.0)
    if run.runner.idlers and run.runner.wake_idlers():
        return
    if run.timers.next_deadline() < inf:
        run.timers.advance()
    else:
        run.paused = True
        run.end(Ending.deadlock(run.runner.tasks))


def _rare_message(run: "Run", strand: Strand, task: Task, message: object) -> None:
    if message is CancelShieldedCheckpoint:
        run.runner.reschedule(task)
    elif type(message) is PermanentlyDetachCoroutineObject:
        _task_ended(run, strand, task, message.final_outcome)
    else:
        run.runner.reschedule(task, run.control.refuse(ASYNCIO))
        task._next_send_fn = task.coro.throw
        run.strands.abandon()


def _task_raised(run: "Run", error: BaseException) -> Error:
    traceback = error.__traceback__
    error.__traceback__ = traceback and traceback.tb_next  # Drops the step loop's own frame.
    if run.observer is not None:
        run.observer.raised(error)
    return Error(error)


def _task_ended(run: "Run", strand: Strand, task: Task, result: Outcome[object]) -> None:
    runner = run.runner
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
        if isinstance(runner.main_task_outcome, Error):
            run.end(Ending.raised(runner.main_task_outcome.error))
        runner.begin_shutdown()
    elif isinstance(result, Error):
        nursery: Any = task._parent_nursery
        if nursery._parent_task is runner.init_task and not _only_cancelled(result.error):
            run.end(Ending.raised(result.error))
    if not runner.tasks and not run.generators.close_unfinished():
        run.paused = True
        if run.afterwards is not None:
            if run.instrumented:
                runner.tell_instruments("after_task_step", task)
            run.wind_up()
        if run.ending is None:
            assert isinstance(runner.main_task_outcome, Value)
            broken = check_watches(run.watches) or unmet_watch(run.watches)
            run.end(broken or Ending.returned(runner.main_task_outcome.value))


def _only_cancelled(error: BaseException) -> bool:
    return all(isinstance(leaf, trio.Cancelled) for leaf in leaves(error))
