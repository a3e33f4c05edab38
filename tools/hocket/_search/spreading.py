"""Samples on a pool of workers, with the result that one process would have reached.

Each job is a range of run numbers, and their tallies are added in order.
"""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future

from hocket._data.clock import real_seconds
from hocket._execute.harness import Harness
from hocket._execute.sampler import Sampler
from hocket._search.sampling import sample
from hocket._search.tally import MOST_OUTCOMES, Tally
from hocket._search.workers import Workers
from hocket.strategies import Profile

_SECONDS_PER_JOB = 0.25
_JOBS_PER_WORKER = 3
_SECONDS_BETWEEN_PROGRESS = 0.1


def spread(
    pool: Workers,
    profile: Profile,
    seconds_per_run: float,
    numbers: range,
    tally: Tally,
    is_late: Callable[[], bool],
) -> None:
    """As `sampling.sample`, after the warm-up runs."""
    jobs: deque[Future[tuple[Tally, float]]] = deque()
    while (numbers or jobs) and not tally.stops(pool.settings) and not is_late():
        while numbers and len(jobs) < _JOBS_PER_WORKER * pool.size:
            by_time = int(_SECONDS_PER_JOB / seconds_per_run)
            # Jobs shrink towards the end, so that the workers finish together.
            share = max(len(numbers) // (2 * pool.size), by_time // 4)
            # A job with more outcomes than a tally keeps could drop some that the search keeps.
            size = max(1, min(by_time, share, MOST_OUTCOMES))
            jobs.append(pool.submit(_sample, (profile, numbers[:size])))
            numbers = numbers[size:]
        if not jobs[0].done():
            pool.wait(_SECONDS_BETWEEN_PROGRESS)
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
