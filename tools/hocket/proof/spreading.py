"""Finishes a walk on a pool of workers, a slice of time per job."""

import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from math import inf
from typing import NamedTuple

from hocket.proof.coverage import Coverage, Walk
from hocket.proof.dividing import divide
from hocket.running.stage import Stage
from hocket.workers import Pool

_SECONDS_PER_JOB, _SECONDS_PER_JOB_WHEN_SHORT_OF_WORK = 0.5, 0.05
_SECONDS_BETWEEN_PROGRESS = 0.1


class _Job(NamedTuple):
    walk: Walk
    unseen: set[str]
    runs: float
    seconds: float


class SpreadWalk:
    def __init__(self, pool: Pool, walk: Walk) -> None:
        self._pool = pool
        self._division = divide(walk)
        self._jobs: dict[Future[tuple[Walk, Coverage]], _Job] = {}
        self.fraction = self._division.fraction

    def finish(
        self, coverage: Coverage, must_stop: Callable[[], bool], progress: Callable[[], None]
    ) -> bool:
        """Returns whether the walk was finished."""
        while not must_stop():
            self._submit_jobs(coverage)
            if not self._jobs:
                return True
            for future in wait(self._jobs, _SECONDS_BETWEEN_PROGRESS, FIRST_COMPLETED).done:
                worked, covered = future.result()
                coverage.add(covered)
                self._division.give_back(self._jobs.pop(future).walk, worked)
            progress()
        return not self._jobs and self._division.take(spare=False) is None

    def _submit_jobs(self, coverage: Coverage) -> None:
        pool, jobs = self._pool, self._jobs
        capacity = pool.size + 1  # One waits, so that no worker does.
        while len(jobs) < capacity:
            promised = coverage.tally.runs + sum(job.runs for job in jobs.values())
            budget = pool.stage.settings.runs
            runs = inf if budget is None else -(-(budget - promised) // (capacity - len(jobs)))
            walk = self._division.take(spare=len(jobs) + 1 < capacity) if runs > 0 else None
            if walk is None:
                return
            short = len(jobs) + 1 < pool.size
            seconds = _SECONDS_PER_JOB_WHEN_SHORT_OF_WORK if short else _SECONDS_PER_JOB
            job = _Job(walk, coverage.unseen, runs, seconds)
            jobs[pool.submit(_work, job)] = job


def _work(stage: Stage, job: _Job) -> tuple[Walk, Coverage]:
    walk, coverage = job.walk, Coverage(unseen=job.unseen)
    tally, deadline = coverage.tally, time.monotonic() + job.seconds
    with walk.instruments():
        while True:
            walk.run_next(stage, coverage)
            stop = tally.failures and not stage.settings.keep_going
            if stop or walk.finished or tally.runs >= job.runs or time.monotonic() > deadline:
                break
    tally.passing()
    return walk, coverage
