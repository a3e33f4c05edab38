"""The points at which a thread gives way: where it synchronises, and where it must wait.

The event loop's own thread does so too, in the middle of a task's step. The task is then pinned:
the step ends there, and only threads can step until the task is picked again.
"""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from math import inf, ulp
from zlib import crc32

from hocket._cpython.baton import Baton
from hocket._cpython.frames import getframe
from hocket._cpython.tracer import Untraced
from hocket._engine.places import is_atomic
from hocket._engine.run import Run, active
from hocket._engine.stepping import step_while_pinned
from hocket._engine.strand import Strand
from hocket._engine.threads import Parked, Threads, ThreadStrand
from hocket._engine.watchdog import Interrupt

# A sampled run offers a switch at one point in so many, by its seed: most races need only one or
# two (Musuvathi and Qadeer, PLDI 2007), and each costs two changes of thread. A proof's seed is 0.
_SPACINGS = (1, 1, 1, 2, 4, 4, 4, 8, 8, 8, 8, 16, 16, 16, 16, 16)
# A strand that synchronises more often than this without ever blocking may be polling for what a
# timer brings. Each further time then takes about as long as it really would.
_POLLS_THAT_TAKE_NO_TIME, _SECONDS_PER_POLL, _MOST_POLLS_PER_STEP = 100, 2.0**-18, 1_000
_MOST_INTERRUPTS = 100
_UNTRACED, _AS_IT_IS = Untraced(), nullcontext()


def offer_switch(
    run: Run, worthwhile: Callable[[], bool] | None = None, is_ruled: bool = False
) -> None:
    """Lets the scheduler pick another strand here, if there is one.

    `worthwhile` has the last word, in place of the run's own spacing.
    """
    threads = run.threads
    if not (threads and (threads.live or threads.has_fixed_steps)) or run.ending is not None:
        return
    if (version := run.control.model.version) == 1 or is_atomic(getframe(1), version < 4):
        return
    polls = threads.polls[run.strands.current] = threads.polls.get(run.strands.current, 0) + 1
    due = polls > _POLLS_THAT_TAKE_NO_TIME and _let_time_pass(run, threads, polls)
    if not due and worthwhile is None and _is_passed_over(run, threads):
        return
    if not (due or threads.has_fixed_steps or _others_can_step(run, threads)) or not _in_a_step(
        run
    ):
        return
    if due or worthwhile is None or worthwhile():
        _park(run, threads, Parked(getframe(), is_ruled=is_ruled), blocked=False)


def block_until(
    run: Run,
    condition: Callable[[], object],
    timeout: float | None,
    what: object,
    holder: Callable[[], Strand | None],
    is_ruled: bool = False,
) -> bool:
    """Blocks this thread while others step. False says that the time ran out first."""
    threads, timers = run.with_threads(), run.timers
    seconds = inf if timeout is None else max(timeout, ulp(timers.for_threads))
    deadline = timers.for_threads + seconds
    is_timed = deadline < inf and not timers.is_frozen()
    if timeout is not None:
        run.act_globally()
    alarm = timers.set_alarm(seconds, bool, condition is not bool) if is_timed else None
    try:
        while not condition():
            if timers.for_threads >= deadline:
                return False
            alone = not (threads.live or len(timers.alarms) > 1 or run.strands.wires())
            if active.thread is None and alone and deadline < inf:
                timers.block_until(deadline)
            else:
                parked = Parked(getframe(), condition, deadline, what, holder, is_ruled)
                _park(run, threads, parked, blocked=True)
        return True
    finally:
        if alarm is not None:
            alarm.cancel()


def _let_time_pass(run: Run, threads: Threads, polls: int) -> bool:
    """Returns whether the step should end here, although no other strand may be ready."""
    strands, timers = run.strands, run.timers
    run.act_globally()
    on_a_thread = active.thread is not None
    others = strands.ready() if on_a_thread else [it for it in threads.live if it.ready]
    if all(threads.polls.get(other, 0) > _POLLS_THAT_TAKE_NO_TIME for other in others):
        timers.block_until(timers.for_threads + _SECONDS_PER_POLL)
    expired = on_a_thread and strands.pinned is None and timers.next_deadline() <= timers.now
    return expired or polls % _MOST_POLLS_PER_STEP == 0


def _is_passed_over(run: Run, threads: Threads) -> bool:
    """Follows from the strand's own count, so that editing a schedule moves no other's."""
    if run.control.model.lines or "lines" in run.control.faults:
        return False
    path = run.strands.current.path
    draw = threads.draws.get(path) or crc32(path.encode(), run.random_seed)
    draw = threads.draws[path] = (draw * 1_664_525 + 1_013_904_223) % 2**32
    return bool((draw >> 20) % _SPACINGS[run.random_seed % len(_SPACINGS)])


def _others_can_step(run: Run, threads: Threads) -> bool:
    strands = run.strands
    for thread in threads.live:
        if thread.ready:
            return True
    if strands.current.task is None and (
        strands.busy() or (run.loop.awaits_idleness and strands.pinned is None)
    ):
        return True
    return any(map(threads.can_go_on, threads.blocked.values())) or bool(strands.faults())


def _in_a_step(run: Run) -> bool:
    if active.thread is not None:
        return True
    strand = run.strands.current
    # A finalizer may run on the loop's thread while its task is already parked.
    is_parked = run.threads is not None and strand in run.threads.parked
    return strand.task is not None and run.loop.is_stepping(strand.task) and not is_parked


def _park(run: Run, threads: Threads, parked: Parked, blocked: bool) -> None:
    thread = active.thread
    if thread is not None and thread.interrupts:
        _interrupt(thread)
    if thread is None and (run.ending is not None or not _in_a_step(run)):
        _wait_unrecorded(run, threads, parked)
        return
    strand = thread or run.strands.current
    threads.parked[strand] = parked
    if blocked:
        threads.blocked[strand] = parked
        threads.polls.pop(strand, None)
    else:
        threads.wake(strand)
    if thread is not None:
        thread.baton.give_back()
        thread.baton.await_turn()
        del threads.parked[strand]
        if thread.interrupts and not parked.condition():
            _interrupt(thread)
        return
    try:
        with _UNTRACED if run.races is not None else _AS_IT_IS:
            step_while_pinned(run, strand)
        if run.ending is not None:
            run.conclude()
    finally:
        strand.ready = False
        del threads.parked[strand]
        threads.blocked.pop(strand, None)


def _interrupt(thread: ThreadStrand) -> None:
    thread.interrupts += 1
    if thread.interrupts > _MOST_INTERRUPTS:  # It catches everything, so it can only be left.
        thread.lost = True
        never = Baton()
        thread.baton.give_back()
        never.await_turn()
    raise Interrupt


def _wait_unrecorded(run: Run, threads: Threads, parked: Parked) -> None:
    """For the loop's thread, outside any step that counts, as when a fixture joins its thread."""
    if run.ending is not None:
        run.conclude()
    if not threads.run_unrecorded(partial(threads.can_go_on, parked), parked.deadline):
        if run.ending is None:
            run.refuse("it blocks for good on a thread's primitive, outside any task")
        raise Interrupt
