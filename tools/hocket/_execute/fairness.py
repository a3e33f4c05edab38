"""Finishes a long run fairly. If it outlasts that, it is a livelock or else is cut off."""

from math import inf
from random import Random

from hocket._engine import Ending, Run, Scheduler, Strand, Timers, drive_through
from hocket._execute.harness import Harness
from hocket._execute.livelock import spins
from hocket._world.chance import PrivateRandom
from hocket.strategies.profile import Profile
from hocket.strategies.uniform import Uniform

_STEPS_BETWEEN_MOVES = 20
_MOST_STEPS_OF_A_LAP = 200
_STEPS_OF_AN_ENDLESS_RUN = 300
_PATIENT_MOVES = 10
_STEPS_WATCHING_THE_CLOCK = 50
_SECONDS_OF_ANY_WORK = 1.0  # About what Trio takes for the default number of steps.


def enough_steps(max_steps: int) -> int:
    """For a sampled run of an endless program."""
    return min(_STEPS_OF_AN_ENDLESS_RUN, max_steps // 4)


def finish_fairly(harness: Harness, run: Run, steps: int, fair: Scheduler | None = None) -> None:
    rng = PrivateRandom(run.random_seed)
    fair = fair or Uniform(rng, Profile())
    harness.drive(run, fair, steps)
    now = run.timers.now
    polled = run.timers.is_polled(lambda: harness.drive(run, fair, _STEPS_WATCHING_THE_CLOCK))
    # A shorter limit is only a first try, which is made again in full unless the run returns.
    in_full = steps == harness.settings.max_steps
    hurried_from = inf
    stands_still = run.timers.now == now
    if run.ending is None and stands_still and (polled or run.timers.can_move_early()):
        # Tasks may be polling the clock, or for what a timer brings. Real time would pass.
        if in_full and not polled and not spins(harness, run, time_passes=False):
            hurried_from = run.timers.now
        # So that time may pass at any point of their loop.
        harness.drive(run, fair, rng.randrange(_MOST_STEPS_OF_A_LAP))
        until = run.steps + steps
        scheduler = _PassingTime(rng, run.timers, steps // (4 * _PATIENT_MOVES), polled)
        drive_through(run, scheduler, until)
    may_spin = in_full and (run.debts is not None or not run.is_endless)
    if run.ending is None and may_spin and spins(harness, run, time_passes=True):
        run.end(
            Ending.livelock(steps).owing(it.name for it in (run.debts.look() if run.debts else ()))
        )
    elif run.ending and run.ending.failed and run.timers.now - hurried_from > _SECONDS_OF_ANY_WORK:
        run.ending = None  # On a real clock, the work might well have beaten that timeout.
    run.strands.abandon()


class _PassingTime(Uniform):
    """Moves the clock on although tasks are busy.

    An early timeout could fail work that was about to finish, so each second of one is first given
    `patience` steps. So are the first few sleeps, in case one is a watchdog.
    """

    def __init__(self, rng: Random, timers: Timers, patience: int, polled: bool) -> None:
        super().__init__(rng, Profile())
        self._timers = timers
        self._polled = polled
        self._patience = patience
        self._waited = self._moves = 0

    def pick(self, woken: list[Strand]) -> Strand | None:
        self._waited += 1
        if self._waited % _STEPS_BETWEEN_MOVES == 0 and self._has_waited_enough():
            self._waited = self.rng.randrange(_STEPS_BETWEEN_MOVES // 2)
            self._moves += 1
            self._ready += woken
            return self.strands.early_clock
        return super().pick(woken)

    def _has_waited_enough(self) -> bool:
        timers = self._timers
        if not timers.can_move_early():
            return self._polled and self.strands.busy()
        if self._moves >= _PATIENT_MOVES and timers.next_is_a_sleep():
            return True
        return self._waited >= self._patience * min(1.0, timers.next_deadline() - timers.now)
