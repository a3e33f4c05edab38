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


class Limits(NamedTuple):
    runs: float
    deadline: float
    alone_until: float  # When workers are started.


class _Job(NamedTuple):
    piece: Algorithm
    unseen: set[str]
    runs: float
    seconds: float


def spread(
    pool: Workers,
    whole: Algorithm,
    split: Split[Algorithm],
    coverage: Coverage,
    limits: Limits,
    pause: Callable[[], bool],
) -> bool:
    """Returns whether no piece is left. After a pause, it waits for the jobs that are out."""
    jobs: dict[Future[tuple[Algorithm, Coverage]], _Job] = {}
    capacity = pool.size + 1  # One waits, so that no worker does.
    while True:
        paused = pause()
        while not paused and (free := capacity - len(jobs)):
            left = limits.runs - coverage.tally.runs - sum(job.runs for job in jobs.values())
            runs = inf if limits.runs == inf else -(-left // free)
            if runs <= 0 or (piece := split.take(spare=free > 1)) is None:
                break
            seconds = _SECONDS_PER_JOB_WHEN_SHORT_OF_WORK if free > 2 else _SECONDS_PER_JOB
            seconds = min(max(seconds, whole.least_seconds), limits.deadline - real_seconds())
            job = _Job(piece, coverage.unseen, runs, seconds)
            jobs[pool.submit(_work, job)] = job
        if not jobs:
            return not paused
        for future in pool.wait(_SECONDS_BETWEEN_PROGRESS):
            worked, covered = future.result()
            coverage.add(covered)
            split.give_back(jobs.pop(future).piece, worked)
        if coverage.tally.failures and not pool.settings.keep_going:
            return False


def _work(harness: Harness, job: _Job) -> tuple[Algorithm, Coverage]:
    piece, coverage = job.piece, Coverage(unseen=job.unseen)
    tally, deadline = coverage.tally, real_seconds() + job.seconds
    with harness.intercepting(piece.reduces):
        while True:
            piece.run_next(harness, coverage)
            stop = tally.failures and not harness.settings.keep_going
            if stop or piece.finished or tally.runs >= job.runs or real_seconds() > deadline:
                break
    tally.passing()
    piece.lighten()
    return piece, coverage
