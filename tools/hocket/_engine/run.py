"""One execution of a program: how it begins and ends, and which is in progress on this thread."""

import gc
import os
import threading
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Self

from hocket._cpython.tracer import Tracer
from hocket._data.errors import Refused
from hocket._engine.control import Control
from hocket._engine.ending import Ending
from hocket._engine.loop import Loop, Program
from hocket._engine.observer import Observer
from hocket._engine.part import Part
from hocket._engine.run_state import RunState
from hocket._engine.scheduling import Scheduler
from hocket._engine.strand import Strand
from hocket._engine.stuck import must_interrupt
from hocket._engine.threads import Threads, ThreadStrand
from hocket._engine.timers import Timers

_NOBODY = Scheduler()
_REMAINS = (
    *("ending", "random_seed", "sometimes", "strands", "marker", "hidden", "findings", "groups"),
    *("started_threads", "took_calls", "closed", "timeouts", "duration", "delay", "uses_network"),
    *("was_stopped", "lines"),
)


class Run(RunState):
    """Use as a context manager, and `drive` it inside until `ending` is set."""

    closed = started_threads = took_calls = False  # These are set as it is left.
    afterwards: Callable[[], object] | None = None  # What would follow the event loop.
    threads: Threads | None = None  # Made when the program first starts one, or blocks.
    driving: list[Any]  # The scheduler in charge, and the arguments of `drive`.
    passed_over: tuple[Strand, ...] = ()  # Picked while a task was pinned, so to be offered again.
    lines: Set[tuple[str, int]] = frozenset()  # Those that no earlier run did, if that is watched.
    _concluded = False

    def __init__(
        self,
        control: Control,
        world: Sequence[Part],
        loop: type[Loop],
        program: Program,
        chooser: Scheduler,
        random_seed: int,
        observer: Observer | None = None,
    ) -> None:
        super().__init__(control, chooser, random_seed, observer)
        self.timers = Timers(self)
        self.loop = loop(self)
        self._world, self._program = world, program

    def __reduce__(self) -> tuple[Any, ...]:
        """What is left of a run that was made in another process."""
        return Run.__new__, (Run,), {name: getattr(self, name) for name in _REMAINS}

    def __enter__(self) -> Self:
        self.control.check()
        self._was_collecting = gc.isenabled()
        gc.disable()  # A collection would finalise generators at a moment that no trace records.
        active.run = self.control.watchdog.run = self
        try:
            for part in self._world:
                part.start(self)
            if self.observer is not None:
                self.observer.run_begins(self)
            self._chooser.start(self.strands)  # Set-up may make a choice before the first pick.
            self.loop.start(self._program)
        except BaseException:
            self._leave()
            raise
        return self

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        try:
            self.conclude(judged=raised is None)
            self.loop.tear_down()
            self.wind_up()
            if self.threads is not None:
                self.threads.finish()
        finally:
            self._leave()
        if raised is None:
            self.control.hear_of_a_denial()
            if isinstance(error := self.error, Refused):  # The program rejects its parameters.
                raise error
            self.control.check()

    @cached_property
    def tracer(self) -> Tracer:
        self.defer((tracer := Tracer()).close)
        return tracer

    def with_threads(self) -> Threads:
        """Made on first use, so that a run with no threads pays nothing."""
        self.control.needs_real_time = True
        self.threads = self.threads or Threads(self, self.timers)
        return self.threads

    def threads_begin(self) -> None:
        for part in self._world:
            part.threads_begin(self)

    def must_be_interrupted(self, seconds: float) -> bool:
        return must_interrupt(self, self.loop, seconds)

    def conclude(self, judged: bool = True) -> None:
        """Takes a last look at the run, before any of it is unwound."""
        if self._concluded:
            return
        self._concluded = True
        timers = self.timers
        self.timeouts, self.duration = timers.timeouts, timers.real_elapsed
        self.delay = timers.delay
        if (races := self.races) is not None:
            self.races, self.findings = None, races.findings
            races.stop()
        if self.ending is None:
            self.abandon()
        elif judged and self.ending.failed:
            for part in self._world:
                part.failed(self)
            self.loop.failed()
        if self.observer is not None:
            observer, self.observer = self.observer, None
            observer.run_ends()

    def wind_up(self) -> None:
        """Called once no task is left. An error in what follows the event loop fails the run."""
        if (afterwards := self.afterwards) is not None:
            self.afterwards = None
            try:
                afterwards()
            except BaseException as error:
                self.end(Ending.raised(error))

    def _leave(self) -> None:
        if self.threads is not None:
            self.threads.end_all()
            self.started_threads = self.threads.started
        self.closed, self.took_calls = True, self.loop.takes_calls
        # The run is in cycles, which would keep all that its schedulers noted until a collection.
        self._chooser, self.driving = _NOBODY, []
        active.run = self.control.watchdog.run = None
        os.chdir(self.control.folder)  # The program may have moved.
        self.loop.leave()
        gc.enable() if self._was_collecting else gc.disable()  # The watchdog may have let it.
        for undo in self._deferred:
            undo()


class _Active(threading.local):
    run: Run | None = None
    thread: ThreadStrand | None = None  # None on the event loop's own thread.
    importing = False  # Whether a target's module is being imported.


active = _Active()


@contextmanager
def uncontrolled() -> Iterator[None]:
    """Lets this thread use the real locks and clocks for a moment."""
    run, active.run = active.run, None
    try:
        yield
    finally:
        active.run = run
