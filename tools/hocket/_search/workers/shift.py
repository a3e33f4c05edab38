"""A worker's child, which does one search's jobs for as long as they keep coming.

Walking all that a program can reach, and warming Python's caches, takes longer than a job.
"""

import pickle
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import NamedTuple

import attrs

from hocket._boundary import Service
from hocket._data.model import Assumption
from hocket._execute.confining import confined
from hocket._execute.fresh import from_fresh_state
from hocket._execute.harness import Harness
from hocket._execute.settings import Settings
from hocket._execute.targets import Target
from hocket._state.leftovers import SMALL_FOR_A_PROOF

_MOST_IDLE_SECONDS = 3  # Nothing else tells a cluster's worker that the search has ended.


class Report(NamedTuple):
    """Carries the job's own error too, so that an executor's error always means a lost worker."""

    answer: bytes = b""  # Pickled, as it only passes through the processes in between.
    error: BaseException | None = None
    executions: int = 0
    assumes: Mapping[str, Assumption] = {}
    clock_stood_still: bool = False


class _Job(NamedTuple):
    call: bytes
    report: Future[Report]


class Shift:
    """A thread attends the child between jobs, when the worker's own has returned."""

    def __init__(self, target: Target, settings: Settings, focused: bool) -> None:
        self._target, self._settings, self._focused = target, settings, focused
        self._attendant = ThreadPoolExecutor(1, "hocket")
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._job: _Job | None = None  # Until it is answered, as the child may be started again.

    def perform(self, call: bytes) -> Report:
        self._jobs.put(job := _Job(call, Future()))
        self._attendant.submit(self._attend)  # In case the child has ended, or is about to.
        return job.report.result()

    def end(self) -> None:
        self._jobs.put(None)
        self._attendant.shutdown(cancel_futures=True)

    def _attend(self) -> None:
        next_call, answer = Service(self._next_call), Service(self._answer)

        def work(harness: Harness) -> None:
            harness.leftovers.check_lazily(SMALL_FOR_A_PROOF)
            while call := next_call(_MOST_IDLE_SECONDS):
                attempt = partial(_attempt, call, self._focused)
                answer(from_fresh_state(harness, attempt), harness.forks)

        try:
            if self._next_call(0):
                confined(self._target, self._settings, work)
        except BaseException as error:
            self._answer(Report(error=error), self._settings.forks)

    def _next_call(self, seconds: float) -> bytes | None:
        with suppress(Empty):
            self._job = self._job or self._jobs.get(timeout=seconds)
        return self._job.call if self._job else None

    def _answer(self, report: Report, forks: str) -> None:
        self._settings = attrs.evolve(self._settings, forks=forks)
        job, self._job = self._job, None
        if job is not None:
            job.report.set_result(report)


def _attempt(call: bytes, focused: bool, harness: Harness) -> Report:
    function, job = pickle.loads(call)
    harness.focused, harness.executions, control = focused, 0, harness.control
    answer = pickle.dumps(function(harness, job), pickle.HIGHEST_PROTOCOL)
    return Report(answer, None, harness.executions, control.assumes, control.clock_stood_still)
