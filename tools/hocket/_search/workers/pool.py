"""What every pool does: hands jobs to an executor, and again if their worker dies."""

import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future, InvalidStateError
from contextlib import suppress
from functools import partial
from typing import Any, Self

from hocket._boundary import Crashed
from hocket._execute.settings import Settings
from hocket._search.workers.shift import Report

ATTEMPTS = 4


class JobLost(Exception):
    """No worker lived to finish the job. The message says why, as a clause."""


class Pool:
    """Subclasses start an executor and set `size` in `__enter__`, and write `stop`."""

    size: int
    executor: Executor

    def __init__(self, settings: Settings, perform: Callable[[bytes], Report]) -> None:
        self.settings = settings
        self.deaths = 0
        self._perform = perform
        self._lock = threading.RLock()  # Executors report from threads of their own.
        self._unanswered: set[Future[Any]] = set()
        self._lost: str | None = None

    def __enter__(self) -> Self:
        raise NotImplementedError

    def __exit__(self, *_: object) -> None:
        self.give_up("the search has ended")
        self.stop()

    def stop(self) -> None:
        raise NotImplementedError

    def recover(self, executor: Executor, error: BaseException) -> bool:
        """`executor` failed a job. Returns whether `self.executor` should be given it again."""
        return False

    def submit(self, call: bytes) -> Future[Report]:
        """`call` is a function and its job, pickled."""
        future: Future[Report] = Future()
        with self._lock:
            self._unanswered.add(future)
        self._send(future, call, attempt=1)
        return future

    def give_up(self, reason: str) -> None:
        """Fails every job, present and future."""
        with self._lock:
            self._lost = self._lost or reason
            for future in list(self._unanswered):
                self._answer(future, Report(error=JobLost(self._lost)))

    def _send(self, future: Future[Any], call: bytes, attempt: int) -> None:
        with self._lock:
            if self._lost is not None:
                self._answer(future, Report(error=JobLost(self._lost)))
                return
            executor = self.executor
            try:
                sent = executor.submit(self._perform, call)
            except Exception as error:  # An executor that is broken refuses at once.
                sent = Future()
                sent.set_exception(error)
        sent.add_done_callback(partial(self._received, future, call, attempt, executor))

    def _received(
        self,
        future: Future[Any],
        call: bytes,
        attempt: int,
        executor: Executor,
        sent: Future[Report],
    ) -> None:
        with self._lock:
            if self._lost is not None:
                return
            if sent.cancelled():
                self._answer(future, Report(error=JobLost("the cluster dropped the job")))
                return
            error = sent.exception() or sent.result().error
            if isinstance(error, Crashed):  # It is the worker's child that has died.
                self.deaths += 1
            elif sent.exception() is None:
                self._answer(future, sent.result())
                return
            elif error is None or not self.recover(executor, error):
                reason = f"the job was lost with its worker ({type(error).__name__})"
                self._answer(future, Report(error=JobLost(reason)))
                return
            if attempt < ATTEMPTS:
                self._send(future, call, attempt + 1)
            else:
                cause = f". {error}".removesuffix(".") if isinstance(error, Crashed) else ""
                reason = f"a worker died in each of {ATTEMPTS} attempts{cause}"
                self._answer(future, Report(error=JobLost(reason)))

    def _answer(self, future: Future[Any], report: Report) -> None:
        self._unanswered.discard(future)
        with suppress(InvalidStateError):  # The caller may have cancelled it.
            future.set_result(report)
