"""The worker's side of a job."""

import pickle
import sys
import threading
import uuid
from collections.abc import Callable, Mapping
from contextlib import nullcontext, redirect_stdout
from functools import partial
from typing import NamedTuple

import attrs

from hocket._data.errors import Refused
from hocket._data.model import Assumption
from hocket._execute.confining import confined
from hocket._execute.determinism import check_repeats
from hocket._execute.following import Diverged
from hocket._execute.fresh import from_fresh_state
from hocket._execute.harness import Harness
from hocket._execute.settings import Settings
from hocket._execute.targets import Target
from hocket._search.workers.parcel import THIS_PROCESS, Code, Parcel, unpacked
from hocket._state.leftovers import SMALL_FOR_A_PROOF


class Report(NamedTuple):
    """Carries the job's own error too, so that an executor's error always means a lost worker."""

    answer: bytes = b""  # Pickled, as it only passes through the processes in between.
    error: BaseException | None = None
    executions: int = 0
    assumes: Mapping[str, Assumption] = {}
    clock_stood_still: bool = False


_one_job_at_a_time = threading.Lock()
_installed: set[uuid.UUID] = set()
_unpacked: dict[uuid.UUID, tuple[Target, Settings]] = {}


def perform(parcel: Parcel, call: bytes) -> Report:
    """Calls a function with a harness of the parcel's target, and a job."""
    return _reporting(parcel.code, partial(_perform, parcel, call))


def perform_alone(code: Code, call: bytes) -> Report:
    """Calls a function with a job that brings its own target."""

    def work() -> Report:
        function, job = unpacked(call)
        return Report(pickle.dumps(function(job)))

    return _reporting(code, work)


def _reporting(code: Code, work: Callable[[], Report]) -> Report:
    try:
        if code.sender == THIS_PROCESS:
            raise Refused("The cluster's workers must be processes, not threads of this one.")
        printing = redirect_stdout(sys.stderr) if code.prints_to_stderr else nullcontext()
        with _one_job_at_a_time, printing:
            if code.search not in _installed:
                _installed.clear()
                _unpacked.clear()
                code.install()
                _installed.add(code.search)
            return work()
    except (Exception, KeyboardInterrupt) as error:
        return Report(error=error)


def _perform(parcel: Parcel, call: bytes) -> Report:
    search = parcel.code.search
    if search not in _unpacked:
        _unpacked[search] = _unpack_and_check(parcel)

    def attempt(harness: Harness) -> Report:
        function, job = pickle.loads(call)
        harness.focused, control = parcel.focused, harness.control
        answer = pickle.dumps(function(harness, job), pickle.HIGHEST_PROTOCOL)
        return Report(answer, None, harness.executions, control.assumes, control.clock_stood_still)

    def work(harness: Harness) -> tuple[Report, str]:
        harness.leftovers.check_lazily(SMALL_FOR_A_PROOF)
        return from_fresh_state(harness, attempt), harness.forks

    target, settings = _unpacked[search]
    report, forks = confined(target, settings, work)
    _unpacked[search] = target, attrs.evolve(settings, forks=forks)
    return report


def _unpack_and_check(parcel: Parcel) -> tuple[Target, Settings]:
    def check(harness: Harness) -> None:
        try:
            check_repeats(harness, parcel.specimen)
        except Refused as refusal:
            if not isinstance(difference := refusal.__context__, Diverged):
                raise
            raise Refused(
                f"The program behaves differently in a worker: {difference}. It may depend on a "
                "set's order, or on a patch or a global that was set after its module was imported."
            ) from None

    target, settings = unpacked(parcel.pickled)
    confined(target, settings, check)
    return target, settings
