"""Tells a run that only spins from one that is making progress.

Every strand that is ready steps once in each round. So if the state at the start of a round recurs,
the rounds in between could repeat for ever, and be fair to every task.
"""

import random
from collections.abc import Callable
from math import inf

from hocket._data.schedule import Recording, steps_in
from hocket._engine import Debts, RoundRobin, Run, Scheduler, Strand, drive, drive_through
from hocket._execute.following import Diverged, Follower
from hocket._execute.harness import Harness

_MOST_ROUNDS, _MOST_ROUNDS_IN_AN_INSTANT, _FEWEST_ROUNDS = 3_000, 60, 12
_MOST_REFERENCES = 200_000
_SECONDS_OF_EVERY_WAIT = 1e8  # No program polls the clock for longer than three years.


def spins(harness: Harness, run: Run, time_passes: bool) -> bool:
    """Takes more steps to find out. Unless `time_passes`, timers wait while any task is busy."""
    seen: dict[tuple[bytes, float], float] = {}  # With the time at which each was seen.
    references, clock, polled = 0, 0.0, False
    for rounds in range(_MOST_ROUNDS if time_passes else _MOST_ROUNDS_IN_AN_INSTANT):
        if run.ending is not None or (references > _MOST_REFERENCES and rounds > _FEWEST_ROUNDS):
            break
        if polled and run.timers.elapsed < _SECONDS_OF_EVERY_WAIT:
            clock = run.timers.now
        if any(strand.kind == "thread" for strand in run.strands.ready()):
            seen.clear()  # Its frames cannot be seen, so its step may be progress.
            _round(run)
            continue
        digest, size = _state(harness, run)
        references += size
        if digest is None:
            if size > _MOST_REFERENCES:
                break
        elif (digest, clock) not in seen:
            seen[digest, clock] = run.timers.now
        elif time_passes and seen[digest, clock] == run.timers.now and _waits_for_time(run, polled):
            drive(run, _EarlyClock(run), run.steps + 1)  # A fair cycle lets the timers fire too.
            continue
        else:
            return True
        polled = run.timers.is_polled(lambda: _round(run))
    return False


def _waits_for_time(run: Run, polled: bool) -> bool:
    return run.timers.can_move_early() or (polled and run.timers.elapsed < _SECONDS_OF_EVERY_WAIT)


def _round(run: Run) -> None:
    drive_through(run, RoundRobin(), run.steps + max(1, len(run.strands.ready())))


class _EarlyClock(Scheduler):
    def __init__(self, run: Run) -> None:
        self._clock = run.strands.early_clock

    def pick(self, woken: list[Strand]) -> Strand | None:
        return self._clock


def _state(harness: Harness, run: Run) -> tuple[bytes | None, int]:
    more = [run.strands.ready(), hash(random.getstate())]
    return harness.states.of(run, more, relative_to_now(run))[:2]


def relative_to_now(run: Run) -> Callable[[float], object]:
    now, deadlines = run.timers.now, {timer.deadline for timer in run.timers.pending()}

    def normalise(value: float) -> object:
        """A deadline counts by its distance, and a sleep that is over by being so."""
        is_deadline = value in deadlines or (now - 1e-6 < value <= now)
        return round(value - now, 6) + 0.0 if is_deadline and value < inf else value.hex()

    return normalise


def check_loop(harness: Harness, recording: Recording) -> None:
    """Raises `Diverged` if a proof's loop no longer ends where it began, as one that counts."""
    if (prefix := recording.loop_from) is None:
        return

    def make_run() -> str:
        follower, digests = Follower(recording.schedule, {}), set()
        with harness.begin(follower, recording.random_seed) as run:
            for until in (prefix, steps):
                if until == steps and run.is_endless:
                    run.enough_steps, run.debts = prefix, Debts(run.watches)
                drive_through(run, follower, until)
                _state(harness, run)  # A first look may find that more details count.
                digests.add(_state(harness, run)[0])
        if run.was_stopped:
            return "nothing is owed all the way round the loop"
        return f"the steps no longer return to the state after step {prefix:,}" * (len(digests) > 1)

    steps = steps_in(recording.schedule)
    if difference := harness.apart(make_run):
        raise Diverged(steps, difference)
