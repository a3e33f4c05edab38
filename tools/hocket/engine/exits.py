"""What follows when a task returns or raises, up to the end of the run."""

from typing import TYPE_CHECKING

import trio
from outcome import Error, Outcome, Value
from trio.lowlevel import Task

from hocket.engine import watches
from hocket.engine.ending import Ending
from hocket.engine.places import leaves
from hocket.engine.strand import Strand

if TYPE_CHECKING:
    from hocket.engine.run import Run


def task_raised(run: "Run", error: BaseException) -> Error:
    if isinstance(error, KeyboardInterrupt):
        run.control.interrupted = True
        run.end(Ending("abandoned"))
    traceback = error.__traceback__
    error.__traceback__ = traceback and traceback.tb_next  # Drops the step loop's own frame.
    if run.observer is not None:
        run.observer.raised(error)
    return Error(error)


def task_ended(run: "Run", strand: Strand, task: Task, result: Outcome[object]) -> None:
    runner = run.runner
    runner.task_exited(task, result)
    strand.task = None
    nursery = task._parent_nursery
    if nursery is None or nursery._parent_task is not runner.init_task:
        return
    if task is runner.main_task:
        assert runner.main_task_outcome is not None
        result = runner.main_task_outcome
        if runner.tasks:
            run.act_globally()
            runner.system_nursery.cancel_scope.cancel()
    if isinstance(result, Error) and (
        task is runner.main_task or not _only_cancelled(result.error)
    ):
        run.end(Ending.raised(result.error))
    if not runner.tasks and not run.close_generators():
        run.paused = True
        if run.ending is None:
            assert isinstance(runner.main_task_outcome, Value)
            broken = watches.check(run.watching) or watches.unmet(run.watching)
            run.end(broken or Ending.returned(runner.main_task_outcome.value))


def _only_cancelled(error: BaseException) -> bool:
    return all(isinstance(leaf, trio.Cancelled) for leaf in leaves(error))
