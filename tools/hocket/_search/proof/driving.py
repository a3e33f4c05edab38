"""Makes a proof's runs, here or on workers, and stops only where the proof could be continued."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from functools import partial
from math import inf
from typing import NamedTuple

from hocket._boundary import deferring_ctrl_c
from hocket._data.clock import real_seconds
from hocket._execute.harness import Harness
from hocket._search.proof.algorithm import Algorithm
from hocket._search.proof.course import Course
from hocket._search.proof.coverage import Coverage
from hocket._search.workers import Workers

_SECONDS_PER_JOB, _SECONDS_PER_JOB_WHEN_SHORT_OF_WORK = 0.5, 0.05


class Limits(NamedTuple):
    runs: float
    deadline: float
    alone_until: float  # When workers are started.


class _Job(NamedTuple):
    piece: Algorithm
    unseen: set[str]
    runs: float
    seconds: float


class Driver(ExitStack):
    """Leaving it ends the workers."""

    def __init__(self, harness: Harness, progress: Callable[[], None]) -> None:
        super().__init__()
        self._harness, self._progress = harness, progress
        self._pool: Workers | None = None
        self.is_whole = True  # False in the middle of a run, when the course is half changed.
        self.fraction: Callable[[], float] = float

    def dismiss_workers(self) -> None:
        """They have the settings with which they were started."""
        self.close()
        self._pool = None

    def drive(self, course: Course, limits: Limits, must_stop: Callable[[], bool]) -> None:
        def is_over(algorithm: Algorithm) -> bool:
            self._progress()
            return course.current() is not algorithm or must_stop() or bool(interrupts)

        # The run is finished first, so that the proof can be kept. A second Ctrl-C does not wait.
        with deferring_ctrl_c() as interrupts:
            while course.finished_by is None and not is_over(algorithm := course.current()):
                is_split = algorithm is course.stateless and course.split is not None
                is_time = real_seconds() >= limits.alone_until and not algorithm.must_look
                work = self._spread if is_split or is_time else self._run_here
                finished = work(course, algorithm, limits, partial(is_over, algorithm))
                course.current()  # The last run may have shown that this algorithm will not do.
                if finished and (algorithm is course.stateless or algorithm is course.merging):
                    course.conclude(algorithm)

    def _run_here(
        self, course: Course, algorithm: Algorithm, limits: Limits, is_over: Callable[[], bool]
    ) -> bool:
        self.fraction = algorithm.fraction
        with self._harness.intercepting(algorithm.reduces):
            while not algorithm.finished:
                self.is_whole = False
                algorithm.run_next(self._harness, course.coverage)
                self.is_whole = True
                if is_over() or real_seconds() >= limits.alone_until:
                    break
        return algorithm.finished

    def _spread(
        self, course: Course, algorithm: Algorithm, limits: Limits, is_over: Callable[[], bool]
    ) -> bool:
        """Each job is a slice of time. Once `is_over`, this waits for the jobs that are out."""
        pool = self._pool = self._pool or self.enter_context(Workers(self._harness))
        is_stateless, coverage = algorithm is course.stateless, course.coverage
        split = (course.split if is_stateless else None) or algorithm.split()
        course.split = split if is_stateless else course.split
        self.fraction, self.is_whole = split.fraction, False
        jobs: dict[Future[tuple[Algorithm, Coverage]], _Job] = {}
        while True:
            stopped = is_over()
            while not stopped and (free := pool.size + 1 - len(jobs)):  # So that no worker waits.
                left = limits.runs - coverage.tally.runs - sum(job.runs for job in jobs.values())
                runs = inf if limits.runs == inf else -(-left // free)
                if runs <= 0 or (piece := split.take(spare=free > 1)) is None:
                    break
                seconds = _SECONDS_PER_JOB_WHEN_SHORT_OF_WORK if free > 2 else _SECONDS_PER_JOB
                seconds = max(seconds, algorithm.least_seconds, pool.least_seconds)
                seconds = min(seconds, limits.deadline - real_seconds())
                job = _Job(piece, coverage.unseen, runs, seconds)
                jobs[pool.submit(_work, job)] = job
            if not jobs:
                break
            for future in pool.wait():
                worked, covered = future.result()
                coverage.add(covered)
                split.give_back(jobs.pop(future).piece, worked)
            if stopped := coverage.tally.has_failed(pool.settings):
                break
        self.is_whole = True
        return not stopped if is_stateless else algorithm.finished


def _work(harness: Harness, job: _Job) -> tuple[Algorithm, Coverage]:
    piece, coverage = job.piece, Coverage(unseen=job.unseen)
    tally, deadline = coverage.tally, real_seconds() + job.seconds
    with harness.intercepting(piece.reduces):
        while True:
            piece.run_next(harness, coverage)
            stop = tally.has_failed(harness.settings)
            if stop or piece.finished or tally.runs >= job.runs or real_seconds() > deadline:
                break
    tally.passing()
    piece.lighten()
    return piece, coverage
