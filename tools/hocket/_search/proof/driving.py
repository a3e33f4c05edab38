"""Makes a proof's runs, here or on workers, and stops only where the proof could be continued."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from hocket._boundary import deferring_ctrl_c
from hocket._data.clock import real_seconds
from hocket._execute.harness import Harness
from hocket._search.proof.algorithm import Algorithm
from hocket._search.proof.course import Course
from hocket._search.proof.spreading import Limits, spread
from hocket._search.workers import Workers


class Driver(ExitStack):
    """Leaving it ends the workers."""

    def __init__(self, harness: Harness, progress: Callable[[], None]) -> None:
        super().__init__()
        self._harness, self._progress = harness, progress
        self._pool: Workers | None = None
        self.is_whole = True  # False in the middle of a run, when the course is half changed.
        self.fraction: Callable[[], float] = float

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
        self._pool = self._pool or self.enter_context(Workers(self._harness))
        is_stateless = algorithm is course.stateless
        split = (course.split if is_stateless else None) or algorithm.split()
        course.split = split if is_stateless else course.split
        self.fraction, self.is_whole = split.fraction, False
        is_empty = spread(self._pool, algorithm, split, course.coverage, limits, is_over)
        self.is_whole = True
        return is_empty if is_stateless else algorithm.finished
