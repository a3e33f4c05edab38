"""The real threads behind a run's strands: the program's own, and workers for Trio's jobs."""

import _thread
import gc
import sys
import threading
from collections import Counter
from functools import lru_cache, partial
from typing import Any

import outcome

from hocket._core import (
    Baton,
    Ending,
    Function,
    Interrupt,
    Run,
    ThreadStrand,
    direct_delivery,
    free_slot,
    name_thread,
    new_baton,
    start_worker,
    uncontrolled,
)
from hocket._data.text import describe
from hocket._world import lines

_RUNS_BEFORE_REUSE = 20  # Finding every `threading.local` takes as long as they do.
_LEAVE_NO_MARK = ("trio.", "hocket.", "sniffio")


class Workers:
    """The threads for jobs. Starting one is slow, so they serve many runs if none marks them."""

    def __init__(self) -> None:
        self.idle: list[_Worker] = []
        self._runs = self._modules = self._entries = 0
        self._tables: list[dict[object, object]] = []

    def take(self, run: Run) -> "_Worker":
        return self.idle.pop() if self.idle else _Worker(new_baton(run))

    def run_ends(self) -> None:
        self._runs += 1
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
    wanted = {kind for kind in kinds if not kind.__module__.startswith(_LEAVE_NO_MARK)}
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


class Started:
    """What one run has started."""

    current: "Started | None" = None
    workers: Workers

    def __init__(self, run: Run) -> None:
        self.threads: dict[int, OwnThread] = {}  # By id, as a subclass may have its own hash.
        self.numbers: Counter[int] = Counter()
        self.pools: set[int] = set()
        run.defer(self._end)

    def _end(self) -> None:
        Started.current = None
        self.workers.run_ends()


def started_in(run: Run) -> Started:
    Started.current = Started.current or Started(run)
    return Started.current


class _Threaded(ThreadStrand):
    thread: Any

    def __init__(self, run: Run, function: object, name: str | None, baton: Baton) -> None:
        while isinstance(function, partial):
            function = function.func
        qualified = getattr(function, "__qualname__", None) or type(function).__qualname__
        if not (run.threads and run.threads.started):
            lines.trace_trios_thread(run)
        stored_as = "thread" if run.control.model.original else qualified
        super().__init__(run, stored_as, _label(name or qualified), baton)


@lru_cache
def _label(name: str) -> str:
    return f"thread {describe(name.rpartition('<locals>.')[2], 50, str)}"


class OwnThread(_Threaded):
    """A `threading.Thread`."""

    _own_run: Function

    @classmethod
    def start(cls, run: Run, thread: Any, really_start: Function) -> None:
        started, baton, own_run, daemon = (
            started_in(run),
            new_baton(run),
            thread.run,
            thread._daemonic,
        )

        def serve() -> None:
            baton.await_turn()
            del thread.run
            started.threads[id(thread)].serve()

        # Should it stick outside Python, it must not keep the process alive.
        thread.run, thread._daemonic = serve, True
        try:
            with uncontrolled():
                really_start(thread)
        finally:
            thread._daemonic = daemon
        function = getattr(thread, "function", thread._target) or own_run
        numbered = thread.name.startswith(("Thread-", "ThreadPoolExecutor-"))
        strand = started.threads[id(thread)] = cls(
            run, function, None if numbered else thread.name, baton
        )
        strand.thread, strand._own_run = thread, own_run

    def body(self) -> None:
        lines.trace_this_thread()
        try:
            self._own_run()
        except Interrupt:
            raise
        except BaseException as error:
            if _is_a_failure(error):
                self.run.end(Ending.raised(error))
            elif self.run.ending is None:
                self.thread._invoke_excepthook(self.thread)

    def ended(self) -> None:
        with uncontrolled():
            threading.Thread.join(self.thread)


def _is_a_failure(error: BaseException) -> bool:
    """Python would print it and go on, so that a program with a broken assert would be proved."""
    unhandled = threading.excepthook is threading.__excepthook__
    return isinstance(error, AssertionError) or (unhandled and not isinstance(error, SystemExit))


class _Worker:
    """As in Trio, a later job gets a thread that is idle."""

    thread: threading.Thread
    shown_as = ""  # By the operating system.

    def __init__(self, baton: Baton) -> None:
        self.baton = baton
        self.job: Job | None = None
        with uncontrolled():
            start_worker(self._work)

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


class Job(_Threaded):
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
        self._worker = started_in(run).workers.take(run)
        super().__init__(run, function, None, self._worker.baton)
        self._worker.job = self
        self._jobs, self._deliver, self._results = [job], deliver, list[object]()
        self._name, self._for_the_loop = name, for_the_loop

    def body(self) -> None:
        thread, own_name = self.thread, self.thread._name
        thread._name = own_name if self._name is None else self._name
        if thread._name != self._worker.shown_as:
            self._worker.shown_as = thread._name
            name_thread(self.ident, thread._name)
        tracer = sys.gettrace()
        lines.trace_this_thread()
        self._results.append(outcome.capture(self._jobs.pop()))
        thread._name = own_name
        if sys.gettrace() is not tracer:
            sys.settrace(tracer)
        if not self._for_the_loop:
            self.threads.switch()
            self._deliver(self._results.pop())

    def ended(self) -> None:
        Started.workers.idle.append(self._worker)
        if self._results and self.run.control.model.original:
            direct_delivery(self._deliver)(self._results.pop())
        elif self._results:
            self.ready = True
            self.run.strands.woken.append(self)

    def dropped(self) -> None:
        if self._for_the_loop:  # Hosts share Trio's default limiter.
            free_slot(self._deliver)

    def action(self) -> None:
        if self.threaded:
            self.threads.step(self)
            return
        queued = self.run.runner.entry_queue.size()  # It may not overtake those.
        (self._deliver if queued else direct_delivery(self._deliver))(self._results.pop())
        del self._deliver
