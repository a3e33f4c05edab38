"""asyncio's timers, on the run's virtual time.

They join the queue by their deadlines. A real clock never stands still, so of two timers that were
set at one virtual instant, for equally long, the first is due first. The second may be due at the
same poll or at any later one. Other timers with one virtual deadline come in any order, and so
do two whose deadlines are near, if the older is due later.
"""

from asyncio import TimerHandle, futures
from collections import deque
from itertools import chain, count, pairwise
from typing import Any

from hocket._data.schedule import CLOCK, EARLY_CLOCK
from hocket._engine import Strand, Timer
from hocket._loops.asyncio.ready import ReadyQueue

END_OF_A_SLEEP = vars(futures)["_set_result_unless_cancelled"]
_ROUNDING = 1e-8
_COARSE_CLOCK = 0.001  # Its readings cannot tell nearer deadlines apart.


class _Timer(Timer):
    __slots__ = ("age", "clock", "due_at", "handle", "number", "path", "set_at")
    clock: "Clock"
    handle: Any
    due_at: float
    set_at: float | None  # None if nothing orders it among those with the same deadline.
    age: int
    number: int  # Its age, and then its place among the arrivals.
    path: str

    def fire(self) -> None:
        self.clock.expire(self)

    def only_sleeps(self) -> bool:
        return self.handle._callback is END_OF_A_SLEEP

    def takes_a_step(self) -> bool:
        return False

    def __compared__(self, _: object) -> tuple[object, ...]:
        return self.handle, self.due_at, self.set_at


class Clock:
    _blurred_at = -1.0  # When timers that a coarse clock takes for one were due together.

    def __init__(self, queue: ReadyQueue) -> None:
        self._queue, self._run, self.timers = queue, queue.run, queue.run.timers
        self.pending: dict[int, _Timer] = {}  # By the id of the handle, oldest first.
        self._numbers = count()
        self._expiring: list[_Timer] = []
        self._tied: dict[Strand, deque[_Timer]] = {}
        self._due: list[_Timer] = []

    def add(self, handle: TimerHandle, seconds: float, is_ordered: bool = True) -> None:
        timers, owner = self.timers, self._run.strands.current
        timer = self.pending[id(handle)] = _Timer()
        timer.clock, timer.handle, timer.number = self, handle, next(self._numbers)
        timer.age, timer.due_at = timer.number, timers.now + seconds
        timer.set_at = timers.now if is_ordered and timers.now != self._blurred_at else None
        timers.add(timer.due_at, timer, is_a_timeout=not timer.only_sleeps())
        timer.path = f"{owner.path}.t{owner.timers}"

    def remove(self, handle: TimerHandle) -> None:
        if (timer := self.pending.pop(id(handle), None)) is not None:
            self.timers.remove(timer)

    def expire(self, timer: _Timer) -> None:
        self.remove(timer.handle)
        if self._run.strands.current.kind not in (CLOCK, EARLY_CLOCK):  # It is overdue.
            self._due.append(timer)
            self._queue.announce()
            return
        if not self._expiring:
            self._run.after_this_step(self._part_the_tie)
        self._expiring.append(timer)

    def _part_the_tie(self) -> None:
        self._end_the_tie()
        groups: dict[object, deque[_Timer]] = {}
        for timer in sorted(self._expiring, key=lambda it: it.number):
            timer.due_at = self.timers.now
            groups.setdefault(timer.set_at or timer, deque()).append(timer)
        self._expiring = []
        for group in groups.values():
            if len(groups) == 1:
                self._arrive(group.popleft())
            self._hold(group)
        if self._due:
            self._queue.announce()

    def _hold(self, group: deque[_Timer]) -> None:
        if group:
            strand = self._run.strands.enqueue(group[0].path, "timer", self._ring)
            self._tied[strand] = group

    def _ring(self) -> None:
        group = self._tied.pop(self._run.strands.current)
        only_one = len(group) > 1 and self._run.choose(("all", "the next"), "the timers now due")
        for _ in range(1 if only_one else len(group)):
            self._arrive(group.popleft())
        self._hold(group)
        self._queue.announce()

    def _arrive(self, timer: _Timer) -> None:
        timer.number = next(self._numbers)
        self._due.append(timer)

    def _end_the_tie(self) -> None:
        for strand, group in self._tied.items():
            strand.ready = False
            deque(map(self._arrive, group), 0)
        self._tied.clear()

    def poll(self) -> None:
        now = self.timers.now
        if self._tied and next(iter(self._tied.values()))[0].due_at < now - _ROUNDING:
            self._end_the_tie()
        if len(due := self._due) > 1:
            due.sort(key=lambda it: (it.due_at, it.number))
            if any(_is_just_after(b, a) for a, b in pairwise(due)):
                self._blurred_at = now
                self._let_older_ones_overtake(due)
        for timer in due:
            timer.handle._scheduled = False
            self._queue.add(timer.handle)
        due.clear()

    def _let_older_ones_overtake(self, due: list[_Timer]) -> None:
        """More time may really have passed between setting two than parts their deadlines."""
        for index in range(1, len(due)):
            while index and _may_overtake(*(pair := (due[index], due[index - 1]))):
                if not self._run.choose(
                    ("the sooner", "the older"), "of two near timers, the first"
                ):
                    break
                due[index - 1 : index + 1], index = pair, index - 1

    def holdings(self) -> list[object]:
        due = sorted(self._due, key=lambda it: (it.due_at, it.number))
        is_blurred = self._blurred_at == self.timers.now
        every = [*self.pending.values(), *due, *chain(*self._tied.values())]
        return [sorted(every, key=lambda it: it.age), [*self._tied.items()], due, is_blurred]


def _may_overtake(timer: _Timer, sooner: _Timer) -> bool:
    return _is_just_after(timer, sooner) and timer.age < sooner.age and sooner.set_at is not None


def _is_just_after(timer: _Timer, sooner: _Timer) -> bool:
    return _ROUNDING < timer.due_at - sooner.due_at < _COARSE_CLOCK - _ROUNDING
