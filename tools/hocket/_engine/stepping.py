"""Drives a run. Its event loop steps the tasks, and all that surrounds a step is done here."""

from collections.abc import Iterator

from hocket._data.schedule import EARLY_CLOCK
from hocket._engine.ending import Ending
from hocket._engine.places import Frames
from hocket._engine.run import Run
from hocket._engine.scheduling import Scheduler
from hocket._engine.strand import Strand
from hocket._engine.watches import check_watches

__steps_begin_here__ = True
_MOST_OVERTIME = 200_000


def drive(
    run: Run, scheduler: Scheduler, until_step: int, unexplored: Scheduler | None = None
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
    strands.woken[:] = strands.ready()
    run.paused = False
    run.loop.step_until(scheduler.pick, until_step)


def step_while_pinned(run: Run, pinned: Strand) -> None:
    """Ends the running task's step, and steps threads until that task is picked or the run ends.

    The task's frames are below this one, so this cannot return to whoever called `drive`.
    """
    strands, woken, task = run.strands, run.strands.woken, run.loop.set_current(None)
    strands.pinned = pinned
    try:
        after_step(run, pinned)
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
                return
            step_other(run, strand)
    finally:
        strands.pinned, strands.current, run.slow_path = None, pinned, True
        run.loop.set_current(task)


def _scheduler_while_pinned(run: Run) -> Scheduler | None:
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


def after_step(run: Run, strand: Strand) -> None:
    for action in run.after_each_step:
        action()
    while run.after_step:
        actions, run.after_step = run.after_step, ()
        for action in actions:
            action()
    if run.timers.overdue and run.strands.pinned is None:
        run.timers.fire_overdue()
    if run.watches and run.ending is None and (broken := check_watches(run.watches)):
        run.end(broken)
    if run.is_endless:
        run.stop_if_it_has_paid()
    if run.threads is not None:
        run.threads.after_step(strand)
        run.loop.after_step_among_threads(strand)
    if run.observer is not None:
        run.observer.step_ends(strand)
    elif not (run.instrumented or run.watches or run.timers.tied or run.is_endless) and not (
        run.after_each_step or run.threads
    ):
        run.slow_path = False


def step_other(run: Run, strand: Strand) -> None:
    run.loop.set_current(None)
    if run.observer is not None:
        run.observer.step_begins(strand)
    if strand is run.strands.clock:
        _move_clock(run)
    elif strand.path == EARLY_CLOCK:
        run.timers.hurry()
    else:
        strand.ready = False
        strand.action()
    after_step(run, strand)


def _move_clock(run: Run) -> None:
    if run.loop.idle():
        return
    if run.timers.can_move():
        run.timers.advance()
    else:
        run.paused = True
        loop = "" if run.is_plain else run.loop.name
        run.end(Ending.deadlock(_blocked_at(run), run.strands.pinned is not None, loop))


def _blocked_at(run: Run) -> Iterator[Frames]:
    parked = run.threads.parked if run.threads else {}
    yield from (it.frames() for it in parked.values())
    if run.strands.pinned is None:
        yield from map(run.loop.frames_of, filter(run.loop.is_a_leaf, run.strands.tasks))


def drive_through(run: Run, scheduler: Scheduler, until_step: int) -> None:
    """As `drive`, but no marker stops it."""
    while run.ending is None and run.steps < until_step:
        drive(run, scheduler, until_step)
