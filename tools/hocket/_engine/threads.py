"""Real threads, run one at a time, as in CHESS (Musuvathi et al., OSDI 2008), Shuttle and Fray.

A thread's step lasts from one point at which it synchronises to the next. For that long the step
loop hands it a baton, and waits. A thread that must wait gives the baton back with a condition,
which is tried after every step, so no primitive needs to know whom it wakes.
"""

from collections.abc import Callable
from math import inf
from types import FrameType, NoneType
from typing import NamedTuple

from hocket._cpython.baton import RETURNED, Baton
from hocket._cpython.natives import raise_in
from hocket._engine.places import Frames, current_frames
from hocket._engine.run_state import RunState
from hocket._engine.strand import Strand
from hocket._engine.timers import Timers
from hocket._engine.watchdog import Interrupt

_STEPS_TO_FINISH = 2_000


class ThreadStrand(Strand):
    """Has a real thread, which steps while it holds the baton."""

    threaded = True
    ident = 0
    interrupts = 0  # Once there has been one, every wait raises another.
    lost = False  # It is stuck where nothing can reach it, and is no longer part of the run.
    membership: dict[str, object]  # That thread's own `active`.
    baton: Baton

    def ended(self) -> None:
        """Called on the event loop's thread, in the step in which this one ended."""

    def dropped(self) -> None:
        """Called on the event loop's thread, once this one's host has crashed."""


class Parked(NamedTuple):
    """Where a thread, or a pinned task, stands between two steps."""

    frame: FrameType
    condition: Callable[[], object] = bool
    deadline: float = inf
    what: object = None  # What it waits for: words, or a primitive.
    holder: Callable[[], Strand | None] = NoneType
    is_ruled: bool = False  # Whether `Races` is told of all that it does there.

    def frames(self) -> Frames:
        return list(current_frames(self.frame))


class Threads:
    def __init__(self, run: RunState, timers: Timers) -> None:
        self._run, self._timers = run, timers
        self.live: dict[ThreadStrand, None] = {}
        self.parked: dict[Strand, Parked] = {}
        self.blocked: dict[Strand, Parked] = {}  # Those of them that cannot go on.
        self.started = self.stepped_in_marker = False
        self.has_fixed_steps = False  # As in the model, from the first start.
        self.dismissals: list[Callable[[], object]] = []  # Each lets idle threads end.
        self.polls: dict[Strand, int] = {}  # How often each has synchronised without blocking.
        self.draws: dict[str, int] = {}
        self._dropped: list[ThreadStrand] = []
        timers.next_of_threads, run.slow_path = self.next_deadline, True

    def add(self, strand: ThreadStrand) -> None:
        self.live[strand], self.started, strand.ready = None, True, True
        self.has_fixed_steps = self._run.control.model.fixed_steps and not self._run.random_seed
        self._run.control.started_threads = True
        self._run.strands.add(strand)

    def next_deadline(self) -> float:
        return min((parked.deadline for parked in self.blocked.values()), default=inf)

    def after_step(self, strand: Strand) -> None:
        run = self._run
        if strand.task is not None and strand is not run.strands.pinned:
            self.polls.pop(strand, None)
        if self.blocked:
            for waiter, parked in list(self.blocked.items()):
                if self.can_go_on(parked):
                    self.wake(waiter)
        if (run.observer or run.paused) and (
            strand.kind == "thread" or strand is run.strands.pinned
        ):
            self.stepped_in_marker |= run.marker.depth > 0

    def drop(self, strand: ThreadStrand) -> None:
        """It takes no more steps, and is interrupted once the run is over."""
        self.blocked.pop(strand, None)
        self.live.pop(strand, None)
        self._dropped += [strand] * strand.threaded
        strand.ready = False

    def finish(self) -> None:
        """As after a real event loop, threads go on for a while. None may outlive the run."""
        self._dismiss()
        self.run_unrecorded(lambda: not self.live)

    def _dismiss(self) -> None:
        while self.dismissals:
            self.dismissals.pop()()

    def end_all(self) -> None:
        self._dismiss()
        self.live.update(dict.fromkeys(self._dropped))
        while self.live:
            strand = next(iter(self.live))
            strand.interrupts += 1
            self.blocked.pop(strand, None)
            strand.ready = False
            self.step(strand)

    def can_go_on(self, parked: Parked) -> bool:
        return self._timers.for_threads >= parked.deadline or bool(parked.condition())

    def wake(self, strand: Strand) -> None:
        self.blocked.pop(strand, None)
        strand.ready = True
        self._run.strands.woken.append(strand)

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

    def run_unrecorded(self, done: Callable[[], bool], deadline: float = inf) -> bool:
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
                    if thread not in self.blocked or self.can_go_on(self.blocked[thread])
                ]
                steps += len(able) or 1
                soonest = min(deadline, self.next_deadline())
                if steps > _STEPS_TO_FINISH or not (able or soonest < inf):
                    return False
                if not able:
                    self._timers.block_until(soonest)
                for thread in able:
                    self.blocked.pop(thread, None)
                    strands.current, thread.ready = thread, False
                    self.step(thread)
            return True
        finally:
            strands.current = current
