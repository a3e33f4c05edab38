"""The worker's side of a job."""

import pickle
import sys
import threading
import uuid
from collections.abc import Mapping
from contextlib import nullcontext, redirect_stdout
from typing import NamedTuple

from hocket._data.errors import Refused
from hocket._data.model import Assumption
from hocket._execute.determinism import check_repeats
from hocket._execute.following import Diverged
from hocket._execute.harness import open_harness
from hocket._execute.settings import Settings
from hocket._execute.targets import Target
from hocket._search.workers.parcel import THIS_PROCESS, Parcel


class Report(NamedTuple):
    """Carries the job's own error too, so that an executor's error always means a lost worker."""

    answer: object = None
    error: BaseException | None = None
    executions: int = 0
    assumes: Mapping[str, Assumption] = {}
    clock_stood_still: bool = False


_one_job_at_a_time = threading.Lock()
_unpacked: dict[uuid.UUID, tuple[Target, Settings]] = {}


def perform(parcel: Parcel, call: bytes) -> Report:
    try:
        if parcel.sender == THIS_PROCESS:
            raise Refused("The cluster's workers must be processes, not threads of this one.")
        printing = redirect_stdout(sys.stderr) if parcel.prints_to_stderr else nullcontext()
        with _one_job_at_a_time, printing:
            return _perform(parcel, call)
    except (Exception, KeyboardInterrupt) as error:
        return Report(error=error)


def _perform(parcel: Parcel, call: bytes) -> Report:
    if parcel.search not in _unpacked:
        _unpacked.clear()
        _unpacked[parcel.search] = _unpack_and_check(parcel)
    function, job = pickle.loads(call)
    with open_harness(*_unpacked[parcel.search]) as harness:
        harness.focused = parcel.focused
        answer = function(harness, job)
    control = harness.control
    return Report(answer, None, harness.executions, control.assumes, control.clock_stood_still)


def _unpack_and_check(parcel: Parcel) -> tuple[Target, Settings]:
    target, settings = parcel.unpack()
    with open_harness(target, settings) as harness:
        try:
            check_repeats(harness, parcel.specimen)
        except Refused as refusal:
            if not isinstance(difference := refusal.__context__, Diverged):
                raise
            raise Refused(
                f"The program behaves differently in a worker: {difference}. It may depend on a "
                "set's order, or on a patch or a global that was set after its module was imported."
            ) from None
    return target, settings
