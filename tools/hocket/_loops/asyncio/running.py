"""What `asyncio.run` does around the main task, and how a run that is over is unwound."""

import asyncio
import warnings
import weakref
from collections.abc import Iterator
from contextlib import suppress
from contextvars import copy_context
from typing import Any

from hocket._engine import Ending, Run, Strand, check_watches, unmet_watch
from hocket._loops.asyncio.event_loop import SimulatedLoop
from hocket._loops.unwinding import STEPS, STEPS_PER_TASK, step_to_unwind, throw_until_finished
from hocket._world.sets import in_any_order

_STOP_THE_LOOP = vars(asyncio.base_events)["_run_until_complete_cb"]  # AnyIO looks for it.
_CANCELLATIONS = 10


class Runner:
    """Each stage is a future, which the loop runs until it is complete."""

    stage_number = 0

    def __init__(self, run: Run, loop: SimulatedLoop, main: Any) -> None:
        self._run, self._loop, self._queue = run, loop, loop._queue
        self.main = self.stage = loop.create_task(main)
        self.main.add_done_callback(_STOP_THE_LOOP)
        self.cancelled: list[Any] = []
        self._stages = self._closing()

    def task_ended(self, strand: Strand) -> None:
        run, queue, task = self._run, self._queue, strand.task
        del queue.tasks[task]
        strand.task = None
        error = asyncio.CancelledError() if task.cancelled() else task._exception
        if error is not None and run.observer is not None:
            run.observer.raised(error)
        if run.ending is not None:
            run.paused |= not queue.tasks
        elif task is not self.main:
            if error is not None:
                self._loop._unretrieved.append(weakref.ref(task))
        elif error is not None:
            run.end(Ending.raised(_cancellation_of(task) if task.cancelled() else error))
            task._log_traceback = False
        elif len(queue.entries) == 1 and self._is_quiet():
            self._finish()

    def _is_quiet(self) -> bool:
        """Whether nothing of the program's could run while the loop closes."""
        loop, run = self._loop, self._run
        return not (
            self._queue.tasks
            or self._queue.has_news
            or loop._selector.keys
            or loop._asyncgens
            or loop._has_jobs()
            or run.timers.next_deadline() <= run.timers.now + run.control.slack
            or run.strands.busy()
            or _may_be_eager(loop)
        )

    def stopped(self) -> None:
        """At the end of an iteration in which `loop.stop` was called."""
        self._loop._stopping = False
        if self._run.ending is not None:
            return
        if not self.stage.done():
            error = RuntimeError("Event loop stopped before Future completed.")
            self._run.end(Ending.raised(error))
        elif (stage := next(self._stages, None)) is None:
            self._finish()
        else:
            self.stage, self.stage_number = stage, self.stage_number + 1
            stage.add_done_callback(_STOP_THE_LOOP)

    def _closing(self) -> Iterator[Any]:
        loop = self._loop
        loop._is_closing = True
        if tasks := asyncio.all_tasks(loop):
            self.cancelled = in_any_order(tasks)
            for task in self.cancelled:
                task.cancel()
            yield asyncio.gather(*self.cancelled, return_exceptions=True)
            for task in self.cancelled:
                if not task.cancelled() and (error := task.exception()) is not None:
                    message = "unhandled exception during asyncio.run() shutdown"
                    loop.call_exception_handler(
                        {"message": message, "exception": error, "task": task}
                    )
            self.cancelled = []
        if not self._is_quiet() or self._queue.entries:
            yield loop.create_task(loop.shutdown_asyncgens())
            if loop._has_jobs():  # Idle threads need no thread to wait for them.
                yield loop.create_task(loop.shutdown_default_executor())
            elif not self._is_quiet() or self._queue.entries:
                yield loop.create_task(_nothing())

    def _finish(self) -> None:
        run, loop = self._run, self._loop
        run.paused, value = True, self.main.result()
        self._close()
        run.wind_up()
        if loop._unretrieved:
            loop._unretrieved.report()
        if run.ending is None:
            broken = check_watches(run.watches) or unmet_watch(run.watches)
            run.end(broken or Ending.returned(value))

    def _close(self) -> None:
        queue, self._loop._thread_id = self._queue, None
        self._loop.close()
        queue.todo = queue.offered = 0
        queue.has_news = False

    def tear_down(self) -> None:
        """First cancels and lets clean-up code run, again and again, then closes what is left."""
        run, loop, queue = self._run, self._loop, self._queue
        try:
            if not loop.is_closed():
                self._unwind()
        finally:
            tasks = [it for it in (*queue.tasks, *queue.dropped) if asyncio.isfuture(it)]
            for task in reversed(tasks):
                task._log_destroy_pending = False
                with warnings.catch_warnings(action="ignore"):  # Of what it never came to await.
                    throw_until_finished(task.get_coro(), copy_context())
            run.strands.tasks.clear()
            if not loop.is_closed():
                for transport in list(loop._transports.values()):
                    with suppress(Exception):  # Or its finalizer would warn, in some later run.
                        transport._sock.close()
                    transport._sock = None
                self._close()

    def _unwind(self) -> None:
        run, queue = self._run, self._queue
        for attempt in range(_CANCELLATIONS):
            if not (tasks := [it for it in queue.tasks if asyncio.isfuture(it)]):
                return
            if attempt and run.threads is not None:
                run.threads.end_all()
            for task in tasks:
                task.cancel()
            queue.offer()
            step_to_unwind(run, STEPS * (not attempt) + STEPS_PER_TASK * len(tasks))


def _may_be_eager(loop: SimulatedLoop) -> bool:
    """An eager task that was made without the loop is unknown to it until it is woken."""
    return hasattr(asyncio, "eager_task_factory") and bool(asyncio.all_tasks(loop))


def _cancellation_of(task: Any) -> BaseException:
    __tracebackhide__ = True
    try:
        task.result()
    except BaseException as error:
        return error
    raise AssertionError("The task was cancelled.")


async def _nothing() -> None:
    """Takes as many iterations as a stage that has nothing to do."""
