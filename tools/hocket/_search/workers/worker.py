"""The worker's side of a job."""

import pickle
import sys
import threading
import uuid
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout
from functools import partial

from hocket._data.errors import Refused
from hocket._execute.confining import confined
from hocket._execute.determinism import check_repeats
from hocket._execute.following import Diverged
from hocket._execute.harness import Harness
from hocket._execute.settings import Settings
from hocket._execute.targets import Target
from hocket._search.workers.parcel import THIS_PROCESS, Code, Parcel, unpacked
from hocket._search.workers.shift import Report, Shift

_one_job_at_a_time = threading.Lock()
_installed: set[uuid.UUID] = set()
_shifts: dict[uuid.UUID, Shift] = {}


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
                while _shifts:
                    _shifts.popitem()[1].end()
                code.install()
                _installed.add(code.search)
            return work()
    except (Exception, KeyboardInterrupt) as error:
        return Report(error=error)


def _perform(parcel: Parcel, call: bytes) -> Report:
    search = parcel.code.search
    if search not in _shifts:
        _shifts[search] = Shift(*_unpack_and_check(parcel), parcel.focused)
    return _shifts[search].perform(call)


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
