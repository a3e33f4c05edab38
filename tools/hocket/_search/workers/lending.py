"""A search may start no process and reach no cluster, so its caller keeps the pool for it."""

import pickle
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack
from functools import partial
from itertools import count
from typing import Any, Self, TypeVar

import attrs

from hocket._boundary import ask, when_the_child_ends
from hocket._execute.harness import Harness
from hocket._execute.settings import Settings
from hocket._search.workers.parcel import THIS_PROCESS, Code, Parcel
from hocket._search.workers.pool import Pool
from hocket._search.workers.shift import Report
from hocket._search.workers.worker import perform, perform_alone

Answer = TypeVar("Answer")
# So that a last look at all that a job can reach is a tenth of its time.
_SECONDS_FOR_AN_OBJECT = 2e-5


def open_pool(settings: Settings, parcel: Parcel | None = None) -> Pool:
    """With no parcel, a worker calls function(job)."""
    work = partial(perform, parcel) if parcel else partial(perform_alone, Code.here())
    # Imported here, so that a search without workers does not wait for either library.
    if settings.cluster is not None:
        from hocket._search.workers.cluster import ClusterPool

        return ClusterPool(settings, work)
    from hocket._search.workers.local import LocalPool

    return LocalPool(settings, work)


class Workers:
    """The search's side."""

    def __init__(self, harness: Harness) -> None:
        self._harness, self._parcel, self.settings = harness, Parcel.of(harness), harness.settings
        self._futures: dict[int, Future[Any]] = {}
        self._numbers = count()
        self.deaths = 0
        self.least_seconds = _SECONDS_FOR_AN_OBJECT * len(harness.leftovers.reach.objects)

    def __enter__(self) -> Self:
        self._key, self.size = ask(
            _open, self.settings.workers, self.settings.cluster, self._parcel
        )
        return self

    def __exit__(self, *_: object) -> None:
        ask(_close, self._key)

    def submit(self, function: Callable[..., Answer], job: object) -> Future[Answer]:
        future = self._futures[number := next(self._numbers)] = Future()
        ask(_submit, self._key, number, pickle.dumps((function, job), pickle.HIGHEST_PROTOCOL))
        return future

    def wait(self, seconds: float = 0.1) -> list[Future[Any]]:
        """Returns those that have been answered since the last call, as soon as there is one."""
        reports, self.deaths = ask(_wait, self._key, seconds)
        return [self._answer(self._futures.pop(number), it) for number, it in reports.items()]

    def _answer(self, future: Future[Any], report: Report) -> Future[Any]:
        control = self._harness.control
        self._harness.executions += report.executions
        control.assumes = {**report.assumes, **control.assumes}
        control.clock_stood_still |= report.clock_stood_still
        if report.error is None:
            future.set_result(pickle.loads(report.answer))
        else:
            future.set_exception(report.error)
        return future


class _Lent(ExitStack):
    """The caller's side."""

    def __init__(self, pool: Pool) -> None:
        super().__init__()
        self.pool = self.enter_context(pool)
        self.jobs: dict[Future[Report], int] = {}


_lent: dict[int, _Lent] = {}


def _open(workers: int | str, cluster: str | None, parcel: Parcel) -> tuple[int, int]:
    parcel = attrs.evolve(parcel, code=attrs.evolve(parcel.code, sender=THIS_PROCESS))
    lent = _Lent(open_pool(Settings(workers=workers, cluster=cluster, out=None), parcel))
    _lent[id(lent)] = lent
    lent.callback(_lent.pop, id(lent))
    when_the_child_ends(lent.close)
    return id(lent), lent.pool.size


def _close(key: int) -> None:
    _lent[key].close()


def _submit(key: int, number: int, call: bytes) -> None:
    _lent[key].jobs[_lent[key].pool.submit(call)] = number


def _wait(key: int, seconds: float) -> tuple[dict[int, Report], int]:
    jobs = _lent[key].jobs
    done = wait(jobs, seconds, FIRST_COMPLETED).done
    return {jobs.pop(job): job.result() for job in done}, _lent[key].pool.deaths
