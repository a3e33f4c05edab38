"""Virtual time. Stands in for both Trio's clock and its heap of deadlines.

Timers that share a deadline are a tie. Each becomes a strand, so that a reply sent at that
instant may beat the timeout or lose to it. A task never steps while a scope around it is past its
deadline and not cancelled, as in Trio.
"""

import sys
from collections.abc import Callable
from functools import cached_property, partial
from heapq import heappop, heappush
from math import inf
from typing import TYPE_CHECKING

import trio
from trio._core._run import CancelReason
from trio.lowlevel import Task

from hocket._core.patches import Patches
from hocket._core.strand import Strand
from hocket._data.schedule import EARLY_CLOCK

if TYPE_CHECKING:
    from hocket._core.run import Run

_FIRST_TICK, _LARGEST_TICK = 1e-9, 1e6
_SLEEP = trio.sleep_until.__code__


class Timers(trio.abc.Clock):
    def __init__(self, run: "Run") -> None:
        self._run = run
        self._heap: list[tuple[float, str, int, trio.CancelScope]] = []
        self.now = 0.0
        self.tied: dict[trio.CancelScope, Strand] = {}
        self.overdue = False
        self._tick = _FIRST_TICK

    def start_clock(self) -> None:
        """Time starts at zero."""

    def current_time(self) -> float:
        return self.now

    def deadline_to_sleep_time(self, deadline: float) -> float:
        return deadline - self.now

    def jump(self, seconds: float) -> None:
        """As `trio.testing.MockClock.jump`."""
        if seconds < 0:
            raise ValueError("time can't go backwards")
        self.now += seconds
        self.overdue = self._run.slow_path = True
        self._run.act_globally()

    @cached_property
    def early_clock(self) -> Strand:
        """Moves to the next deadline although some task could still step."""

        def advance() -> None:
            strand.ready = True
            self.advance()

        strand = Strand.acting(EARLY_CLOCK, EARLY_CLOCK, advance, "early clock")
        self._run.strands.named[EARLY_CLOCK] = strand
        return strand

    def can_move_early(self) -> bool:
        return self.next_deadline() < inf and self._run.strands.busy()

    def is_polled(self, steps: Callable[[], object]) -> bool:
        """Whether the program's own code reads the clock during `steps()`."""
        readers = set()

        def current_time() -> float:
            caller = sys._getframe(3)  # Past the runner's method, and `trio.current_time`.
            readers.add(caller.f_globals.get("__name__", "").partition(".")[0])
            return self.now

        with Patches() as patches:
            patches.replace(self, "current_time", current_time)
            steps()
        return bool(readers - {"trio"})

    def add(self, deadline: float, scope: trio.CancelScope) -> None:
        owner = self._run.strands.current
        owner.timers += 1
        heappush(self._heap, (deadline, owner.path, owner.timers, scope))
        if deadline <= self.now:
            self.overdue = self._run.slow_path = True

    def remove(self, deadline: float, scope: trio.CancelScope) -> None:
        if self.tied and scope in self.tied:
            self.tied.pop(scope).ready = False

    def next_deadline(self) -> float:
        heap = self._heap
        while heap and heap[0][0] != heap[0][3]._registered_deadline:
            heappop(heap)
        return heap[0][0] if heap else inf

    def next_is_a_sleep(self) -> bool:
        return self.next_deadline() < inf and _only_sleeps(self._heap[0][3])

    def fire_overdue(self) -> None:
        self.overdue = False
        while self.next_deadline() <= self.now:
            _fire(heappop(self._heap)[3])

    def fire_around(self, task: Task) -> None:
        status = task._cancel_status
        while True:
            if status._scope in self.tied:
                _fire(status._scope)
            if status._parent is None:
                return
            status = status._parent

    def advance(self) -> None:
        """Moves to the next deadline or, with none, by a tick that doubles each time."""
        if self.next_deadline() == inf and not self.tied:
            self.now += self._tick
            self._tick = min(2 * self._tick, _LARGEST_TICK)
            return
        self._tick = _FIRST_TICK
        for scope in list(self.tied):
            _fire(scope)
        if self.next_deadline() == inf:
            return
        self.now = max(self.now, self.next_deadline())
        due = {}
        while self.next_deadline() <= self.now:
            _, owner, number, scope = heappop(self._heap)
            due[scope] = f"{owner}.t{number}"
        for scope, path in due.items():
            if len(due) == 1 or _only_sleeps(scope):
                _fire(scope)
            elif scope._registered_deadline != inf:
                self.tied[scope] = self._run.strands.enqueue(path, "timer", partial(_fire, scope))
                self._run.slow_path = True


def _fire(scope: trio.CancelScope) -> None:
    scope._cancel(CancelReason(source="deadline"))


def _only_sleeps(scope: trio.CancelScope) -> bool:
    """Nothing can race the timer of a plain sleep, so it needs no step of its own."""
    status = scope._cancel_status
    if status is None or status._children or len(status._tasks) != 1:
        return False
    (task,) = status._tasks
    return any(frame.f_code is _SLEEP for frame, _ in task.iter_await_frames())
