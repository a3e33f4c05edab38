"""Threads. A job of `trio.to_thread` becomes one step, and waiting for any other is refused."""

import threading
from queue import Empty, SimpleQueue
from typing import Any

import outcome
import trio

from hocket._core import Function, Part, Patches, Run, active, take_over
from hocket._data.text import describe
from hocket._world.io import refusing

THREAD_PATIENCE_SECONDS = 5


class Threads(Part):
    def install(self, patches: Patches) -> None:
        own_thread = "it starts a thread of its own (trio.lowlevel.start_thread_soon)"
        exits = {
            "start Trio": _refusing_a_second_trio,
            "call back from a thread": refusing("a thread calls back into Trio (trio.from_thread)"),
            "start a job": _as_a_step,
            "start a thread": refusing(own_thread),
        }
        take_over(patches, exits)
        patches.wrap(threading.Thread, "start", self._noting_the_thread)

    def start(self, run: Run) -> None:
        self._started: list[threading.Thread] = []
        self._awaited = ""

    def idle(self, run: Run) -> None:
        for thread in self._started:
            if thread.is_alive():
                self._awaited = f"threading.Thread {describe(thread.name)}"

    def failed(self, run: Run) -> None:
        if run.ending is not None and run.ending.kind == "livelock":
            self.idle(run)
        if self._awaited:
            run.control.refuse(f"it waits for a thread of its own ({self._awaited})")

    def _noting_the_thread(self, original: Function) -> Function:
        def start(thread: threading.Thread) -> None:
            if active.run is not None and active.run.strands.current.kind == "task":
                self._started.append(thread)
            original(thread)

        return start


def _refusing_a_second_trio(original: Function) -> Function:
    def setup_runner(*args: Any, **kwargs: Any) -> Any:
        if active.run is not None and not trio.lowlevel.in_trio_run():
            active.run.refuse("a thread's job starts a second trio.run")
        return original(*args, **kwargs)

    return setup_runner


def _as_a_step(start_thread_soon: Function) -> Function:
    def enqueue(job: Function, deliver: Any, name: str | None = None) -> None:
        run = active.run
        if run is None:
            start_thread_soon(job, deliver, name)
            return
        # Delivering at once, rather than through `run_sync_soon`, keeps the job to one step.
        cells = dict(zip(deliver.__code__.co_freevars, deliver.__closure__, strict=True))
        report = cells["report_back_in_trio_thread_fn"].cell_contents
        run.strands.enqueue(
            run.strands.current.child_path(),
            "thread",
            lambda: report(_run_on_a_thread(run, start_thread_soon, job, name)),
        )

    return enqueue


def _run_on_a_thread(
    run: Run, start_thread_soon: Function, job: Function, name: str | None
) -> outcome.Outcome[object]:
    def as_part_of_the_run() -> object:
        active.run = run
        try:
            return job()
        finally:
            active.run = None

    results: SimpleQueue[outcome.Outcome[object]] = SimpleQueue()
    start_thread_soon(as_part_of_the_run, results.put, name)
    try:
        return results.get(timeout=THREAD_PATIENCE_SECONDS)
    except Empty:
        run.refuse(
            f"a trio.to_thread.run_sync job ({name}) blocked for {THREAD_PATIENCE_SECONDS} s. "
            "A job runs as one step, so it cannot wait for a task or another job"
        )


PART = Threads()
