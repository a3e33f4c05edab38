"""asyncio as a `Loop`."""

import asyncio
import platform
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future as Job
from contextlib import contextmanager
from math import ceil
from traceback import walk_tb
from typing import Any, ClassVar, NoReturn, TypeVar

import attrs

from hocket._data.errors import Refused
from hocket._data.text import describe
from hocket._engine import (
    Function,
    Loop,
    Observer,
    Patches,
    Program,
    Run,
    Strand,
    active,
    error_text,
    leaves,
)
from hocket._loops import outside
from hocket._loops.asyncio import dropping, library, plain, stepping
from hocket._loops.asyncio.event_loop import SimulatedLoop
from hocket._loops.asyncio.probes import OPERATIONS, AsyncioProbes, title_of
from hocket._loops.asyncio.running import Runner
from hocket._loops.asyncio.waiting import awaiting
from hocket._observe.narrator import Narrator
from hocket._world.sets import UnorderedSet
from hocket._world.threads import switch, switching

T = TypeVar("T")
_TASKS: dict[str, Any] = vars(asyncio.tasks)
_READ_APART = {"_selector", "_transports", "_asyncgens", "_unretrieved", "_thread_id"}
_UVLOOP = "it uses uvloop, whose loop is written in C. Leave that out for the search"


class AsyncioLoop(Loop):
    name = "asyncio"
    version = platform.python_version()
    plain_call = "asyncio.run"
    own_order = "asyncio"
    keeps_order = True
    library: ClassVar[Any] = library
    operations = OPERATIONS
    rules = state_rules = {}  # noqa: RUF012
    run_plainly = staticmethod(plain.run_plainly)
    after_each_plain_step = staticmethod(plain.after_each_plain_step)
    frames_of = staticmethod(awaiting)
    queued_calls, takes_calls, awaits_idleness = 0, True, False
    _runner: Runner | None = None
    _outer: tuple[Any, Any] | None = None

    def __init__(self, run: Run) -> None:
        if (model := run.control.model).monotonic % 1:  # Libraries round deadlines up to a second.
            run.control.model = attrs.evolve(model, monotonic=float(ceil(model.monotonic)))
        self._run, self._loop = run, SimulatedLoop(run)
        # A proof switches only where a job begins and ends, and samples the rest of a pool's work.
        run.pools_are_atomic = not run.random_seed

    @property
    def main_task(self) -> Any:
        return self._runner and self._runner.main

    @staticmethod
    def install(patches: Patches) -> None:
        policy = vars(asyncio.events)["_event_loop_policy"]
        if type(policy).__module__.startswith("uvloop"):
            raise Refused(f"Hocket cannot control this program: {_UVLOOP}.")
        if uvloop := sys.modules.get("uvloop"):
            patches.replace(uvloop.Loop, "__init__", _refuse_uvloop)
        # `all_tasks` only copies this, and the tasks of earlier runs must not count.
        registry = _TASKS["_scheduled_tasks" if sys.version_info >= (3, 12) else "_all_tasks"]
        patches.replace(registry, "data", UnorderedSet(registry.data))
        patches.wrap(asyncio.mixins._LoopBoundMixin, "_get_loop", _binding_quickly)
        patches.wrap(asyncio.Future, "set_exception", _noting_the_failure)
        patches.wrap(Job, "set_running_or_notify_cancel", _switching_after)
        for method in ("add_done_callback", "set_result", "set_exception"):
            patches.wrap(Job, method, switching)
        outside.install(patches)

    @staticmethod
    def is_running() -> bool:
        return False  # A search has its own loop, so it can begin inside another, as in a notebook.

    def start(self, program: Program) -> None:
        loop: Any = self._loop
        self._outer = asyncio._get_running_loop(), sys.get_asyncgen_hooks()
        try:
            main: Any = program()
        except Exception as error:
            raise Refused(f"The target is not an async function: {error_text(error)}") from None
        if not asyncio.iscoroutine(main):
            raise Refused(f"The target is not an async function: it returns {describe(main, 80)}.")
        asyncio._set_running_loop(loop)
        asyncio.set_event_loop(loop)
        sys.set_asyncgen_hooks(loop._asyncgen_firstiter_hook, loop._asyncgen_finalizer_hook)
        self._runner = Runner(self._run, loop, main)

    def step_until(self, pick: Callable[[list[Strand]], Strand | None], steps: int) -> None:
        assert self._runner is not None
        stepping.step_until(self._run, self._loop, self._runner, pick, steps)

    def set_current(self, task: Any) -> None:
        """asyncio keeps that itself, for each loop."""

    def idle(self) -> bool:
        return False

    def after_step_among_threads(self, strand: Strand) -> None:
        """Their calls are in the queue already, in order."""

    def drop(self, root: Any, tasks: list[Any], threads: list[Strand]) -> None:
        dropping.drop(self._run, self._loop, root, tasks, threads)

    def failed(self) -> None:
        run = self._run
        assert run.ending is not None
        if run.error is not None and any(map(_raised_by_trio, leaves(run.error))):
            run.control.refuse_the_loop(self.name, "Trio")
        if run.ending.kind == "deadlock" and self._loop._handlers:
            run.control.refuse("it waits for a real signal (loop.add_signal_handler)")

    def tear_down(self) -> None:
        assert self._runner is not None
        self._runner.tear_down()

    def leave(self) -> None:
        self._loop._closed = self._loop._queue.is_checked = True
        if self._outer is not None:
            asyncio._set_running_loop(self._outer[0])
            asyncio.set_event_loop(self._outer[0])
            sys.set_asyncgen_hooks(*self._outer[1])

    def name_of(self, task: Any) -> str:
        return title_of(self._run.strands.tasks[task])

    def path_of(self, it: object) -> str | None:
        return self._loop._queue.paths.get(id(it)) if isinstance(it, asyncio.Task) else None

    def is_stepping(self, task: Any) -> bool:
        strand = self._loop._queue.stepping
        return strand is not None and strand.task is task

    def is_a_leaf(self, task: Any) -> bool:
        waiter = getattr(task, "_fut_waiter", None)
        return not (isinstance(waiter, asyncio.Task) or hasattr(waiter, "_children"))

    def holdings(self, tasks: list[Any]) -> list[object]:
        """A new field of the loop that steers later steps must be listed here."""
        loop, runner = self._loop, self._runner
        assert runner is not None
        anyio = vars(sys.modules.get("anyio._backends._asyncio", weakref))
        task_states, run_variables = anyio.get("_task_states", {}), anyio.get("_run_vars", {})
        return [
            *loop._queue.holdings(),
            *loop._clock.holdings(),
            *(runner.main, runner.stage, runner.stage_number, runner.cancelled),
            *(it for it in vars(loop).items() if it[0] not in _READ_APART),
            {reference() for reference in loop._asyncgens.data},
            loop._unretrieved.futures(),
            *(task_states.get(it) for it in tasks),
            run_variables.get(loop),
            *((loop._selector, [*loop._transports.items()]) if self._run.uses_network else ()),
        ]

    def probes(self, narrator: Observer) -> AsyncioProbes:
        assert isinstance(narrator, Narrator)
        return AsyncioProbes(narrator)

    @staticmethod
    def outside(function: Callable[[], T]) -> T:
        with _no_running_loop():
            return outside.call(function)

    def fixture_built(self, fixture: object) -> None:
        if isinstance(fixture, asyncio.AbstractEventLoop) and fixture is not self._loop:
            self._run.refuse("a fixture makes an event loop of its own for the test")

    def begin_test(self, name: str, arguments: Sequence[object]) -> None:
        """pytest-asyncio gives its tasks no name."""


@contextmanager
def _no_running_loop() -> Iterator[None]:
    loop = asyncio._get_running_loop()
    if task := loop and asyncio.current_task():
        _TASKS["_leave_task"](loop, task)
    asyncio._set_running_loop(None)
    try:
        yield
    finally:
        if loop is not None:
            asyncio.set_event_loop(loop)  # `asyncio.run` clears it.
        asyncio._set_running_loop(loop)
        if task:
            _TASKS["_enter_task"](loop, task)


def _binding_quickly(original: Function) -> Function:
    """Each wait on a lock or a queue asks, and asyncio takes a lock and a system call to answer."""

    def get_loop(primitive: Any) -> Any:
        run: Any = active.run
        if run is not None and run.threads is None:
            if primitive._loop is None:
                primitive._loop = run.loop._loop
            if primitive._loop is run.loop._loop:
                return primitive._loop
        return original(primitive)

    return get_loop


def _noting_the_failure(original: Function) -> Function:
    def set_exception(future: Any, error: object, /) -> None:
        original(future, error)
        if type(loop := future._loop) is SimulatedLoop:
            loop._unretrieved.append(weakref.ref(future))

    return set_exception


def _switching_after(original: Function) -> Function:
    """A job that can no longer be cancelled may still be slow to begin."""

    def set_running(job: object) -> Any:
        if is_running := original(job):
            switch()
        return is_running

    return set_running


def _refuse_uvloop(*_: object) -> NoReturn:
    assert active.run is not None
    active.run.refuse(_UVLOOP)


def _raised_by_trio(error: BaseException) -> bool:
    modules = [frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__)]
    return isinstance(error, RuntimeError) and any(it.startswith("trio.") for it in modules[-1:])
