"""The step loop, which stands in for `_run_once` of asyncio's `base_events.py`.

It is the hottest code of a search, so the common step is inlined.
"""

from collections.abc import Callable

from hocket._engine import Ending, Interrupt, Run, Strand, after_step, step_other
from hocket._loops.asyncio.event_loop import SimulatedLoop
from hocket._loops.asyncio.running import Runner

__steps_begin_here__ = True


def step_until(
    run: Run,
    loop: SimulatedLoop,
    runner: Runner,
    pick: Callable[[list[Strand]], Strand | None],
    until_step: int,
) -> None:
    strands, queue, selector = run.strands, loop._queue, loop._selector
    woken, record, entries = strands.woken, strands.schedule.append, queue.entries
    steps = strands.steps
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
        if (task := strand.task) is None:
            step_other(run, strand)
            continue
        if run.slow_path and run.observer is not None:
            run.observer.step_begins(strand)
        strand.ready, queue.stepping = False, strand
        todo = queue.todo or (not queue.has_news and len(entries))
        if todo and entries[0][0] is strand and entries[0][2] is not None:
            _, step, argument, context, _ = entries.popleft()
            queue.todo = todo - 1
            queue.offered -= 1
        else:
            _, step, argument, context, _ = queue.take(strand)
        try:
            if context is not None:
                context.run(step, argument[0]) if argument else context.run(step)
            elif argument is not None and not argument._cancelled:
                if run.observer is not None:
                    run.tell("callback", argument)
                argument._run()
        except Interrupt:
            run.abandon()
        except BaseException as error:  # Such as SystemExit, which asyncio lets through.
            run.end(Ending.raised(error))
        if context is None:
            strand.task = None
            queue.tasks.pop(task, None)
        elif task.done():
            runner.task_ended(strand)
        del task, step, argument, context  # What the step dropped is finalised within the step.
        if not queue.todo:
            if selector.served:
                selector.watch_again()
            if loop._stopping:
                runner.stopped()
        queue.stepping = None
        if not run.slow_path:
            if queue.offered or not entries or entries[0][4] or not entries[0][1]:
                queue.offer()
            else:
                strand, queue.offered = entries[0][0], 1
                strand.ready = True
                woken.append(strand)
            continue
        run.after_this_step(queue.offer)  # News of this step's own I/O comes first.
        after_step(run, strand)
        steps = strands.steps  # Threads may have stepped in the meantime.
        if run.passed_over:
            woken += [other for other in run.passed_over if other.ready]
            run.passed_over = ()
