"""Finishes a proof on a pool of workers, a slice of time per job."""

from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from math import inf
from typing import NamedTuple

from hocket._data.clock import real_seconds
from hocket._execute.harness import Harness
from hocket._search.proof.algorithm import Algorithm
from hocket._search.proof.coverage import Coverage
from hocket._search.workers import Pool

_SECONDS_PER_JOB, _SECONDS_PER_JOB_WHEN_SHORT_OF_WORK = 0.5, 0.05
_SECONDS_BETWEEN_PROGRESS = 0.1


class _Job(NamedTuple):
    piece: Algorithm
    unseen: set[str]
    runs: float
    seconds: float


class Spreader:
    def __init__(self, pool: Pool, piece: Algorithm) -> None:
        self._pool = pool
        self._split = piece.split()
        self._jobs: dict[Future[tuple[Algorithm, Coverage]], _Job] = {}
        self.fraction = self._split.fraction

    def finish(
        self, coverage: Coverage, must_stop: Callable[[], bool], progress: Callable[[], None]
    ) -> bool:
        """Returns whether the search was finished."""
        while not must_stop():
            self._submit_jobs(coverage)
            if not self._jobs:
                return True
            for future in wait(self._jobs, _SECONDS_BETWEEN_PROGRESS, FIRST_COMPLETED).done:
                worked, covered = future.result()
                coverage.add(covered)
                self._split.give_back(self._jobs.pop(future).piece, worked)
            progress()
        return not self._jobs and self._split.take(spare=False) is None

    def _submit_jobs(self, coverage: Coverage) -> None:
        pool, jobs = self._pool, self._jobs
        capacity = pool.size + 1  # One waits, so that no worker does.
        while len(jobs) < capacity:
            promised = coverage.tally.runs + sum(job.runs for job in jobs.values())
            budget = pool.settings.runs
            runs = inf if budget is None else -(-(budget - promised) // (capacity - len(jobs)))
            piece = self._split.take(spare=len(jobs) + 1 < capacity) if runs > 0 else None
            if piece is None:
                return
            short = len(jobs) + 1 < pool.size
            seconds = _SECONDS_PER_JOB_WHEN_SHORT_OF_WORK if short else _SECONDS_PER_JOB
            job = _Job(piece, coverage.unseen, runs, seconds)
            jobs[pool.submit(_work, job)] = job


def _work(harness: Harness, job: _Job) -> tuple[Algorithm, Coverage]:
    piece, coverage = job.piece, Coverage(unseen=job.unseen)
    tally, deadline = coverage.tally, real_seconds() + job.seconds
    with piece.interception():
        while True:
            piece.run_next(harness, coverage)
            stop = tally.failures and not harness.settings.keep_going
            if stop or piece.finished or tally.runs >= job.runs or real_seconds() > deadline:
                break
    tally.passing()
    return piece, coverage
