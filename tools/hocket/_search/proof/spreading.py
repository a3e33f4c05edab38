"""Finishes a proof on a pool of workers, a slice of time per job."""

from collections.abc import Callable
from concurrent.futures import Future
from math import inf
from typing import NamedTuple

from hocket._data.clock import real_seconds
from hocket._execute.harness import Harness
from hocket._search.proof.algorithm import Algorithm, Split
from hocket._search.proof.coverage import Coverage
from hocket._search.workers import Workers

_SECONDS_PER_JOB, _SECONDS_PER_JOB_WHEN_SHORT_OF_WORK = 0.5, 0.05
_SECONDS_BETWEEN_PROGRESS = 0.1


class _Job(NamedTuple):
    piece: Algorithm
    unseen: set[str]
    runs: float
    seconds: float


class ProofSpreader:
    def __init__(
        self, pool: Workers, whole: Algorithm, split: Split[Algorithm], most_runs: float
    ) -> None:
        self._most_runs = most_runs
        self._pool, self._whole, self._split = pool, whole, split
        self._jobs: dict[Future[tuple[Algorithm, Coverage]], _Job] = {}

    def work(
        self,
        coverage: Coverage,
        pause: Callable[[], bool],
        progress: Callable[[], None],
        deadline: float,
    ) -> bool:
        """Returns whether no piece is left. After a pause, it waits for the jobs that are out."""
        while True:
            if not (paused := pause()):
                self._submit_jobs(coverage, deadline - real_seconds())
            if not self._jobs:
                return not paused
            for future in self._pool.wait(_SECONDS_BETWEEN_PROGRESS):
                worked, covered = future.result()
                coverage.add(covered)
                self._split.give_back(self._jobs.pop(future).piece, worked)
            if coverage.tally.failures and not self._pool.settings.keep_going:
                return False
            progress()

    def _submit_jobs(self, coverage: Coverage, seconds_left: float) -> None:
        pool, jobs = self._pool, self._jobs
        capacity = pool.size + 1  # One waits, so that no worker does.
        while len(jobs) < capacity:
            promised = coverage.tally.runs + sum(job.runs for job in jobs.values())
            budget = self._most_runs
            runs = inf if budget == inf else -(-(budget - promised) // (capacity - len(jobs)))
            piece = self._split.take(spare=len(jobs) + 1 < capacity) if runs > 0 else None
            if piece is None:
                return
            short = len(jobs) + 1 < pool.size
            seconds = _SECONDS_PER_JOB_WHEN_SHORT_OF_WORK if short else _SECONDS_PER_JOB
            seconds = min(max(seconds, self._whole.least_seconds), seconds_left)
            job = _Job(piece, coverage.unseen, runs, seconds)
            jobs[pool.submit(_work, job)] = job


def _work(harness: Harness, job: _Job) -> tuple[Algorithm, Coverage]:
    piece, coverage = job.piece, Coverage(unseen=job.unseen)
    tally, deadline = coverage.tally, real_seconds() + job.seconds
    with piece.interception(harness.loop):
        while True:
            piece.run_next(harness, coverage)
            stop = tally.failures and not harness.settings.keep_going
            if stop or piece.finished or tally.runs >= job.runs or real_seconds() > deadline:
                break
    tally.passing()
    piece.lighten()
    return piece, coverage
