"""Trio's queue for `run_sync_soon`, through which threads reach tasks."""

import threading
from collections.abc import Callable
from math import inf

import trio

from hocket._data.text import describe
from hocket._engine import Clock, Function, Run, Strand, Task, active, offer_switch

_Job = tuple[Callable[..., object], tuple[object, ...]]


class _Callbacks:
    """A system task runs the calls in order, in rounds of those that were waiting.

    That task ends when none is left, so each call is shown `task`, which lasts as Trio's does.
    """

    def __init__(
        self, run: Run, task: Task, spawn: Function, has_shut_down: Callable[[], bool]
    ) -> None:
        self._run, self._spawn, self._has_shut_down = run, spawn, has_shut_down
        self._task = task
        self._thread = threading.current_thread()
        self._jobs: list[_Job] = []
        self._idempotent_jobs: dict[_Job, None] = {}
        self._clocks: list[Clock] = []  # Of the threads that have made those calls.
        self._serving = self._closing = False
        self.rounds = 0

    def size(self) -> int:
        return len(self._jobs) + len(self._idempotent_jobs)

    def run_sync_soon(
        self, function: Callable[..., object], *args: object, idempotent: bool = False
    ) -> None:
        run, thread = self._run, threading.current_thread()
        if active.run is not run and thread is not self._thread and not run.closed:
            run.control.refuse(
                f"the thread {describe(thread.name)}, which the run did not start, calls into Trio"
            )
            raise trio.RunFinishedError("Hocket refuses calls from outside the run")
        if active.run is run:
            offer_switch(run)
        if run.closed or self._closing or (active.thread is not None and not run.strands.tasks):
            raise trio.RunFinishedError("run() has exited")
        self._run.act_globally()
        if run.races is not None and active.thread is not None:
            self._clocks.append(run.races.actor(active.thread).release())
        if idempotent:
            self._idempotent_jobs[function, args] = None
        else:
            self._jobs.append((function, args))
        if not self._serving:
            self._serving = True
            self._spawn(self._serve, name="run_sync_soon")
        if active.run is run:
            offer_switch(run)

    async def _serve(self) -> None:
        while True:
            self._run.act_globally()
            self.rounds += 1
            while self._clocks and self._run.races is not None:
                self._run.races.actor(None).acquire(self._clocks.pop())
            jobs, self._jobs = self._jobs, []
            for function, args in jobs:
                self._call(function, args)
            for function, args in list(self._idempotent_jobs):
                del self._idempotent_jobs[function, args]
                self._call(function, args)
            if not self.size():
                self._serving = self._closing = False
                return
            # A call that keeps queueing itself must not keep a finished run alive.
            self._closing = self._has_shut_down() and len(self._run.strands.tasks) == 1
            await trio.lowlevel.cancel_shielded_checkpoint()

    def _call(self, function: Callable[..., object], args: tuple[object, ...]) -> None:
        serving = self._run.loop.set_current(self._task)
        try:
            self._task.context.run(function, *args)
        finally:
            self._run.loop.set_current(serving)


Callbacks = _Callbacks  # Traces name the serving task after the class.
_SERVING = _Callbacks._serve.__qualname__


class CallOrder:
    """Has the tasks that one round woke take a step before those that a later round wakes.

    Trio always does so, as each round is in a batch of its own. Code that calls in from a thread
    counts on it: once `start_task_soon` returns, nothing that the thread does later overtakes it.
    """

    def __init__(self, run: Run) -> None:
        self._run = run
        self._waiting: list[tuple[float, Strand, int]] = []  # With its round, and its steps then.
        self._held: list[tuple[float, Strand]] = []

    def after_step(self, strand: Strand, rounds: int) -> None:
        run, woken = self._run, self._run.strands.woken
        serving = strand.function == _SERVING
        if not (self._waiting or serving):
            return
        tasks = run.strands.tasks
        self._waiting = [w for w in self._waiting if w[1].steps == w[2] and w[1].task in tasks]
        is_a_result = strand.kind == "thread" and not strand.threaded  # A job's, which is a call.
        if serving or is_a_result:
            number = rounds + (0 if serving else 0.5)
            for other in [it for it in woken if it.task is not None and it is not strand]:
                if other.function != _SERVING and other is not run.strands.pinned:
                    other.ready = False
                    woken.remove(other)
                    self._held.append((number, other))
                    self._waiting += [(number, other, other.steps)] * serving
        if self._held:
            run.act_globally()
            first = min((number for number, _, _ in self._waiting), default=inf)
            for number, held in self._held:
                if number <= first and held.task in tasks:
                    held.ready = True
                    woken.append(held)
            self._held = [entry for entry in self._held if entry[0] > first]
