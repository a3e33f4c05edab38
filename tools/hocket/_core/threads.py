"""Real threads, run one at a time, as in CHESS (Musuvathi et al., OSDI 2008), Shuttle and Fray.

A thread's step lasts from one point at which it synchronises to the next. For that long the step
loop hands it a baton, and waits. A thread that must wait gives the baton back with a condition,
which is tried after every step, so no primitive needs to know whom it wakes.

Trio's own thread synchronises too, in the middle of a task's step. The task is then pinned: the
step ends there, and only threads can step until the task is picked again.
"""

import _thread
import sys
from collections.abc import Callable
from functools import cache, partial
from math import inf, ulp
from types import FrameType, NoneType
from typing import TYPE_CHECKING, NamedTuple
from zlib import crc32

from hocket._core.active import active, uncontrolled
from hocket._core.baton import RETURNED, Baton
from hocket._core.callbacks import CallOrder
from hocket._core.places import Frames, current_frames
from hocket._core.stepping import step_while_pinned
from hocket._core.strand import Strand
from hocket._core.watchdog import Interrupt, raise_in
from hocket._data.schedule import CLOCK

if TYPE_CHECKING:
    from hocket._core.run import Run

# A sampled run offers a switch at one point in so many, by its seed: most races need only one or
# two (Musuvathi and Qadeer, PLDI 2007), and each costs two changes of thread. A proof's seed is 0.
_SPACINGS = (1, 1, 1, 2, 4, 4, 4, 8, 8, 8, 8, 16, 16, 16, 16, 16)
# A strand that synchronises more often than this without ever blocking may be polling for what a
# timer brings. Each further time then takes about as long as it really would.
_POLLS_THAT_TAKE_NO_TIME, _SECONDS_PER_POLL, _MOST_POLLS_PER_STEP = 100, 2.0**-18, 1_000
_STEPS_TO_FINISH = 2_000
_MOST_INTERRUPTS = 100
# What runs in some runs only, such as an import, a told value's repr or a cache's first use.
_ATOMIC = (
    "importlib._bootstrap", "_frozen_importlib", "warnings", "tempfile", "linecache",
    "traceback", "_strptime", "hocket._observe", "hocket._data", "hocket._core.control",
    "hocket._core.ending", "hocket._core.watches", "hocket._world.sets",
)  # fmt: skip
_WHERE_STEPS_BEGIN = (step_while_pinned.__module__, "hocket._world.thread_kinds")


def new_baton(run: "Run") -> Baton:
    if sys.platform == "emscripten":
        run.refuse("it starts a thread, and a browser has none")
    return Baton()


class ThreadStrand(Strand):
    """A subclass writes `body`, and has a real thread call `serve` once it has the baton."""

    threaded = True
    ident = 0
    interrupts = 0  # Once there has been one, every wait raises another.
    lost = False  # It is stuck where nothing can reach it, and is no longer part of the run.

    membership: dict[str, object]  # That thread's own `active`.

    def __init__(self, run: "Run", function: str, label: str, baton: Baton) -> None:
        super().__init__(run.strands.current.child_path(), "thread", function)
        self.run, self.label, self.baton, self.ready = run, label, baton, True
        self.threads = Threads.of(run)
        self.threads.live[self], self.threads.started = None, True
        run.strands.add(self)
        run.act_globally()

    def body(self) -> None:
        raise NotImplementedError

    def ended(self) -> None:
        """Called on Trio's thread, in the step in which the body ended."""

    def dropped(self) -> None:
        """Called on Trio's thread, once this one and the rest of its host have crashed."""

    def action(self) -> None:
        self.threads.step(self)

    def serve(self) -> None:
        self.ident = self.run.control.watchdog.stepping = _thread.get_ident()
        active.run, active.thread = self.run, self
        self.membership = vars(active)
        try:
            self.body()
        except Interrupt:
            pass
        finally:
            active.run = active.thread = None
            self.threaded = False
            self.baton.give_back()


class Parked(NamedTuple):
    """Where a thread, or a pinned task, stands between two steps."""

    frame: FrameType
    condition: Callable[[], object] = bool
    deadline: float = inf
    what: object = None  # What it waits for: words, or a primitive.
    holder: Callable[[], Strand | None] = NoneType

    def frames(self) -> Frames:
        return list(current_frames(self.frame))


class Threads:
    def __init__(self, run: "Run") -> None:
        self._run = run
        self.live: dict[ThreadStrand, None] = {}
        self.parked: dict[Strand, Parked] = {}
        self.started = self.stepped_in_marker = self.tracing = False
        self._blocked: dict[Strand, Parked] = {}
        self.dismissals: list[
            Callable[[], object]
        ] = []  # Each lets idle threads end by themselves.
        self._dropped: list[ThreadStrand] = []
        self._idle: Strand | None = None
        self._polls: dict[Strand, int] = {}
        self._call_order = CallOrder(run)
        self._draws: dict[str, int] = {}
        every = run.control.model.lines or "lines" in run.control.faults
        self._spacing = 1 if every else _SPACINGS[run.random_seed % len(_SPACINGS)]
        run.slow_path = True

    @staticmethod
    def of(run: "Run") -> "Threads":
        """Made on first use, so that a run with no threads pays nothing."""
        run.threads = run.threads or Threads(run)
        return run.threads

    def switch(self, worthwhile: Callable[[], bool] | None = None) -> None:
        """Lets the scheduler pick another strand here, if there is one.

        `worthwhile` has the last word, in place of the run's own spacing.
        """
        run = self._run
        if not self.live or run.ending is not None or run.control.model.original:
            return
        if is_atomic(sys._getframe(1)):
            return
        polls = self._polls[run.strands.current] = self._polls.get(run.strands.current, 0) + 1
        due = polls > _POLLS_THAT_TAKE_NO_TIME and self._let_time_pass(polls)
        if not due and worthwhile is None and self._spacing > 1 and self._is_passed_over():
            return
        if not (due or self.others_can_step()) or not self._in_a_step():
            return
        if due or worthwhile is None or worthwhile():
            self._park(Parked(sys._getframe()), blocked=False)

    def _let_time_pass(self, polls: int) -> bool:
        """Returns whether the step should end here, although no other strand may be ready."""
        strands, timers = self._run.strands, self._run.timers
        on_a_thread = active.thread is not None
        others = strands.ready() if on_a_thread else [it for it in self.live if it.ready]
        if all(self._polls.get(other, 0) > _POLLS_THAT_TAKE_NO_TIME for other in others):
            timers.block_until(timers.for_threads + _SECONDS_PER_POLL)
        expired = on_a_thread and strands.pinned is None and timers.next_deadline() <= timers.now
        return expired or polls % _MOST_POLLS_PER_STEP == 0

    def _is_passed_over(self) -> bool:
        """Follows from the strand's own count, so that editing a schedule moves no other's."""
        path = self._run.strands.current.path
        draw = self._draws.get(path) or crc32(path.encode(), self._run.random_seed)
        draw = self._draws[path] = (draw * 1_664_525 + 1_013_904_223) % 2**32
        return bool((draw >> 20) % self._spacing)

    def wait_until(
        self,
        condition: Callable[[], object],
        timeout: float | None,
        what: object,
        holder: Callable[[], Strand | None] = NoneType,
    ) -> bool:
        """Blocks this thread while others step. False says that the time ran out first."""
        timers = self._run.timers
        seconds = inf if timeout is None else max(timeout, ulp(timers.for_threads))
        deadline = timers.for_threads + seconds
        alarm = timers.set_alarm(seconds, bool) if deadline < inf and not timers.frozen else None
        try:
            while not condition():
                if timers.for_threads >= deadline:
                    return False
                alone = not (self.live or len(timers.alarms) > 1 or self._run.strands.wires())
                if active.thread is None and alone and deadline < inf:
                    timers.block_until(deadline)
                else:
                    self._park(Parked(sys._getframe(), condition, deadline, what, holder), True)
            return True
        finally:
            if alarm is not None:
                alarm.cancel()

    def next_deadline(self) -> float:
        return min((parked.deadline for parked in self._blocked.values()), default=inf)

    def others_can_step(self) -> bool:
        run, strands = self._run, self._run.strands
        for thread in self.live:
            if thread.ready:
                return True
        if strands.current.task is None and (
            strands.busy() or (run.runner.idlers and strands.pinned is None)
        ):
            return True
        woken = any(map(self._can_go_on, self._blocked.values()))
        return woken or bool(run.control.faulty and strands.faults())

    def after_step(self, strand: Strand) -> None:
        run = self._run
        if not run.control.model.original:
            self._call_order.after_step(strand)
        if strand.task is not None and strand is not run.strands.pinned:
            self._polls.pop(strand, None)
        if self._blocked:
            for waiter, parked in list(self._blocked.items()):
                if self._can_go_on(parked):
                    self._wake(waiter)
        if (run.observer or run.paused) and (
            strand.kind == "thread" or strand is run.strands.pinned
        ):
            run.act_globally()
            self.stepped_in_marker |= run.marker.depth > 0
        if run.runner.idlers or self._idle is not None:
            self._offer_idleness()

    def drop(self, strand: ThreadStrand) -> None:
        """It takes no more steps, and is interrupted once the run is over."""
        self._blocked.pop(strand, None)
        self.live.pop(strand, None)
        self._dropped += [strand] * strand.threaded
        strand.ready = False

    def finish(self) -> None:
        """As after `trio.run`, threads go on for a while. None may outlive the run, though."""
        self._dismiss()
        self._run_unrecorded(lambda: not self.live)

    def _dismiss(self) -> None:
        with uncontrolled():
            while self.dismissals:
                self.dismissals.pop()()

    def end_all(self) -> None:
        self._dismiss()
        self.live.update(dict.fromkeys(self._dropped))
        while self.live:
            strand = next(iter(self.live))
            strand.interrupts += 1
            self._blocked.pop(strand, None)
            strand.ready = False
            self.step(strand)

    def _can_go_on(self, parked: Parked) -> bool:
        return self._run.timers.for_threads >= parked.deadline or bool(parked.condition())

    def _wake(self, strand: Strand) -> None:
        self._blocked.pop(strand, None)
        strand.ready = True
        self._run.strands.woken.append(strand)

    def _in_a_step(self) -> bool:
        task = self._run.strands.current.task
        return active.thread is not None or (task is not None and task.coro.cr_running)

    def _park(self, parked: Parked, blocked: bool) -> None:
        run, thread = self._run, active.thread
        if isinstance(thread, ThreadStrand) and thread.interrupts:
            self._interrupt(thread)
        if thread is None and (run.ending is not None or not self._in_a_step()):
            self._wait_unrecorded(parked)
            return
        strand = thread or run.strands.current
        self.parked[strand] = parked
        if blocked:
            self._blocked[strand] = parked
            self._polls.pop(strand, None)
        else:
            self._wake(strand)
        if isinstance(thread, ThreadStrand):
            thread.baton.give_back()
            thread.baton.await_turn()
            del self.parked[strand]
            if thread.interrupts and not parked.condition():
                self._interrupt(thread)
            return
        try:
            step_while_pinned(run, strand)
            if run.ending is not None:
                run.conclude()
        finally:
            strand.ready = False
            del self.parked[strand]
            self._blocked.pop(strand, None)

    def _interrupt(self, thread: ThreadStrand) -> None:
        thread.interrupts += 1
        if thread.interrupts > _MOST_INTERRUPTS:  # It catches everything, so it can only be left.
            thread.lost = True
            never = Baton()
            thread.baton.give_back()
            never.await_turn()
        raise Interrupt

    def step(self, strand: ThreadStrand) -> None:
        watchdog = self._run.control.watchdog
        driver, watchdog.stepping = watchdog.stepping, strand.ident
        try:
            strand.baton.give()
            while strand.baton.await_return(True) != RETURNED:
                pass  # Off the main thread, an interruption arrives only between two waits.
        except BaseException as cause:  # From the watchdog, while the thread has control.
            watchdog.patient = True
            self._take_back(strand)
            if not isinstance(cause, Interrupt):
                self._run.control.stop(cause)
        finally:
            watchdog.stepping, watchdog.patient = driver, False
        if strand.lost or not strand.threaded:
            strand.threaded = False
            del self.live[strand]
            if not strand.lost:
                strand.ended()

    def _take_back(self, strand: ThreadStrand) -> None:
        if strand.baton.await_return(False) == RETURNED:
            return
        strand.interrupts += 1
        if self._run.control.watchdog.spinning:  # Left pending, it hangs tracing in Python 3.11.
            raise_in(strand.ident, Interrupt)
        strand.lost = strand.baton.await_return(False) != RETURNED
        if strand.lost:  # Should it come back, it must not act for a run that is over.
            strand.membership.update(run=None, thread=None)

    def _wait_unrecorded(self, parked: Parked) -> None:
        """For Trio's thread, outside any step that counts, as when a fixture joins its thread."""
        run = self._run
        if run.ending is not None:
            run.conclude()
        if not self._run_unrecorded(partial(self._can_go_on, parked), parked.deadline):
            if run.ending is None:
                run.refuse("it blocks for good on a thread's primitive, outside any task")
            raise Interrupt

    def _run_unrecorded(self, done: Callable[[], bool], deadline: float = inf) -> bool:
        strands = self._run.strands
        current, steps = strands.current, 0
        try:
            while not done():
                if wires := strands.wires():
                    wires[0].ready = False
                    wires[0].action()
                    continue
                able = [
                    thread
                    for thread in self.live
                    if thread not in self._blocked or self._can_go_on(self._blocked[thread])
                ]
                steps += len(able) or 1
                soonest = min(deadline, self.next_deadline())
                if steps > _STEPS_TO_FINISH or not (able or soonest < inf):
                    return False
                if not able:
                    self._run.timers.block_until(soonest)
                for thread in able:
                    self._blocked.pop(thread, None)
                    strands.current, thread.ready = thread, False
                    self.step(thread)
            return True
        finally:
            strands.current = current

    def _offer_idleness(self) -> None:
        """`wait_all_tasks_blocked` does not wait for threads."""
        run, strands = self._run, self._run.strands
        ready = strands.ready() if 0 in run.runner.idlers.values() and not strands.pinned else []
        others = [strand for strand in ready if strand is not self._idle]
        if not (others and all(strand.threaded for strand in others)):
            if self._idle is not None:
                self._idle.ready, self._idle = False, None
        elif self._idle is None or not self._idle.ready:
            self._idle = strands.enqueue(f"{CLOCK}.i{run.steps}", CLOCK, run.runner.wake_idlers)


def is_atomic(frame: FrameType | None, ignored: str = "") -> bool:
    while frame is not None:
        module = frame.f_globals.get("__name__", "")
        if (answer := _answer_of(module)) is not None and module != ignored:
            return answer
        frame = frame.f_back
    return False


@cache
def _answer_of(module: str) -> bool | None:
    """None if it is for the frames further out to say."""
    if module in _WHERE_STEPS_BEGIN:
        return False
    return any(module == atomic or module.startswith(f"{atomic}.") for atomic in _ATOMIC) or None
