"""The step loop, which stands in for `unrolled_run` of Trio's `_core/_run.py`.

Trio steps every ready task once per batch, so seeding its shuffle never holds a task back for long.
This loop asks a scheduler for each step instead, as Shuttle and Coyote do. It is the hottest code
of a search, so the common step is inlined, and all else waits behind `run.slow_path`.
"""

from collections.abc import Iterator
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
from hocket._core.places import Frames, awaiting, leaves
from hocket._core.runner import RESUME
from hocket._core.scheduling import Scheduler
from hocket._core.strand import Strand
from hocket._core.watches import check_watches, unmet_watch
from hocket._data.schedule import EARLY_CLOCK

if TYPE_CHECKING:
    from hocket._core.run import Run

_MOST_OVERTIME = 200_000
_RETURNED = Value(None)  # Stands for any value, as few tasks need an outcome of their own.
ASYNCIO = "it uses asyncio, and Hocket runs only Trio programs (AnyIO on Trio too)"


def drive(
    run: "Run", scheduler: Scheduler, until_step: int, unexplored: Scheduler | None = None
) -> None:
    """Steps until the run ends, crosses a marker or has taken `until_step` steps in all.

    Outside the marker `unexplored` picks, if there is one.
    """
    strands = run.strands
    inside = scheduler
    if unexplored is not None:
        run.marker.outside = not run.marker.depth
        scheduler = unexplored if run.marker.outside else scheduler
    run.driving = [scheduler, inside, unexplored, until_step]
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
            message, result = stop.value, _RETURNED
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
                _rare_message(run, strand, task, message)
        if result is not None:  # Outside `except`, or Trio's errors would gain a context.
            if result is not _RETURNED:
                _task_ended(run, strand, task, result)
            elif not run.runner.leaves_quietly(task):
                _task_ended(run, strand, task, Value(message))
            result = None
        del value, message  # What the step dropped is finalised within the step.
        if run.slow_path:
            _after_step(run, strand, task)
            steps = strands.steps  # Threads may have stepped in the meantime.
            if run.passed_over:
                woken += [other for other in run.passed_over if other.ready]
                run.passed_over = ()


def step_while_pinned(run: "Run", pinned: Strand) -> None:
    """Ends the running task's step, and steps threads until that task is picked or the run ends.

    The task's frames are below this one, so this cannot return to whoever called `drive`.
    """
    strands, context = run.strands, GLOBAL_RUN_CONTEXT.__dict__
    outer, woken = dict(context), strands.woken
    strands.pinned = pinned
    try:
        _after_step(run, pinned, None)
        while run.ending is None and (scheduler := _scheduler_while_pinned(run)) is not None:
            strand = scheduler.pick(woken)
            woken.clear()
            if run.ending is not None:
                return
            if strand is not None and strand.path != EARLY_CLOCK and not strands.can_step(strand):
                run.passed_over += (strand,)
                continue
            strand = strands.current = strand or strands.clock
            strands.schedule.append(strand.path)
            strands.steps += 1
            strand.steps += 1
            if strand is pinned:
                if run.observer is not None:
                    run.observer.step_begins(strand)
                run.act_globally()
                return
            _step_other(run, strand)
    finally:
        strands.pinned, strands.current, run.slow_path = None, pinned, True
        context.update(outer)


def _scheduler_while_pinned(run: "Run") -> Scheduler | None:
    current, inside, unexplored, until_step = run.driving
    if run.strands.steps >= until_step + _MOST_OVERTIME:
        run.control.refuse(
            f"a task waits for threads, without a checkpoint, for {_MOST_OVERTIME:,} steps"
        )
        run.strands.abandon()
        return None
    if run.strands.steps == until_step:
        if (inside := inside.overtime()) is None:
            run.strands.abandon()
            return None
        run.driving[1:] = inside, None, until_step - 1
        unexplored = None
    wanted: Scheduler = inside if unexplored is None or run.marker.depth else unexplored
    if wanted is not current:
        run.driving[0], run.paused = wanted, True  # So that `drive` returns once the step is over.
        run.marker.outside = wanted is unexplored
        wanted.start(run.strands)
        run.strands.woken[:] = run.strands.ready()
    return wanted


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
    if run.timers.overdue and run.strands.pinned is None:
        run.timers.fire_overdue()
    if run.watches and run.ending is None and (broken := check_watches(run.watches)):
        run.end(broken)
    if run.threads is not None:
        run.threads.after_step(strand)
    if run.observer is not None:
        run.observer.step_ends(strand)
    elif not (
        run.instrumented or run.watches or run.timers.tied or run.after_each_step or run.threads
    ):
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
    if run.runner.idlers and run.strands.pinned is None and run.runner.wake_idlers():
        return
    if run.timers.can_move():
        run.timers.advance()
    else:
        run.paused = True
        run.end(Ending.deadlock(_blocked_at(run), pinned=run.strands.pinned is not None))


def _blocked_at(run: "Run") -> Iterator[Frames]:
    parked = run.threads.parked if run.threads else {}
    yield from (place.frames() for place in parked.values())
    if run.strands.pinned is None:
        yield from (awaiting(task) for task in run.runner.tasks if not task.child_nurseries)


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
        if type(runner.main_task_outcome) is Error:
            run.end(Ending.raised(runner.main_task_outcome.error))
        runner.begin_shutdown()
    elif type(result) is Error:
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
