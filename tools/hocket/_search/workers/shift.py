"""A worker's child, which does one search's jobs for as long as they keep coming.

Walking all that a program can reach, and warming Python's caches, takes longer than a job.
"""

import os
import pickle
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import NamedTuple, cast

from hocket._boundary import CAN_FORK, Crashed, Service, end_with, fork
from hocket._boundary.copies import dumps
from hocket._data.model import Assumption
from hocket._execute.confining import confined
from hocket._execute.fresh import from_fresh_state
from hocket._execute.harness import Harness
from hocket._execute.settings import Settings
from hocket._execute.targets import Target
from hocket._state.leftovers import SMALL_FOR_A_PROOF
from hocket._world.outsiders import Outsiders

_MOST_IDLE_SECONDS = 3  # Nothing else tells a cluster's worker that the search has ended.


class Report(NamedTuple):
    """Carries the job's own error too, so that an executor's error always means a lost worker."""

    answer: bytes = b""  # Pickled, as it only passes through the processes in between.
    error: BaseException | None = None
    executions: int = 0
    assumes: Mapping[str, Assumption] = {}
    clock_stood_still: bool = False


class Shift:
    """A fork of the worker attends the child between jobs, when the worker has returned.

    A thread would lack the context and thread-local values that importing the program has set.
    """

    def __init__(self, target: Target, settings: Settings, focused: bool) -> None:
        self._target, self._settings, self._focused = target, settings, focused
        self._attendant: tuple[int, Connection] | None = None
        self._call: bytes | None = None  # Until it is answered, as the child may be started again.

    def perform(self, call: bytes) -> Report:
        if not CAN_FORK:
            return confined(self._target, self._settings, partial(self._do, call))
        if self._attendant is not None:
            with suppress(EOFError, ConnectionError):
                self._attendant[1].send_bytes(call)
                return cast(Report, self._attendant[1].recv())
            self.end()  # It had been idle for too long.
        self._attendant = self._start(call)
        try:
            return cast(Report, self._attendant[1].recv())
        except (EOFError, ConnectionError):
            raise Crashed("A worker's process was killed.") from None

    def end(self) -> None:
        if self._attendant is not None:
            (process, pipe), self._attendant = self._attendant, None
            pipe.close()
            os.waitpid(process, 0)

    def _start(self, call: bytes) -> tuple[int, Connection]:
        (near, far), worker, outsiders = Pipe(), os.getpid(), Outsiders.now()
        print(end="", flush=True)  # Or else both processes would print what is buffered.
        if process := fork():
            far.close()
            return process, near
        try:
            near.close()
            end_with(worker)
            Outsiders.left_behind, self._call = outsiders, call
            self._attend(far)
        finally:
            os._exit(0)

    def _attend(self, pipe: Connection) -> None:
        def next_call() -> bytes | None:
            with suppress(EOFError):
                if self._call is None and pipe.poll(_MOST_IDLE_SECONDS):
                    self._call = pipe.recv_bytes()
            return self._call

        def answer(report: Report) -> None:
            self._call = None
            pipe.send_bytes(dumps(report))

        take, give = Service(next_call), Service(answer)

        def work(harness: Harness) -> None:
            harness.leftovers.check_lazily(SMALL_FOR_A_PROOF)
            while call := take():
                give(self._do(call, harness))

        try:
            confined(self._target, self._settings, work)
        except BaseException as error:
            if self._call is not None:
                answer(Report(error=error))

    def _do(self, call: bytes, harness: Harness) -> Report:
        return from_fresh_state(harness, partial(_attempt, call, self._focused))


def _attempt(call: bytes, focused: bool, harness: Harness) -> Report:
    function, job = pickle.loads(call)
    harness.focused, harness.executions, control = focused, 0, harness.control
    answer = pickle.dumps(function(harness, job), pickle.HIGHEST_PROTOCOL)
    return Report(answer, None, harness.executions, control.assumes, control.clock_stood_still)
