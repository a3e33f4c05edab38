"""One execution of a program: Trio's real tasks, stepped in the order that a scheduler picks."""

import gc
import os
import random
import sys
import threading
from collections.abc import Awaitable, Callable, Collection, Sequence
from functools import cached_property
from math import inf
from typing import Any, NoReturn, Self

import sniffio
import trio
from outcome import Outcome, Value
from trio._core._run import GLOBAL_RUN_CONTEXT
from trio._core._traps import (
    CancelShieldedCheckpoint,
    PermanentlyDetachCoroutineObject,
    WaitTaskRescheduled,
)
from trio.lowlevel import Task

from hocket.engine import watches
from hocket.engine.active import active
from hocket.engine.clock import hurrying_strand, move_clock
from hocket.engine.control import Control
from hocket.engine.doubts import ASYNCIO, refuse_a_doubtful_failure
from hocket.engine.ending import Ending, error_text
from hocket.engine.exits import task_ended, task_raised
from hocket.engine.generators import Generators
from hocket.engine.observer import Observer
from hocket.engine.runner import RESUME, ControlledRunner
from hocket.engine.strand import CLOCK, Kind, Scheduler, Strand, by_path
from hocket.engine.teardown import tear_down
from hocket.engine.timers import Timers
from hocket.errors import Refused

Program = Callable[[], Awaitable[object]]

# The path of each strand that stepped, followed by the index of each choice made in that step.
Schedule = list[str | int]


class Run:
    """Use as a context manager, and call `drive` inside it until `ending` is set."""

    # Defaults on the class cost a run nothing, but are too slow to read for the step loop.
    closed = False
    marked_by: Strand | None = None
    marker_depth = 0
    generators_made: tuple[str, ...] = ()  # The package behind each unseeded `random.Random()`.
    deferred_aborts: dict[Task, Any] | None = None
    awaited_thread: str | None = None

    def __init__(
        self,
        control: Control,
        program: Program,
        chooser: Scheduler,
        random_seed: int,
        faults: Collection[str] = (),
        observer: Observer | None = None,
    ) -> None:
        self.control = control
        self.random_seed = random_seed
        self.faults = faults
        self.observer = observer
        self.ending: Ending | None = None
        self.careful = False  # Whether steps need more than the fast path.
        self.instrumented = self.paused = False
        self.steps = 0
        self.schedule: Schedule = []
        self.strands: dict[str, Strand] = {}
        self.woken: list[Strand] = []
        self.sometimes: dict[str, bool] = {}
        self.threads: list[threading.Thread] = []
        self.current = self.clock = Strand(CLOCK, "clock", "clock")
        self.timers = Timers(self)
        self.runner = ControlledRunner(self)
        self._program = program
        self._chooser = chooser
        self._generators = Generators(self)
        self._others: list[Strand] = []
        self._cancels: list[Strand] = []
        self.watching: list[watches.Watch] = []

    def __enter__(self) -> Self:
        self.control.check()
        self._outer = (sniffio.thread_local.name, sys.get_asyncgen_hooks(), gc.isenabled())
        gc.disable()  # A collection would finalise generators at a moment that no trace records.
        sys.set_asyncgen_hooks(self._generators.first_iteration, self._generators.finalize)
        sniffio.thread_local.name = "trio"
        GLOBAL_RUN_CONTEXT.runner = self.runner
        active.run = self
        try:
            random.seed(self.random_seed)
            if self.observer is not None:
                self.careful = True
                self.observer.run_begins(self)
            self._spawn_main()
        except BaseException:
            self._leave()
            raise
        return self

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        try:
            if self.ending is None:
                self.end(Ending("abandoned"))
            if self.observer is not None:
                observer, self.observer = self.observer, None
                observer.run_ends()
            if self.runner.tasks or self._generators.begun:
                self._tear_down()
            if self.instrumented:
                self.runner.tell_instruments("after_run")
        finally:
            self._leave()
        if raised is None:
            refuse_a_doubtful_failure(self)
            self.control.check()

    def _spawn_main(self) -> None:
        nursery = self.runner.open_root_nursery()
        try:
            self.runner.main_task = self.runner.spawn_impl(self._program, (), nursery, None)
        except Exception as error:
            raise Refused(f"The target is not an async function: {error_text(error)}") from None

    def _tear_down(self) -> None:
        kept = self.schedule, self.steps
        self.schedule = []
        self.watching.clear()
        tear_down(self)
        self.schedule, self.steps = kept

    def _leave(self) -> None:
        self.closed = True
        active.run = None
        os.chdir(self.control.folder)  # The program may have moved.
        GLOBAL_RUN_CONTEXT.__dict__.clear()
        sniffio.thread_local.name, hooks, collecting = self._outer
        sys.set_asyncgen_hooks(*hooks)
        if collecting:
            gc.enable()

    def drive(self, scheduler: Scheduler, until_step: int) -> None:
        """Steps until the run ends, crosses a marker or has taken `until_step` steps in all."""
        scheduler.start(self)
        pick, record = scheduler.pick, self.schedule.append
        woken, context = self.woken, GLOBAL_RUN_CONTEXT.__dict__
        woken[:] = self.ready()
        self.paused = False
        steps = self.steps
        result: Outcome[object] | None = None
        while steps < until_step and not self.paused:
            strand = pick(woken)
            woken.clear()
            if strand is None:
                if self.paused:
                    break
                strand = self.clock
            elif not strand.ready:
                continue
            record(strand.path)
            self.steps = steps = steps + 1
            self.current = strand
            strand.steps += 1
            task = strand.task
            if task is None:
                self._step_other(strand)
                continue
            if self.careful:
                self._before_step(strand, task)
            context["task"] = task
            send: Any = task._next_send_fn
            value = task._next_send
            task._next_send_fn = task._next_send = None
            strand.ready = False
            try:
                message = task.context.run(send, value)
            except StopIteration as stop:
                result = Value(stop.value)
            except BaseException as error:
                result = task_raised(self, error)
            else:
                task._schedule_points += 1
                if message is CancelShieldedCheckpoint and not self.instrumented:
                    task._next_send_fn = task.coro.send
                    task._next_send = RESUME
                    task.custom_sleep_data = None
                    strand.ready = True
                    woken.append(strand)
                elif type(message) is WaitTaskRescheduled:
                    task._cancel_points += 1
                    task._abort_func = message.abort_func
                    if task._cancel_status.effectively_cancelled:
                        task._attempt_delivery_of_any_pending_cancel()
                else:
                    self._rare_message(strand, task, message)
            if result is not None:  # Outside `except`, or Trio's errors would gain a context.
                task_ended(self, strand, task, result)
                result = None
            value = message = None  # What the step dropped is finalised within the step.
            if self.careful:
                self._after_step(strand, task)

    def _before_step(self, strand: Strand, task: Task) -> None:
        if self.observer is not None:
            self.observer.step_begins(strand)
        if self.timers.tied:
            self.timers.fire_around(task)
        if self.instrumented:
            GLOBAL_RUN_CONTEXT.task = task
            self.runner.tell_instruments("before_task_step", task)

    def _after_step(self, strand: Strand, task: Task | None) -> None:
        if self.instrumented and task is not None:
            self.runner.tell_instruments("after_task_step", task)
        if self.timers.overdue:
            self.timers.fire_overdue()
        if self.watching and self.ending is None and (broken := watches.check(self.watching)):
            self.end(broken)
        if self.observer is not None:
            self.observer.step_ends(strand)
        elif not (self.instrumented or self.watching or self.timers.tied):
            self.careful = False

    def _step_other(self, strand: Strand) -> None:
        GLOBAL_RUN_CONTEXT.__dict__.pop("task", None)
        if self.observer is not None:
            self.observer.step_begins(strand)
        if strand is self.clock:
            move_clock(self)
        else:
            strand.ready = False
            strand.action()
        self._after_step(strand, None)

    @cached_property
    def hurry(self) -> Strand:
        """Moves the clock to the next deadline although some task could still step."""
        return hurrying_strand(self)

    def can_hurry(self) -> bool:
        return self.timers.next_deadline() < inf and self.busy()

    def _rare_message(self, strand: Strand, task: Task, message: object) -> None:
        if message is CancelShieldedCheckpoint:
            self.runner.reschedule(task)
        elif type(message) is PermanentlyDetachCoroutineObject:
            task_ended(self, strand, task, message.final_outcome)
        else:
            self.runner.reschedule(task, self.control.refuse(ASYNCIO))
            task._next_send_fn = task.coro.throw
            self.end(Ending("abandoned"))

    def close_generators(self) -> bool:
        """Starts a task to close the async generators that are unfinished, if there are any."""
        if not (self._generators.begun and self._generators.unfinished()):
            return False
        self.runner.spawn_chore(self._generators.close_all, name="close async generators")
        return True

    def root_nurseries(self) -> list[trio.Nursery]:
        assert self.runner.init_task is not None
        return [*self.runner.init_task.child_nurseries, self.runner.system_nursery]

    def ready(self) -> list[Strand]:
        """The strands that can step now, faults apart, by path."""
        ready = [strand for strand in self.runner.tasks.values() if strand.ready]
        if self._others:
            self._others = [strand for strand in self._others if strand.ready]
            ready += self._others
        ready.sort(key=by_path)
        return ready

    def possible_faults(self) -> list[Strand]:
        faults = [strand for strand in self._cancels if strand.ready]
        if "timers" in self.faults and self.can_hurry():
            faults.append(self.hurry)
        return faults

    def busy(self) -> bool:
        return any(strand.ready for strand in self.runner.tasks.values()) or any(
            strand.ready for strand in self._others
        )

    @property
    def error(self) -> BaseException | None:
        return self.ending.error if self.ending else None

    def end(self, ending: Ending) -> None:
        """Ends the run after this step. The first ending counts."""
        if self.ending is None:
            self.ending = ending
            self.paused = True

    def refuse(self, what: str) -> NoReturn:
        self.end(Ending("abandoned"))
        raise self.control.refuse(what)

    def enqueue(self, path: str, kind: Kind, action: Callable[[], object]) -> Strand:
        """Adds a strand that takes one step."""
        strand = self.strands[path] = Strand(path, kind, kind)
        strand.action, strand.ready = action, True
        if kind == "cancel":
            self._cancels.append(strand)
        else:
            self._others.append(strand)
            self.woken.append(strand)
        return strand

    def offer_cancel(self, scope: trio.CancelScope) -> Strand:
        self.current.timers += 1  # Not numbered as a child, so that tasks keep their paths.
        fault = self.enqueue(f"{self.current.path}.c{self.current.timers}", "cancel", scope.cancel)
        if self.observer is not None:
            self.observer.offered(fault)
        return fault

    def withdraw_cancel(self, fault: Strand) -> None:
        fault.ready = False
        self._cancels.remove(fault)
        if self.observer is not None:
            self.observer.withdrawn(fault)

    def choose(self, options: Sequence[object], name: str) -> int:
        if self.ending is not None or len(options) == 1:
            return 0
        index = self._chooser.choose(len(options))
        self.schedule.append(index)
        if self.observer is not None:
            self.observer.chose(name, options, index)
        return index

    def watch(self, watch: watches.Watch) -> None:
        self.watching.append(watch)
        self.careful = True
        if self.observer is not None:
            self.observer.watching(watch)

    @property
    def marked(self) -> bool:
        return self.marked_by is not None

    def cross_marker(self, direction: int) -> None:
        was_inside = self.marker_depth > 0
        first = self.marked_by = self.marked_by or self.current
        nested = was_inside and self.current.path.startswith(f"{first.path}.")
        if direction > 0 and self.current is not first and not nested and self.ending is None:
            # The steps up to and including a marker are not explored, so these could not race.
            self.refuse("two tasks enter hocket.explored(). Put one marker around their nursery")
        self.marker_depth += direction
        self.act_globally()
        if self.ending is None and was_inside != (self.marker_depth > 0):
            self.paused = True

    def act_globally(self) -> None:
        if self.observer is not None:
            self.observer.acted_globally()
