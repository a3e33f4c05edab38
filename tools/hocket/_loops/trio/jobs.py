"""The worker threads of `trio.to_thread.run_sync` and `start_thread_soon`."""

import _thread
import gc
import sys
import threading
from collections.abc import Callable
from typing import Any

import outcome
import trio._threads
from trio._core._thread_cache import IDLE_TIMEOUT, ThreadCache, set_os_thread_name

from hocket._cpython.baton import Baton
from hocket._engine import (
    WORLD,
    Function,
    Patches,
    Run,
    active,
    globals_of,
    offer_switch,
    uncontrolled,
    whose,
)
from hocket._world.thread_kinds import RealThread, new_baton
from hocket._world.threads import switch, switching

_RUNS_BEFORE_REUSE = 200  # New threads for so many cost what one search of the heap does.


def install(patches: Patches) -> None:
    WorkerThreads.current = WorkerThreads()
    patches.callback(WorkerThreads.current.retire)
    patches.wrap(trio._threads, "start_thread_soon", _as_a_job)
    patches.wrap(trio.lowlevel, "start_thread_soon", _as_a_bare_job)
    patches.wrap(trio.from_thread, "check_cancelled", switching)


def _as_a_job(start_thread_soon: Function, trios: bool = True) -> Function:
    def start(job: Function, deliver: Function, name: str | None = None) -> None:
        if (run := active.run) is None:
            start_thread_soon(job, deliver, name)
            return
        # An event loop in another thread has a real queue, which the job itself must call.
        for_the_loop = trios and active.thread is None
        Job(run, _enclosed(job, "sync_fn") if trios else job, job, deliver, name, for_the_loop)
        if not for_the_loop:
            switch()

    return start


def _as_a_bare_job(start_thread_soon: Function) -> Function:
    return _as_a_job(start_thread_soon, trios=False)


class WorkerThreads:
    """The threads for jobs. Starting one is slow, so they serve many runs if none marks them."""

    current: "WorkerThreads"

    def __init__(self) -> None:
        self._is_in_use = False
        self.idle: list[_Worker] = []
        self._runs = self._modules = self._entries = 0
        self._tables: list[dict[object, object]] = []

    def take(self, run: Run) -> "_Worker":
        if not self._is_in_use:
            self._is_in_use = True
            run.defer(self._run_ends)
        if self.idle and self.idle[-1].has_expired(run):  # So have those that were idle before.
            with uncontrolled():
                self.retire()
        return self.idle.pop() if self.idle else _Worker(new_baton(run))

    def _run_ends(self) -> None:
        self._runs, self._is_in_use = self._runs + 1, False
        if self._runs < _RUNS_BEFORE_REUSE or self._modules != len(sys.modules):
            self.retire()
            if self._runs >= _RUNS_BEFORE_REUSE:
                self._modules, self._tables = len(sys.modules), _thread_local_tables()
        elif sum(map(len, self._tables)) != self._entries:
            self.retire()
        self._entries = sum(map(len, self._tables))

    def retire(self) -> None:
        for worker in self.idle:
            worker.baton.give()
        while self.idle:
            self.idle.pop().thread.join()


def _thread_local_tables() -> list[dict[object, object]]:
    """Each `threading.local` keeps a dict with an entry for every thread that has touched it."""
    kinds = [_thread._local]
    for kind in kinds:
        kinds += kind.__subclasses__()
    wanted = {kind for kind in kinds if not whose(globals_of(kind.__module__)).runs_tasks}
    was_frozen, collecting = gc.get_freeze_count(), gc.isenabled()
    gc.disable()
    gc.unfreeze()  # Or else it finds none of the objects that are older than the search.
    # Each holds its type. A list of all objects would have a fork copy every page.
    found = [value for value in gc.get_referrers(*wanted) if type(value) in wanted]
    if was_frozen:
        gc.freeze()
    if collecting:
        gc.enable()
    return [table for table in gc.get_referents(*found) if type(table) is dict]


class _Worker:
    """As in Trio, a later job gets a thread that is idle."""

    thread: threading.Thread
    shown_as = ""  # By the operating system.
    idle_since = 0, 0.0  # The number of a run, and its time.

    def __init__(self, baton: Baton) -> None:
        self.baton = baton
        self.job: Job | None = None
        with uncontrolled():
            _start_worker(self._work)

    def has_expired(self, run: Run) -> bool:
        number, since = self.idle_since
        return number == run.number and run.timers.real_elapsed - since >= IDLE_TIMEOUT

    def _work(self) -> None:
        self.thread = threading.current_thread()
        while True:
            self.baton.await_turn()
            if (job := self.job) is None:
                return
            self.job, job.thread = None, self.thread
            job.serve()
            if job.lost:
                return


class Job(RealThread):
    """One of `trio.to_thread.run_sync`, or of `start_thread_soon`.

    If it is `for_the_loop`, its result is handed over in a step of its own, on Trio's thread. So a
    cancellation can come between the job's effect and its result.
    """

    def __init__(
        self,
        run: Run,
        function: object,
        job: Function,
        deliver: Function,
        name: str | None,
        for_the_loop: bool,
    ) -> None:
        self._worker = WorkerThreads.current.take(run)
        super().__init__(run, function, None, self._worker.baton)
        self._worker.job = self
        self._jobs, self._deliver, self._results = [job], deliver, list[object]()
        self._name, self._for_the_loop = name, for_the_loop

    def body(self) -> None:
        thread, own_name = self.thread, self.thread._name
        thread._name = own_name if self._name is None else self._name
        if thread._name != self._worker.shown_as:
            self._worker.shown_as = thread._name
            if set_os_thread_name is not None:
                set_os_thread_name(self.ident, thread._name)
        self._results.append(outcome.capture(self._jobs.pop()))
        thread._name = own_name
        if not self._for_the_loop:
            offer_switch(self.run)
            self._deliver(self._results.pop())

    def ended(self) -> None:
        self._worker.idle_since = self.run.number, self.run.timers.real_elapsed
        WorkerThreads.current.idle.append(self._worker)
        if self.run.races is not None:  # A later job may get this thread.
            self.run.races.writes.add(WORLD)
        if self._results and self.run.control.model.original:
            _direct_delivery(self._deliver)(self._results.pop())
        elif self._results:
            self.ready = True
            self.run.strands.woken.append(self)

    def dropped(self) -> None:
        if self._for_the_loop:  # Hosts share Trio's default limiter.
            _free_slot(self._deliver)

    def action(self) -> None:
        if self.threaded:
            super().action()
            return
        if self.run.races is not None:
            self.run.races.join(self, None)
        queued = self.run.loop.queued_calls  # It may not overtake those.
        (self._deliver if queued else _direct_delivery(self._deliver))(self._results.pop())
        del self._deliver


class _Expired:
    def acquire(self, timeout: float) -> bool:
        return False


def _start_worker(body: Callable[[], object]) -> None:
    """Starts one of Trio's worker threads, which then ends with `body` and does not idle."""
    cache = ThreadCache()

    def retire(_: object) -> None:
        worker: Any = next(iter(cache._idle_workers))
        worker._worker_lock = _Expired()

    cache.start_thread_soon(body, retire)


def _direct_delivery(deliver: Function) -> Function:
    """What `to_thread.run_sync` queues for Trio's thread when it is given a job's outcome."""
    return _enclosed(deliver, "report_back_in_trio_thread_fn")


def _free_slot(deliver: Function) -> None:
    """Gives back the limiter's token, for a job whose outcome will never be delivered."""
    report_back = _direct_delivery(deliver)
    limiter: Any = _enclosed(report_back, "limiter")
    if isinstance(limiter, trio.CapacityLimiter):
        limiter.release_on_behalf_of(_enclosed(report_back, "placeholder"))


def _enclosed(function: Any, name: str) -> Function:
    found: Function = function.__closure__[function.__code__.co_freevars.index(name)].cell_contents
    return found
