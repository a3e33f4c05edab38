"""Trio as a `Loop`."""

import gc
import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from traceback import walk_tb
from types import CoroutineType
from typing import Any, ClassVar, TypeVar

import sniffio
import trio._core._run
from trio._core._mock_clock import MockClock
from trio._core._parking_lot import GLOBAL_PARKING_LOT_BREAKER
from trio._core._run import GLOBAL_RUN_CONTEXT
from trio._util import NoPublicConstructor
from trio.lowlevel import Task

from hocket._data.errors import Refused
from hocket._data.schedule import CLOCK
from hocket._engine import (
    Loop,
    Observer,
    Patches,
    Program,
    Run,
    Strand,
    error_text,
    leaves,
    whose,
)
from hocket._loops import outside
from hocket._loops.trio import (
    clock,
    jobs,
    ordering,
    plain,
    sockets,
    stand_ins,
    stepping,
    teardown,
)
from hocket._loops.trio.callbacks import CallOrder
from hocket._loops.trio.dropping import drop_tasks
from hocket._loops.trio.operations import OPERATIONS
from hocket._loops.trio.probes import TrioProbes
from hocket._loops.trio.rules import RULES, STATE_RULES
from hocket._loops.trio.runner import ControlledRunner
from hocket._loops.trio.shapes import message_for
from hocket._loops.trio.waiting import awaiting
from hocket._observe.narrator import Narrator

T = TypeVar("T")
_LONGEST_WAIT = 24.0 * 60 * 60


class TrioLoop(Loop):
    name = "Trio"
    version = trio.__version__
    plain_call = "trio.run"
    own_order = "trio"
    keeps_order = False
    library: ClassVar[Any] = trio
    operations = OPERATIONS
    rules = RULES
    state_rules = STATE_RULES
    is_running = staticmethod(trio.lowlevel.in_trio_run)
    run_plainly = staticmethod(plain.run_plainly)
    after_each_plain_step = staticmethod(plain.after_each_plain_step)
    frames_of = staticmethod(awaiting)
    _call_order: CallOrder | None = None
    _idleness: Strand | None = None
    _outer: tuple[str | None, Any] | None = None

    def __init__(self, run: Run) -> None:
        self._run, self._runner = run, ControlledRunner(run)

    @property
    def main_task(self) -> Task | None:
        return self._runner.main_task

    @property
    def queued_calls(self) -> int:
        return self._runner.entry_queue.size()

    @property
    def takes_calls(self) -> bool:
        return self._runner.trio_token is not None

    @property
    def awaits_idleness(self) -> bool:
        return bool(self._runner.idlers)

    @staticmethod
    def install(patches: Patches) -> None:
        patches.replace(NoPublicConstructor, "_create", type.__call__)  # It only passes on to this.
        for channel in (trio.MemorySendChannel, trio.MemoryReceiveChannel):
            patches.replace(channel, "__class_getitem__", classmethod(stand_ins.subscript))
        for module in (clock, jobs, ordering, outside, sockets):
            module.install(patches)

    @staticmethod
    def set_a_paused_run_aside(patches: Patches) -> None:
        context = vars(GLOBAL_RUN_CONTEXT)
        if getattr(context.get("runner"), "is_guest", False) and "task" not in context:
            patches.callback(context.update, runner=context.pop("runner"))

    @staticmethod
    def cancel_plain_run() -> bool:
        trio.lowlevel.current_trio_token().run_sync_soon(_cancel_past_shields)
        return trio.lowlevel.in_trio_task() and not trio.lowlevel.currently_ki_protected()

    def start(self, program: Program) -> None:
        runner = GLOBAL_RUN_CONTEXT.runner = self._runner
        self._outer = sniffio.thread_local.name, sys.get_asyncgen_hooks()
        sys.set_asyncgen_hooks(runner.generators.first_iteration, runner.generators.finalize)
        sniffio.thread_local.name = "trio"
        nursery = runner.open_root_nursery()
        try:
            runner.main_task = runner.spawn_impl(program, (), nursery, None)
        except Exception as error:
            raise Refused(f"The target is not an async function: {error_text(error)}") from None

    def step_until(self, pick: Callable[[list[Strand]], Strand | None], steps: int) -> None:
        stepping.step_until(self._runner, pick, steps)

    def set_current(self, task: Task | None) -> Task | None:
        before: Task | None = GLOBAL_RUN_CONTEXT.__dict__.pop("task", None)
        if task is not None:
            GLOBAL_RUN_CONTEXT.task = task
        return before

    def idle(self) -> bool:
        runner = self._runner
        if self._run.instrumented:
            timers = self._run.timers
            timeout = min(
                timers.next_deadline() - timers.now, _LONGEST_WAIT, *runner.idlers.values()
            )
            runner.tell_instruments("before_io_wait", timeout)
            self._run.after_this_step(partial(runner.tell_instruments, "after_io_wait", timeout))
        return bool(runner.idlers) and self._run.strands.pinned is None and runner.wake_idlers()

    def after_step_among_threads(self, strand: Strand) -> None:
        if not self._run.control.model.original:
            self._call_order = self._call_order or CallOrder(self._run)
            self._call_order.after_step(strand, self._runner.entry_queue.rounds)
        if self._runner.idlers or self._idleness is not None:
            self._offer_idleness()

    def _offer_idleness(self) -> None:
        """`wait_all_tasks_blocked` does not wait for threads."""
        runner, strands = self._runner, self._run.strands
        ready = strands.ready() if 0 in runner.idlers.values() and not strands.pinned else []
        others = [strand for strand in ready if strand is not self._idleness]
        if not (others and all(strand.threaded for strand in others)):
            if self._idleness is not None:
                self._idleness.ready, self._idleness = False, None
        elif self._idleness is None or not self._idleness.ready:
            self._idleness = strands.enqueue(f"{CLOCK}.i{strands.steps}", CLOCK, runner.wake_idlers)

    def drop(self, root: Task, tasks: list[Task], threads: list[Strand]) -> None:
        drop_tasks(self._runner, root, tasks, threads)

    def failed(self) -> None:
        run = self._run
        assert run.ending is not None
        if run.error is not None and any(map(_raised_by_asyncio, leaves(run.error))):
            run.control.refuse_the_loop(self.name, "asyncio")
        frames = (frame for task in run.strands.tasks for frame, _ in task.iter_await_frames())
        modules = (frame.f_globals.get("__name__") for frame in frames)
        if run.ending.kind == "deadlock" and "trio._signals" in modules:
            run.control.refuse("it waits for a real signal (trio.open_signal_receiver)")

    def tear_down(self) -> None:
        runner = self._runner
        if runner.tasks or runner.generators.begun or runner.dropped:
            teardown.tear_down(runner)
        runner.end_instruments()

    def leave(self) -> None:
        GLOBAL_RUN_CONTEXT.__dict__.clear()
        if self._outer is not None:
            sniffio.thread_local.name, hooks = self._outer
            sys.set_asyncgen_hooks(*hooks)

    def name_of(self, task: Task) -> str:
        return task.name

    def path_of(self, it: object) -> str | None:
        strand = self._runner.tasks.get(it) if type(it) is Task else None
        return strand.path if strand else None

    def is_stepping(self, task: Any) -> bool:
        return bool(task.coro.cr_running)

    def is_a_leaf(self, task: Task) -> bool:
        return not task.child_nurseries

    def site_of(self, task: Task) -> list[object]:
        parts: list[object] = []
        inner: Any = task.coro
        while type(inner) is CoroutineType and (frame := inner.cr_frame) is not None:
            if not whose(frame.f_globals).runs_tasks:
                parts.append(frame.f_lasti)
            inner = inner.cr_await
        if (received := message_for(task)) is not None:
            message = received[1]
            parts += [type(it).__name__ for it in (message, *gc.get_referents(message)[:3])]
        return parts

    def own_state(self, task: Task) -> Sequence[object]:
        return task.coro, task.context

    def holdings(self, tasks: list[Task]) -> list[object]:
        """A new field of the runner that steers later steps must be listed here."""
        runner, made, anyio = self._runner, vars(self._runner), sys.modules.get("anyio.lowlevel")
        return [
            *map(GLOBAL_PARKING_LOT_BREAKER.get, tasks),
            *(made.get(name) or None for name in ("entry_queue", "system_nursery", "_chores")),
            *(runner._locals, runner.idlers, runner._shut_down, runner.main_task_outcome),
            self._run.instrumented and runner.instruments,
            runner.generators.begun and runner.generators.unfinished(),
            anyio and runner.trio_token and anyio._run_vars.get(runner.trio_token),
        ]

    def probes(self, narrator: Observer) -> TrioProbes:
        assert isinstance(narrator, Narrator)
        return TrioProbes(narrator)

    @staticmethod
    def outside(function: Callable[[], T]) -> T:
        context = GLOBAL_RUN_CONTEXT.__dict__
        inside, library, sniffio.thread_local.name = dict(context), sniffio.thread_local.name, None
        context.clear()
        try:
            return outside.call(function)
        finally:
            sniffio.thread_local.name = library
            context.update(inside)

    def begin_test(self, name: str, arguments: Sequence[object]) -> None:
        trio.lowlevel.current_task().name = name
        clocks = [it for it in arguments if isinstance(it, trio.abc.Clock)]
        if len(clocks) > 1:
            raise Refused("The test has more than one clock among its arguments.")
        if clocks and clocks[0] is not self._runner.deadlines.adopted:
            self._runner.deadlines.adopt(clocks[0])
        if instruments := [it for it in arguments if isinstance(it, trio.abc.Instrument)]:
            self._runner.start_instruments(instruments)

    def fixture_built(self, fixture: object) -> None:
        """A clock is taken up at once, since the next fixture may keep one of its methods."""
        if type(fixture) is MockClock and not self._run.timers.is_a_mock and self._run.steps == 1:
            self._runner.deadlines.adopt(fixture)


def _cancel_past_shields() -> None:
    """Cancels the main task of a plain `trio.run`, and all below it."""
    root: Any = trio.lowlevel.current_root_task()
    statuses = [root.child_nurseries[-1].cancel_scope._cancel_status]
    for status in statuses:
        statuses += status._children
    for status in statuses:
        status._scope.shield = False
    statuses[0]._scope.cancel()


def _raised_by_asyncio(error: BaseException) -> bool:
    last = [frame.f_code.co_filename for frame, _ in walk_tb(error.__traceback__)][-1:]
    in_asyncio = any(os.path.basename(os.path.dirname(name)) == "asyncio" for name in last)
    return isinstance(error, RuntimeError) and (in_asyncio or "running event loop" in str(error))
