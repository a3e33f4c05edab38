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


class Spreader:
    def __init__(self, pool: Workers, profile: Profile, seconds_per_run: float) -> None:
        self._pool = pool
        self._profile = profile
        self._seconds_per_run = seconds_per_run

    def sample(
        self, numbers: range, tally: Tally, deadline: float, progress: Callable[[], None]
    ) -> None:
        """As `sampling.sample`, after the warm-up runs."""
        pool = self._pool
        jobs: deque[Future[tuple[Tally, float]]] = deque()
        while (numbers or jobs) and (seconds_left := deadline - real_seconds()) > 0:
            while numbers and len(jobs) < _JOBS_PER_WORKER * pool.size:
                size = self._job_size(len(numbers))
                jobs.append(pool.submit(_sample, (self._profile, numbers[:size])))
                numbers = numbers[size:]
            if not jobs[0].done():
                pool.wait(min(seconds_left, _SECONDS_BETWEEN_PROGRESS))
            if jobs[0].done() and not self._add(jobs.popleft(), tally):
                return
            progress()
        pool.wait(0)
        for job in jobs:  # Time is up, but a failure that a worker has reported must not be lost.
            if job.done() and not self._add(job, tally):
                return

    def _job_size(self, runs_left: int) -> int:
        by_time = int(_SECONDS_PER_JOB / self._seconds_per_run)
        # Jobs shrink towards the end, so that the workers finish together.
        share = max(runs_left // (2 * self._pool.size), by_time // 4)
        # A job with more outcomes than a tally keeps could drop some that the whole search keeps.
        return max(1, min(by_time, share, MOST_OUTCOMES))

    def _add(self, job: Future[tuple[Tally, float]], tally: Tally) -> bool:
        """Returns whether the search goes on."""
        part, seconds = job.result()
        tally.add(part)
        self._seconds_per_run = seconds / part.runs or self._seconds_per_run
        return not tally.stops(self._pool.settings)


def _sample(harness: Harness, job: tuple[Profile, range]) -> tuple[Tally, float]:
    profile, numbers = job
    tally, started = Tally(), real_seconds()
    sample(Sampler(harness, profile=profile), numbers, tally, lambda _: False)
    tally.passing()
    return tally, real_seconds() - started
