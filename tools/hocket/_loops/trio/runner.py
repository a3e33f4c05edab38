"""The object that Trio's primitives call into, without the event loop that Trio gives it."""

import contextvars
import sys
from collections.abc import Iterable
from functools import cached_property, partial
from math import inf
from types import SimpleNamespace
from typing import Any

import trio
from trio._core._instrumentation import Instruments
from trio._core._parking_lot import GLOBAL_PARKING_LOT_BREAKER
from trio._core._run import _NO_SEND, CancelStatus, Runner, RunStatistics
from trio.lowlevel import Abort, Task

from hocket._data.schedule import MAIN
from hocket._engine import Run, Strand, Strands
from hocket._loops.trio.callbacks import Callbacks
from hocket._loops.trio.clock import Clock
from hocket._loops.trio.generators import Generators
from hocket._loops.trio.sockets import IOManager
from hocket._loops.trio.stand_ins import RESUME


async def _root() -> None:
    """Trio's own two tasks never step, and both stand here."""
    await trio.lowlevel.cancel_shielded_checkpoint()


_IO_BACKEND = {"linux": "epoll", "win32": "windows"}.get(sys.platform, "kqueue")
_SLEEP = trio.sleep.__code__
_ROOT: Any = _root()
_ROOT.send(None)


class _Tasks(dict[Task, Strand]):
    """Trio's set of live tasks, which here also gives each its strand."""

    __slots__ = ("strands",)
    strands: Strands

    def add(self, task: Task) -> None:
        strands = self.strands
        path = strands.current.child_path() if strands.steps else MAIN
        function = task.coro.cr_code.co_qualname
        self[task] = strands.named[path] = Strand(path, "task", function, task)

    remove = dict.__delitem__


class _Instruments(Instruments):
    """Tells the run when it has one, as steps must then take the slow path."""

    __slots__ = ("run",)
    run: Run

    def add_instrument(self, instrument: trio.abc.Instrument) -> None:
        super().add_instrument(instrument)
        self.run.instrumented = self.run.slow_path = True


class ControlledRunner(Runner):
    tasks: Any
    deadlines: Clock  # type: ignore[assignment]
    _shut_down = False
    dropped: tuple[tuple[Task, Strand], ...] = ()  # Unwound only once the run has ended.

    def __init__(self, run: Run) -> None:
        self.run = run
        self._woken = run.strands.woken
        self.clock = self.deadlines = Clock(run.timers)
        self.generators = Generators(run, self.spawn_chore)
        self.clock_autojump_threshold = inf
        self.strict_exception_groups = True
        self.is_guest = self.ki_pending = False
        self.system_context = contextvars.copy_context()
        self.main_task = self.main_task_outcome = self.trio_token = None
        self._locals = {}
        self.idlers: dict[Task, float] = {}
        self.tasks = run.strands.tasks = _Tasks()
        self.instruments = instruments = _Instruments(())
        self.tasks.strands, instruments.run = run.strands, run
        self.init_task = Task._create(None, _ROOT, self, "<init>", self.system_context, True)

    def open_root_nursery(self) -> trio.Nursery:
        assert self.init_task is not None
        scope = trio.CancelScope()
        scope._has_been_entered = True
        scope._cancel_status = self.init_task._cancel_status = CancelStatus(scope=scope)
        return trio.Nursery._create(self.init_task, scope, True)

    # Few programs use these, and building them for each run would slow the rest.

    @cached_property
    def system_nursery(self) -> trio.Nursery:  # type: ignore[override]
        return self.open_root_nursery()

    @cached_property
    def entry_queue(self) -> Callbacks:  # type: ignore[override]
        name, context = "<TrioToken.run_sync_soon task>", self.system_context.copy()
        task = Task._create(self.system_nursery, _ROOT, self, name, context, True)
        task._cancel_status = self.system_nursery._cancel_status
        self.run.defer(partial(GLOBAL_PARKING_LOT_BREAKER.pop, task, None))
        return Callbacks(self.run, task, self.spawn_chore, lambda: self._shut_down)

    @cached_property
    def _chores(self) -> set[Task]:
        return set()

    @property
    def io_manager(self) -> IOManager:  # type: ignore[override]
        return IOManager(self.run)

    def reschedule(self, task: Task, next_send: Any = _NO_SEND) -> None:
        assert task._next_send_fn is None
        strand = self.tasks[task]
        task._next_send_fn = task.coro.send
        task._next_send = RESUME if next_send is _NO_SEND else next_send
        task._abort_func = task.custom_sleep_data = None
        strand.ready = True
        self._woken.append(strand)
        if self.run.instrumented:
            self.tell_instruments("task_scheduled", task)

    def start_instruments(self, instruments: Iterable[trio.abc.Instrument]) -> None:
        """Called in the main task's first step, it acts as `trio.run(instruments=...)`."""
        for instrument in instruments:
            self.instruments.add_instrument(instrument)
        self.tell_instruments("before_run")
        for hook in ("task_spawned", "task_scheduled", "before_task_step"):
            self.tell_instruments(hook, self.main_task)

    def end_instruments(self) -> None:
        if self.run.instrumented:
            self.tell_instruments("after_run")
            self.instruments.clear()

    def tell_instruments(self, hook: str, *args: object) -> None:
        if hook in self.instruments:
            self.instruments.call(hook, *args)

    def spawn_system_task(self, *args: Any, **kwargs: Any) -> Task:  # type: ignore[override]
        self.run.act_globally()
        if self._shut_down and not self._programs_tasks():
            raise RuntimeError("Nursery is closed to new arrivals")
        return super().spawn_system_task(*args, **kwargs)

    def begin_shutdown(self) -> None:
        """Trio cancels system tasks from a task of its own, a step after the main task ends."""
        run = self.run
        if not self.tasks:
            self._shut_down = True
        elif run.ending is not None or run.control.model.original:
            self._cancel_system_tasks()
        else:
            run.act_globally()
            run.strands.enqueue("shutdown", "shutdown", self._cancel_system_tasks)

    def _cancel_system_tasks(self) -> None:
        self.run.act_globally()
        self._shut_down = True
        self.system_nursery.cancel_scope.cancel()

    def current_time(self) -> float:
        timers = self.run.timers
        return timers.now if sys._getframe(2).f_code is _SLEEP else timers.read()

    def current_clock(self) -> trio.abc.Clock:
        return self.deadlines.adopted or self.clock

    def spawn_chore(self, *args: Any, name: str) -> None:
        """Spawns a system task for work that Trio does in its own two tasks."""
        self.run.act_globally()
        self._chores.add(super().spawn_system_task(*args, name=name))

    def _programs_tasks(self) -> list[Strand]:
        return [strand for task, strand in self.tasks.items() if task not in self._chores]

    def current_statistics(self) -> RunStatistics:
        self.run.act_globally()
        waits = self.io_manager.waits()
        io: Any = SimpleNamespace(
            backend=_IO_BACKEND,
            tasks_waiting_read=waits.count(False) + 1,  # Trio's task for `run_sync_soon`.
            tasks_waiting_write=waits.count(True),
        )
        return RunStatistics(
            tasks_living=len(self._programs_tasks()) + 2,  # Trio has two tasks of its own.
            tasks_runnable=sum(strand.ready for strand in self._programs_tasks()),
            seconds_to_next_deadline=self.run.timers.next_deadline() - self.run.timers.now,
            io_statistics=io,
            run_sync_soon_queue_size=self.entry_queue.size(),
        )

    async def wait_all_tasks_blocked(self, cushion: float = 0.0) -> None:
        task = trio.lowlevel.current_task()
        self.idlers[task] = cushion

        def abort(_: object) -> Abort:
            del self.idlers[task]
            return Abort.SUCCEEDED

        await trio.lowlevel.wait_task_rescheduled(abort)

    def wake_idlers(self) -> bool:
        """Wakes the least patient callers of `wait_all_tasks_blocked`, unless a timer is first."""
        timers = self.run.timers
        cushion = min(self.idlers.values(), default=inf)
        if timers.is_a_mock and self.run.control.model.version > 2:  # The cushion is real time.
            if timers.next_deadline() <= timers.now:
                return False
        elif timers.now + cushion >= timers.next_deadline():
            return False
        elif cushion:
            timers.move_to(timers.now + cushion)
        first = len(self._woken)
        for task in sorted(self.idlers, key=lambda task: self.tasks[task].path):
            if self.idlers[task] == cushion:
                del self.idlers[task]
                self.reschedule(task)
        self.run.strands.woke_in_any_order(first)
        return True
