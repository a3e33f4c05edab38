"""Virtual time. Stands in for both an event loop's clock and its heap of deadlines.

Timers that share a deadline are a tie. Each becomes a strand, so that a reply sent at that instant
may beat the timeout or lose to it. Trio expires deadlines only between batches, so a timer that a
step makes overdue becomes a strand too, which the tasks that were already ready may overtake.

Steps take time only where that shows: the *early clock* moves to the next deadline although some
strand could still step. All such moves of a run add up to its *delay*, which the *slack* limits.
"""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from heapq import heappop, heappush
from math import inf, nextafter
from typing import NamedTuple

from hocket._data.schedule import CLOCK
from hocket._engine.places import current_frames, user_line
from hocket._engine.run_state import RunState
from hocket._engine.strand import Strand

# Far from zero, as Trio's is, and a power of two, so that whole seconds are added to it exactly.
ORIGIN = 2.0**17
TICK = 2.0**-20  # About a microsecond.

_ROUNDING = 1e-9  # Deadlines that are this close differ only by the rounding of their sums.
_RESOLUTION = 0.000_999  # Trio's waits are rounded up to whole milliseconds.
_FIRST_LEAP, _LARGEST_LEAP = 1e-9, 1e6
_READINGS_THAT_TAKE_NO_TIME = 1_000  # In one step.


class Timeout(NamedTuple):
    """How near one came to striking."""

    slack: float  # The least that would let it. Zero if it did.
    seconds: float


class Timer:
    """Something to do at a deadline. An event loop has a subclass for its own."""

    __slots__ = ("deadline",)
    deadline: float  # Infinite once it has been removed.

    def fire(self) -> None:
        """It must remove the timer."""
        raise NotImplementedError

    def only_sleeps(self) -> bool:
        raise NotImplementedError

    def takes_a_step(self) -> bool:
        """In a tie. Nothing can race the timer of a plain sleep."""
        return not self.only_sleeps()


class Alarm(Timer):
    """A timer of the world's own. It rings even while the event loop's thread is blocked."""

    def __init__(self, timers: "Timers", action: Callable[[], object]) -> None:
        self._timers, self._action = timers, action

    def cancel(self) -> None:
        self._timers.remove(self)
        self._timers.alarms.pop(self, None)

    def fire(self) -> None:
        self.cancel()
        self._timers.run.act_globally()
        self._action()

    def only_sleeps(self) -> bool:
        return self._action is bool  # It only has the clock stop.


class Timers:
    # Defaults on the class cost nothing to a run that has no use for time.
    is_a_mock = False  # Whether a test's own clock reads and moves it.
    next_of_threads: Callable[[], float] | None = None  # Set once the run has threads.
    exact = False  # As a MockClock is: time lands on each deadline, and moves only then.
    is_frozen: Callable[[], bool] = bool  # As a MockClock that neither runs nor jumps.
    waited = 0.0  # The time that threads' waits took, if it is frozen.
    before_a_move: Callable[[], object] = bool
    delay = 0.0
    origin = ORIGIN
    rounded_moves = 0
    _leap = _FIRST_LEAP
    _last_reading = -inf
    readings = _reading_step = _readings_in_step = 0

    def __init__(self, run: RunState) -> None:
        self.run = run
        self.timeouts: dict[str, Timeout] = {}  # By the line that set each.
        # Where each was set, for how long, and in which step. That is no part of a state.
        self._origins: dict[Timer, tuple[str, float, int]] = {}
        run.strands.may_hurry = (
            self.can_move_early if "timers" in run.control.faults else self._may_hurry
        )
        self._heap: list[tuple[float, str, int, Timer]] = []
        if run.control.model.original:
            self.origin, self.exact = 0.0, True
        self.now = self.origin
        self.tied: dict[Timer, Strand] = {}
        self.overdue = False

    @property
    def elapsed(self) -> float:
        return self.now - self.origin

    @property
    def real_elapsed(self) -> float:
        """A test's own clock moves without any time passing."""
        return self.waited if self.is_a_mock else self.elapsed

    def mock(self, now: float, is_frozen: Callable[[], bool]) -> None:
        """Call it before any timer is set."""
        self.is_a_mock = self.exact = True
        self.now = self.origin = now
        self.is_frozen = is_frozen

    def reading(self) -> list[object]:
        """All of a state that says what time it is."""
        has_been_read = self.run.control.model.ticking and self._last_reading == self.now
        return [self.now, self.waited, self.delay, self.rounded_moves, self._leap, has_been_read]

    def holdings(self) -> list[object]:
        """The rest of a state: a new field that steers later steps must be listed here."""
        overtakers = vars(self).get("_overtakers") or None
        if self.run.groups and self.tied:  # They were tied in the order of their tasks' paths.
            overdue = {(it, frozenset(batch)) for it, batch in (overtakers or {}).items()}
            return [self.pending(), set(self.tied.items()), overdue]
        return [self.pending(), self.tied or None, overtakers]

    def jump(self, seconds: float) -> None:
        if seconds < 0:
            raise ValueError("time can't go backwards")
        self.now += seconds
        self.overdue = self.run.slow_path = True
        self.run.act_globally()

    def read(self) -> float:
        """The program asks for the time. A loop that does nothing else must see it pass."""
        run = self.run
        self.readings += 1
        run.assume("clock", "time is virtual, and a step takes none")
        if self.now == self._last_reading and not self.is_a_mock:
            run.control.clock_stood_still = not self.exact
            if self.is_watched_in_a_loop() or run.control.model.ticking:
                self.jump(TICK)
        self._last_reading = self.now
        return self.now

    def is_watched_in_a_loop(self) -> bool:
        """Counts one more look at the time."""
        if self._reading_step != self.run.strands.steps:
            self._reading_step, self._readings_in_step = self.run.strands.steps, 0
        self._readings_in_step += 1
        return self._readings_in_step > _READINGS_THAT_TAKE_NO_TIME and not self.exact

    @property
    def for_threads(self) -> float:
        return self.now + self.waited

    def _only_threads_wait(self) -> bool:
        return self.run.strands.pinned is not None or bool(
            self.is_frozen() and self.next_of_threads and self._next_alarm() < inf
        )

    def can_move(self) -> bool:
        if self._only_threads_wait():
            return self._next_alarm() < inf
        if self.is_frozen() and not self.alarms and self.run.control.model.version > 2:
            return False
        return self.next_deadline() < inf

    def _next_alarm(self) -> float:
        assert self.next_of_threads is not None
        deadlines = (alarm.deadline for alarm in self.alarms)
        return min((self.next_of_threads(), *deadlines))

    def block_until(self, deadline: float) -> None:
        """Time passes while the loop's thread is blocked, so its timers can only become overdue."""
        if self.is_frozen():
            self.waited = max(self.waited, nextafter(deadline - self.now, inf))
        else:
            self.move_to(deadline)
        self.jump(0)

    def can_move_early(self, _: float = inf) -> bool:
        return self.can_move() and self.run.strands.busy()

    def is_within_slack(self, slack: float = inf) -> bool:
        """Whether the next deadline is, after the delay so far. `slack` can only lower it."""
        if not self._heap or self.exact or not (slack := min(slack, self.run.control.slack)):
            return False
        return self.delay + self._time_to_go() <= slack + _ROUNDING

    def _time_to_go(self) -> float:
        deadline = self._next_alarm() if self._only_threads_wait() else self.next_deadline()
        return max(0.0, deadline - self.now)

    def _may_hurry(self, slack: float = inf) -> bool:
        return self.is_within_slack(slack) and self.run.strands.busy()

    def hurry(self) -> None:
        if "timers" not in self.run.control.faults and self.is_within_slack():
            self.delay = round(self.delay + self._time_to_go(), 9)
        self.advance()

    def is_polled(self, steps: Callable[[], object]) -> bool:
        """Whether the program reads a clock during `steps()`."""
        before = self.readings
        steps()
        return self.readings > before

    def add(self, deadline: float, timer: Timer, is_a_timeout: bool = False) -> None:
        run = self.run
        owner = run.strands.current
        owner.timers += 1
        if is_a_timeout and not self.exact and (line := user_line(current_frames())):
            self._origins[timer] = line.short, deadline - self.now, run.steps
        timer.deadline, run.strands.has_timers = deadline, True
        heappush(self._heap, (deadline, owner.path, owner.timers, timer))
        if deadline <= self.now:
            self.overdue = run.slow_path = True
        elif "timers" not in run.control.assumes and "timers" not in run.control.faults:
            slack = run.control.slack
            beyond = f", after {slack:g} s of delay in a run (--slack)" * bool(
                slack and not self.exact
            )
            run.assume("timers", f"none fires while a task can step{beyond}")

    @cached_property
    def alarms(self) -> dict[Alarm, None]:
        return {}

    def set_alarm(
        self, seconds: float, action: Callable[[], object], is_a_timeout: bool = False
    ) -> Alarm:
        alarm = Alarm(self, action)
        self.add(self.now + seconds, alarm, is_a_timeout)
        self.alarms[alarm] = None
        return alarm

    def remove(self, timer: Timer) -> None:
        if origin := self._origins.pop(timer, None):
            self._note_how_near(timer.deadline - self.now, *origin)
        timer.deadline = inf
        if self.tied and timer in self.tied:
            self.tied.pop(timer).ready = False
            self._overtakers.pop(timer, None)

    def _note_how_near(self, left: float, place: str, seconds: float, step: int) -> None:
        if step != self.run.steps and self.run.ending is None:  # Or else it never could strike.
            near = Timeout(self.delay + left if left > _ROUNDING else 0.0, seconds)
            self.timeouts[place] = min(near, self.timeouts.get(place, near))

    def next_deadline(self) -> float:
        heap = self._heap
        while heap and heap[0][0] != heap[0][3].deadline:
            heappop(heap)
        return heap[0][0] if heap else inf

    def pending(self) -> set[Timer]:
        return {timer for when, _, _, timer in self._heap if when == timer.deadline}

    def by_deadline(self) -> list[tuple[float, Timer]]:
        return [(when, it) for when, _, _, it in sorted(self._heap) if when == it.deadline]

    def next_is_a_sleep(self) -> bool:
        return self.next_deadline() < inf and self._heap[0][3].only_sleeps()

    @cached_property
    def _overtakers(self) -> dict[Timer, set[Strand]]:
        """For each overdue timer, the tasks that may be in the batch which made it so."""
        return {}

    def fire_overdue(self) -> None:
        self.overdue = False
        if not (due := self._take_due(self.now)):
            return
        run = self.run
        run.act_globally()
        batch = {strand for strand in run.strands.ready() if strand.task}
        batch.difference_update(run.strands.woken)
        self._fire_or_tie(due, racing=bool(batch) and not run.control.model.original)
        self._overtakers.update((timer, batch.copy()) for timer in due if timer in self.tied)

    def fire_before(self, strand: Strand, around: Iterable[Timer]) -> None:
        """Fires what a real loop would have before this task's step, given its timeouts."""
        overtakers = self._overtakers
        for timer, batch in list(overtakers.items()):
            self.run.act_globally()
            if strand in batch:
                batch.remove(strand)
            else:
                timer.fire()
        for timer in around:
            if timer in self.tied and timer not in overtakers:
                timer.fire()

    def advance(self) -> None:
        """Moves to the next deadline or, with none, by a leap that doubles each time."""
        if self._only_threads_wait() and self.can_move():
            self.block_until(self._next_alarm())
            for alarm in list(self.alarms):
                if alarm.deadline <= self.now:
                    alarm.fire()
            return
        if self.run.strands.pinned is not None or (self.next_deadline() == inf and not self.tied):
            self.now += self._leap
            self._leap = min(2 * self._leap, _LARGEST_LEAP)
            return
        self._leap = _FIRST_LEAP
        for timer in list(self.tied):
            timer.fire()
        if (deadline := self.next_deadline()) == inf:
            return
        due = self._take_due(max(self.now, deadline + (0 if self.exact else _ROUNDING)))
        self.move_to(max(timer.deadline for timer in due))
        woken = len(self.run.strands.woken)
        self._fire_or_tie(due, racing=len(due) > 1)
        self.run.strands.woke_in_any_order(woken)
        if self._is_near() and not self.is_within_slack():
            path = f"{CLOCK}.t{self.run.steps}"
            near = self.run.strands.enqueue(path, CLOCK, self._advance_if_near)
            near.label = "next millisecond"

    def move_to(self, deadline: float) -> None:
        """Lands just past a sum that may have been rounded down, so that no sleep seems short."""
        self.before_a_move()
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

    def _take_due(self, until: float) -> dict[Timer, str]:
        due = {}
        while self.next_deadline() <= until:
            _, owner, number, timer = heappop(self._heap)
            due[timer] = f"{owner}.t{number}"
        return due

    def _fire_or_tie(self, due: dict[Timer, str], racing: bool) -> None:
        for timer, path in due.items():
            if not (racing and timer.takes_a_step()):
                timer.fire()
            elif timer.deadline != inf:
                self.tied[timer] = self.run.strands.enqueue(
                    path, "timer", partial(self._ring, timer)
                )
                self.run.slow_path = True

    def _ring(self, timer: Timer) -> None:
        if self._overtakers:
            self.run.act_globally()
        timer.fire()
