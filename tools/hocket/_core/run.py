"""One execution of a program: its state, and how it begins and ends."""

import gc
import os
import sys
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NoReturn, Self

import sniffio
from trio._core._run import GLOBAL_RUN_CONTEXT
from trio.lowlevel import Task

from hocket._core.active import active
from hocket._core.control import Control
from hocket._core.ending import Ending, error_text
from hocket._core.generators import Generators
from hocket._core.observer import Observer
from hocket._core.places import current_frames, user_line
from hocket._core.runner import ControlledRunner
from hocket._core.scheduling import Opportunity, Scheduler, Strands
from hocket._core.strand import Strand
from hocket._core.teardown import tear_down
from hocket._core.threads import Threads
from hocket._core.timers import Timers
from hocket._core.watches import Watch
from hocket._data.errors import Refused
from hocket._data.model import Assumption, Standing
from hocket._data.schedule import Recording

Program = Callable[[], Awaitable[object]]

_NOBODY = Scheduler()
_REMAINS = (
    *("ending", "random_seed", "sometimes", "strands", "marker", "hidden"),
    *("started_threads", "has_a_token", "closed"),
)


class Run:
    """Use as a context manager, and `drive` it inside until `ending` is set."""

    closed = started_threads = has_a_token = False  # These are set as it is left.
    hidden = ""  # Set by a part of the world whose state no walker sees: why none can be compared.
    afterwards: Callable[[], object] | None = None  # What would follow `trio.run`.
    _deferred: tuple[Callable[[], object], ...] = ()
    after_each_step: tuple[Callable[[], object], ...] = ()  # Whoever adds one sets `slow_path`.
    after_step: tuple[Callable[[], object], ...] = ()
    dropped: tuple[tuple[Task, Strand], ...] = ()  # Unwound only once the run has ended.
    threads: Threads | None = None  # Made when the program first starts one, or blocks.
    driving: list[Any]  # The scheduler in charge, and the arguments of `drive`.
    passed_over: tuple[Strand, ...] = ()  # Picked while a task was pinned, so to be offered again.
    _concluded = False
    deferred_aborts: dict[Task, Any] | None = None

    def __init__(
        self,
        control: Control,
        program: Program,
        chooser: Scheduler,
        random_seed: int,
        observer: Observer | None = None,
    ) -> None:
        self.control = control
        self.number = control.runs = control.runs + 1
        self.random_seed = random_seed
        self.observer = observer
        self.ending: Ending | None = None
        self.slow_path = observer is not None  # Whether anything must be done around each step.
        self.instrumented = self.paused = False
        self.sometimes: dict[str, bool] = {}
        self.watches: list[Watch] = []
        self.marker = Marker()
        self.strands = Strands(self)
        self.timers = Timers(self)
        self.runner = ControlledRunner(self)
        self.generators = Generators(self)
        self._program = program
        self._chooser = chooser

    def __reduce__(self) -> tuple[Any, ...]:
        """What is left of a run that was made in another process."""
        return Run.__new__, (Run,), {name: getattr(self, name) for name in _REMAINS}

    def __enter__(self) -> Self:
        self.control.check()
        self._outer = (sniffio.thread_local.name, sys.get_asyncgen_hooks(), gc.isenabled())
        gc.disable()  # A collection would finalise generators at a moment that no trace records.
        sys.set_asyncgen_hooks(self.generators.first_iteration, self.generators.finalize)
        sniffio.thread_local.name = "trio"
        GLOBAL_RUN_CONTEXT.runner = self.runner
        active.run = self.control.watchdog.run = self
        try:
            for start in self.control.starts:
                start(self)
            if self.observer is not None:
                self.observer.run_begins(self)
            self._chooser.start(self.strands)  # Set-up may make a choice before the first pick.
            self._spawn_main()
        except BaseException:
            self._leave()
            raise
        return self

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        try:
            self.conclude(judged=raised is None)
            if self.runner.tasks or self.generators.begun or self.dropped:
                tear_down(self)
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

    def conclude(self, judged: bool = True) -> None:
        """Takes a last look at the run, before any of it is unwound."""
        if self._concluded:
            return
        self._concluded = True
        if self.ending is None:
            self.strands.abandon()
        elif judged and self.ending.failed:
            for part in self.control.world:
                part.failed(self)
        if self.observer is not None:
            observer, self.observer = self.observer, None
            observer.run_ends()

    def wind_up(self) -> None:
        """Called once no task is left. An error in what follows `trio.run` fails the run."""
        if self.instrumented:
            self.runner.tell_instruments("after_run")
            self.runner.instruments.clear()
        if (afterwards := self.afterwards) is not None:
            self.afterwards = None
            try:
                afterwards()
            except BaseException as error:
                self.end(Ending.raised(error))

    def _spawn_main(self) -> None:
        nursery = self.runner.open_root_nursery()
        try:
            self.runner.main_task = self.runner.spawn_impl(self._program, (), nursery, None)
        except Exception as error:
            raise Refused(f"The target is not an async function: {error_text(error)}") from None

    def _leave(self) -> None:
        if self.threads is not None:
            self.threads.end_all()
            self.started_threads = self.threads.started
        self.closed, self.has_a_token = True, self.runner.trio_token is not None
        # The run is in cycles, which would keep all that its schedulers noted until a collection.
        self._chooser, self.driving = _NOBODY, []
        active.run = self.control.watchdog.run = None
        os.chdir(self.control.folder)  # The program may have moved.
        GLOBAL_RUN_CONTEXT.__dict__.clear()
        sniffio.thread_local.name, hooks, collecting = self._outer
        sys.set_asyncgen_hooks(*hooks)
        gc.enable() if collecting else gc.disable()  # The watchdog may have let it collect.
        for undo in self._deferred:
            undo()

    @property
    def steps(self) -> int:
        return self.strands.steps

    @property
    def error(self) -> BaseException | None:
        return self.ending.error if self.ending else None

    @property
    def recording(self) -> Recording:
        ending, schedule = self.ending, self.strands.schedule
        assert ending is not None
        return Recording(schedule, self.random_seed, ending.kind, ending.signature, ending.message)

    def end(self, ending: Ending) -> None:
        """Ends the run after this step. The first ending counts."""
        if self.ending is None:
            self.ending = ending
            self.paused = True

    def defer(self, undo: Callable[[], object]) -> None:
        """Calls `undo` once the run is over and torn down, the latest first."""
        self._deferred = (undo, *self._deferred)

    def assume(self, kind: str, text: str, standing: Standing = "assumed") -> None:
        """Says what the verdict rests on, once for each kind, with the line that is running."""
        if kind not in self.control.assumes and self.ending is None:
            line = user_line(current_frames())
            where = f" (first at {line.short})" if line else ""
            self.control.assumes[kind] = Assumption(f"{kind}: {text}{where}", standing)

    def refuse(self, what: str) -> NoReturn:
        self.strands.abandon()
        raise self.control.refuse(what)

    def choose(self, options: Sequence[object], name: str) -> int:
        if self.ending is not None or len(options) == 1:
            return 0
        index = self._chooser.choose(len(options))
        self.strands.schedule.append(index)
        if self.observer is not None:
            self.observer.chose(name, options, index)
        return index

    def deviate(self, opportunity: Opportunity) -> int:
        """A choice that is nearly always 0. The caller tells the observer of any other."""
        if self.ending is not None:
            return 0
        index = self._chooser.deviate(opportunity)
        self.strands.schedule.append(index)
        return index

    def tell(self, kind: str, *arguments: object) -> None:
        """As `intercept` does, for an operation that the world itself carries out."""
        if (observer := self.observer) is not None and (handler := observer.handlers.get(kind)):
            handler(observer, *arguments)

    def after_this_step(self, action: Callable[[], object]) -> None:
        self.after_step += (action,)
        self.slow_path = True

    def offer(self, kind: str, label: str, strike: Callable[[], object]) -> Strand:
        """Makes a fault, which can strike until its `ready` is cleared."""
        owner = self.strands.current
        owner.timers += 1  # Not numbered as a child, so that tasks keep their paths.
        path = f"{owner.path}.c{owner.timers}"
        fault = self.strands.named[path] = Strand.acting(path, kind, strike, label)
        if self.observer is not None:
            self.observer.offered(fault)
        return fault

    def watch(self, watch: Watch) -> None:
        self.watches.append(watch)
        self.slow_path = True
        if self.observer is not None:
            self.observer.watching(watch)

    def cross_marker(self, direction: int) -> None:
        marker = self.marker
        if direction > 0 and not marker.admits(self.strands) and self.ending is None:
            self.refuse("two tasks enter hocket.explored(). Put one marker around their nursery")
        marker.depth += direction
        self.act_globally()
        if self.ending is None and marker.depth == (direction > 0):
            self.paused = True

    def act_globally(self) -> None:
        if self.observer is not None:
            self.observer.acted_globally()


class Marker:
    """Where a run stands in relation to `hocket.explored()`."""

    # Defaults on the class cost nothing to a run that has no marker.
    owner: Strand | None = None  # The first task to enter it.
    depth = 0
    outside = False  # Whether the search is in set-up or clean-up, which it does not explore.

    def admits(self, strands: Strands) -> bool:
        """The steps up to and including a marker are not explored, so two tasks could not race."""
        strand = strands.current
        owner = self.owner = self.owner or strand
        return strand is owner or (self.depth > 0 and owner.is_above(strand, strands.named))
