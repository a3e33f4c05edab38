"""Virtual time. Stands in for both Trio's clock and its heap of deadlines.

Timers that share a deadline are a tie. Each becomes a strand, so that a reply sent at that instant
may beat the timeout or lose to it. Trio expires deadlines only between batches, so a timer that a
step makes overdue becomes a strand too, which the tasks that were already ready may overtake.
"""

from collections.abc import Callable
from functools import cached_property, partial
from heapq import heappop, heappush
from math import inf, nextafter
from typing import TYPE_CHECKING, cast

import trio
from trio._core._run import GLOBAL_RUN_CONTEXT, CancelReason

from hocket._core.strand import Strand
from hocket._data.schedule import CLOCK, EARLY_CLOCK

if TYPE_CHECKING:
    from hocket._core.run import Run

# Far from zero, as Trio's is, and a power of two, so that whole seconds are added to it exactly.
ORIGIN = 2.0**17
TICK = 2.0**-20  # About a microsecond.

_ROUNDING = 1e-9  # Deadlines that are this close differ only by the rounding of their sums.
_RESOLUTION = 0.000_999  # Trio's waits are rounded up to whole milliseconds.
_FIRST_LEAP, _LARGEST_LEAP = 1e-9, 1e6
_READINGS_THAT_TAKE_NO_TIME = 1_000  # In one step.
_SLEEP = trio.sleep_until.__code__


class Alarm:
    """A timer of the world's own. To `Timers` it looks like a scope with no task in it."""

    _cancel_status = None

    def __init__(self, run: "Run", deadline: float, action: Callable[[], object]) -> None:
        self._run, self._registered_deadline, self._action = run, deadline, action

    def cancel(self) -> None:
        self._run.timers.remove(self._registered_deadline, cast(trio.CancelScope, self))
        self._registered_deadline = inf
        self._run.timers.alarms.pop(self, None)

    def _cancel(self, _: object) -> None:
        self.cancel()
        self._run.act_globally()
        self._action()


class Timers(trio.abc.Clock):
    # Defaults on the class cost nothing to a run that has no use for time.
    adopted: trio.abc.Clock | None = None
    exact = False  # As a MockClock is: time lands on each deadline, and moves only then.
    frozen = False  # As a MockClock that does not jump: threads' waits then leave it alone.
    waited = 0.0  # The time that threads' waits took, if it is frozen.
    origin = ORIGIN
    rounded_moves = 0
    _leap = _FIRST_LEAP
    _last_reading = -inf
    readings = _reading_step = _readings_in_step = 0

    def __init__(self, run: "Run") -> None:
        self._run = run
        self._heap: list[tuple[float, str, int, trio.CancelScope]] = []
        if run.control.model.original:
            self.origin, self.exact = 0.0, True
        self.now = self.origin
        self.tied: dict[trio.CancelScope, Strand] = {}
        self.overdue = False

    def start_clock(self) -> None:
        """It needs no starting."""

    def current_time(self) -> float:
        return self.now

    def deadline_to_sleep_time(self, deadline: float) -> float:
        return deadline - self.now

    @property
    def elapsed(self) -> float:
        return self.now - self.origin

    def adopt(self, clock: trio.abc.Clock) -> None:
        """Has a test's MockClock read and move this run's time. Call it before any timer is set."""
        self.adopted, self.exact = clock, True
        self.frozen = getattr(clock, "autojump_threshold", 0) == inf and not getattr(
            clock, "rate", 0
        )
        self.now = self.origin = clock.current_time()
        for method in (self.current_time, self.jump):
            setattr(clock, method.__name__, method)
            self._run.defer(partial(vars(clock).pop, method.__name__, None))

    def jump(self, seconds: float) -> None:
        """As `trio.testing.MockClock.jump`."""
        if seconds < 0:
            raise ValueError("time can't go backwards")
        self.now += seconds
        self.overdue = self._run.slow_path = True
        self._run.act_globally()

    def read(self) -> float:
        """The program asks for the time. A loop that does nothing else must see it pass."""
        run = self._run
        self.readings += 1
        run.assume("clock", "time is virtual, and a step takes none")
        if self.now == self._last_reading and self.adopted is None:
            run.control.clock_stood_still = not self.exact
            if self._reading_step != run.strands.steps:
                self._reading_step, self._readings_in_step = run.strands.steps, 0
            self._readings_in_step += 1
            spinning = self._readings_in_step > _READINGS_THAT_TAKE_NO_TIME and not self.exact
            if spinning or run.control.model.ticking:
                self.jump(TICK)
        self._last_reading = self.now
        return self.now

    @cached_property
    def early_clock(self) -> Strand:
        """Moves to the next deadline although some task could still step."""

        def advance() -> None:
            strand.ready = True
            self.advance()

        strand = Strand.acting(EARLY_CLOCK, EARLY_CLOCK, advance, "early clock")
        self._run.strands.named[EARLY_CLOCK] = strand
        return strand

    @property
    def for_threads(self) -> float:
        return self.now + self.waited

    def _only_threads_wait(self) -> bool:
        run = self._run
        return run.strands.pinned is not None or bool(
            self.frozen and run.threads and self._next_alarm() < inf
        )

    def can_move(self) -> bool:
        if self._only_threads_wait():
            return self._next_alarm() < inf
        return self.next_deadline() < inf

    def _next_alarm(self) -> float:
        assert self._run.threads is not None
        deadlines = (alarm._registered_deadline for alarm in self.alarms)
        return min((self._run.threads.next_deadline(), *deadlines))

    def block_until(self, deadline: float) -> None:
        """Time passes while Trio's thread is blocked, so its timers can only become overdue."""
        if self.frozen:
            self.waited = max(self.waited, nextafter(deadline - self.now, inf))
        else:
            self.move_to(deadline)
        self.jump(0)

    def can_move_early(self) -> bool:
        return self.can_move() and self._run.strands.busy()

    def is_polled(self, steps: Callable[[], object]) -> bool:
        """Whether the program reads a clock during `steps()`."""
        before = self.readings
        steps()
        return self.readings > before

    def add(self, deadline: float, scope: trio.CancelScope) -> None:
        run = self._run
        owner = run.strands.current
        owner.timers += 1
        heappush(self._heap, (deadline, owner.path, owner.timers, scope))
        if deadline <= self.now:
            self.overdue = run.slow_path = True
        elif "timers" not in run.control.faults:
            run.assume("timers", "none fires while a task can step; --faults timers lifts this")

    @cached_property
    def alarms(self) -> dict[Alarm, None]:
        """They ring even while Trio's thread is blocked."""
        return {}

    def set_alarm(self, seconds: float, action: Callable[[], object]) -> Alarm:
        alarm = Alarm(self._run, self.now + seconds, action)
        self.add(self.now + seconds, cast(trio.CancelScope, alarm))
        self.alarms[alarm] = None
        return alarm

    def remove(self, deadline: float, scope: trio.CancelScope) -> None:
        if self.tied and scope in self.tied:
            self.tied.pop(scope).ready = False
            self._overtakers.pop(scope, None)

    def next_deadline(self) -> float:
        heap = self._heap
        while heap and heap[0][0] != heap[0][3]._registered_deadline:
            heappop(heap)
        return heap[0][0] if heap else inf

    def deadlines(self) -> set[float]:
        return {when for when, _, _, scope in self._heap if when == scope._registered_deadline}

    def next_is_a_sleep(self) -> bool:
        return self.next_deadline() < inf and _only_sleeps(self._heap[0][3])

    @cached_property
    def _overtakers(self) -> dict[trio.CancelScope, set[Strand]]:
        """For each overdue timer, the tasks that may be in the batch which made it so."""
        return {}

    def fire_overdue(self) -> None:
        self.overdue = False
        if not (due := self._take_due(self.now)):
            return
        run = self._run
        run.act_globally()
        batch = {strand for strand in run.strands.ready() if strand.task}
        batch.difference_update(run.strands.woken)
        self._fire_or_tie(due, racing=bool(batch) and not run.control.model.original)
        self._overtakers.update((scope, batch.copy()) for scope in due if scope in self.tied)

    def fire_before(self, strand: Strand) -> None:
        """Fires the timers that Trio would have, before this task's step."""
        overtakers = self._overtakers
        for scope, batch in list(overtakers.items()):
            self._run.act_globally()
            if strand in batch:
                batch.remove(strand)
            else:
                _fire(scope)
        assert strand.task is not None
        status = strand.task._cancel_status
        while True:
            if status._scope in self.tied and status._scope not in overtakers:
                _fire(status._scope)
            if status._parent is None:
                return
            status = status._parent

    def advance(self) -> None:
        """Moves to the next deadline or, with none, by a leap that doubles each time."""
        if self._only_threads_wait() and self.can_move():
            self.block_until(self._next_alarm())
            for alarm in list(self.alarms):
                if alarm._registered_deadline <= self.now:
                    alarm._cancel(None)
            return
        if self._run.strands.pinned is not None or (self.next_deadline() == inf and not self.tied):
            self.now += self._leap
            self._leap = min(2 * self._leap, _LARGEST_LEAP)
            return
        self._leap = _FIRST_LEAP
        for scope in list(self.tied):
            _fire(scope)
        if (deadline := self.next_deadline()) == inf:
            return
        due = self._take_due(max(self.now, deadline + (0 if self.exact else _ROUNDING)))
        self.move_to(max(scope._registered_deadline for scope in due))
        woken = len(self._run.strands.woken)
        self._fire_or_tie(due, racing=len(due) > 1)
        self._run.strands.woke_in_any_order(woken)
        if self._is_near():
            path = f"{CLOCK}.t{self._run.steps}"
            near = self._run.strands.enqueue(path, CLOCK, self._advance_if_near)
            near.label = "next millisecond"

    def move_to(self, deadline: float) -> None:
        """Lands just past a sum that may have been rounded down, so that no sleep seems short."""
        if not self.exact and (self.rounded_moves or deadline % TICK):
            deadline = nextafter(deadline, inf)
            self.rounded_moves += 1
        self.now = max(self.now, deadline)

    def _advance_if_near(self) -> None:
        if self._is_near():
            self.advance()

    def _is_near(self) -> bool:
        """Whether Trio might wake late enough to find the next timer due as well."""
        return not self.exact and self.next_deadline() < self.now + _RESOLUTION

    def _take_due(self, until: float) -> dict[trio.CancelScope, str]:
        due = {}
        while self.next_deadline() <= until:
            _, owner, number, scope = heappop(self._heap)
            due[scope] = f"{owner}.t{number}"
        return due

    def _fire_or_tie(self, due: dict[trio.CancelScope, str], racing: bool) -> None:
        for scope, path in due.items():
            if not racing or _only_sleeps(scope):
                _fire(scope)
            elif scope._registered_deadline != inf:
                self.tied[scope] = self._run.strands.enqueue(
                    path, "timer", partial(self._ring, scope)
                )
                self._run.slow_path = True

    def _ring(self, scope: trio.CancelScope) -> None:
        if self._overtakers:
            self._run.act_globally()
        _fire(scope)


def _fire(scope: trio.CancelScope) -> None:
    context = GLOBAL_RUN_CONTEXT.__dict__
    task = context.pop("task", None)  # Trio expires deadlines outside any task.
    try:
        scope._cancel(CancelReason(source="deadline"))
    finally:
        if task is not None:
            context["task"] = task


def _only_sleeps(scope: trio.CancelScope | Alarm) -> bool:
    """Nothing can race the timer of a plain sleep, so it needs no step of its own."""
    if isinstance(scope, Alarm):
        return scope._action is bool  # It only has the clock stop.
    status = scope._cancel_status
    if status is None or status._children or len(status._tasks) != 1:
        return False
    (task,) = status._tasks
    return any(frame.f_code is _SLEEP for frame, _ in task.iter_await_frames())
