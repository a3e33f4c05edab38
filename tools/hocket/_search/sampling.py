"""Makes a range of sampled runs, in this process or on workers."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING

from hocket._data.clock import real_seconds
from hocket._engine import Run
from hocket._execute.determinism import check_repeats
from hocket._execute.harness import Harness
from hocket._execute.sampler import Sampler
from hocket._search.tally import MOST_OUTCOMES, Tally
from hocket.strategies import Profile

if TYPE_CHECKING:
    from hocket._search.workers import Workers

_RUNS_PER_CHECK = 200
_SECONDS_PER_JOB, _JOBS_PER_WORKER = 0.25, 3


def sample(sampler: Sampler, numbers: range, tally: Tally, is_last: Callable[[Run], bool]) -> None:
    """Stops early once `is_last`, which is told of each run, or the tally says so."""
    settings = sampler.harness.settings
    for number in numbers:
        tally.count(run := sampler.run(number))
        tally.cut_off += (
            run.ending is not None and run.ending.kind == "abandoned" and not run.was_stopped
        )
        if is_last(run) or tally.stops(settings):
            return
        if number % _RUNS_PER_CHECK == _RUNS_PER_CHECK - 1 and (passing := tally.passing()):
            check_repeats(sampler.harness, passing)


def spread(
    pool: "Workers",
    profile: Profile,
    seconds_per_run: float,
    numbers: range,
    tally: Tally,
    is_late: Callable[[], bool],
) -> None:
    """Each job is a range of runs. Their tallies are added in order, as one process would."""
    jobs: deque[Future[tuple[Tally, float]]] = deque()
    while (numbers or jobs) and not tally.stops(pool.settings) and not is_late():
        while numbers and len(jobs) < _JOBS_PER_WORKER * pool.size:
            by_time = int(max(_SECONDS_PER_JOB, pool.least_seconds / 2) / seconds_per_run)
            # Jobs shrink towards the end, so that the workers finish together.
            share = max(len(numbers) // (2 * pool.size), by_time // 4)
            # A job with more outcomes than a tally keeps could drop some that the search keeps.
            size = max(1, min(by_time, share, MOST_OUTCOMES))
            jobs.append(pool.submit(_sample, (profile, numbers[:size])))
            numbers = numbers[size:]
        if not jobs[0].done():
            pool.wait()
        if jobs[0].done():
            part, seconds = jobs.popleft().result()
            tally.add(part)
            seconds_per_run = seconds / part.runs or seconds_per_run
    pool.wait(0)
    for job in jobs:  # If time is up, a failure that a worker has reported must not be lost.
        if job.done() and not tally.stops(pool.settings):
            tally.add(job.result()[0])


def _sample(harness: Harness, job: tuple[Profile, range]) -> tuple[Tally, float]:
    profile, numbers = job
    tally, started = Tally(), real_seconds()
    sample(Sampler(harness, profile=profile), numbers, tally, lambda _: False)
    tally.passing()
    return tally, real_seconds() - started
