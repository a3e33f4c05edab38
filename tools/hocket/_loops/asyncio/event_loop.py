"""The loop as a program sees it. All that it does not replace is asyncio's own."""

import _thread
import asyncio
import io
import signal
import socket
import threading
import weakref
from asyncio import Future, Handle, TimerHandle
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context
from functools import partial
from types import BuiltinMethodType, MethodType, SimpleNamespace
from typing import TYPE_CHECKING, Any, NoReturn

from hocket._cpython.frames import getframe
from hocket._data.text import describe
from hocket._engine import Run, active, offer_switch
from hocket._loops.asyncio.clock import END_OF_A_SLEEP, Clock
from hocket._loops.asyncio.ready import HOST, ReadyQueue
from hocket._loops.asyncio.selector import Selector
from hocket._loops.asyncio.strays import Unretrieved, failure_in
from hocket._world.locks import is_within_a_pool
from hocket._world.time import monotonic_at

if TYPE_CHECKING:
    _Base = Any
else:
    _Base = asyncio.SelectorEventLoop

_PyTask: Any = vars(asyncio.tasks)["_PyTask"]
_STEPS_IN_PYTHON = _PyTask._Task__step, _PyTask._Task__wakeup
_ONLY_COMPARING = ("Timeout.reschedule", "CancelScope._timeout")  # The time with a deadline.
_DIGITS_OF_A_DELAY = 7  # Further ones are only the rounding of the clock's reading.


def _type_of_a_step() -> type:
    """No module has it."""

    async def nothing() -> None: ...

    steps: list[object] = []
    loop: Any = SimpleNamespace(get_debug=bool, call_soon=lambda step, **_: steps.append(step))
    task: Any = asyncio.Task(coroutine := nothing(), loop=loop)
    task._log_destroy_pending = False
    coroutine.close()
    return type(steps.pop())


STEP = _type_of_a_step()
_STEP_IN_C = None if STEP is MethodType else STEP  # Python may be built with no `_asyncio`.


class _CallOfAThread(Handle):
    """All that the thread has done comes before it."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        assert active.run is not None and active.run.races is not None
        self._races = active.run.races
        self._clock = self._races.actor(active.thread).release()

    def _run(self) -> None:
        self._races.actor(None).acquire(self._clock)
        super()._run()


class SimulatedLoop(_Base):  # type: ignore[misc]
    _is_closing = False  # Whether the main task is done.
    _tasks_named = 0
    _last_deadline: float | None = None
    _was_read = False  # Whether the time has been, since a timer was last set.

    def __init__(self, run: Run) -> None:
        self._run = run
        self._queue = queue = ReadyQueue(run)
        self._clock = Clock(queue)
        self._unretrieved = Unretrieved()
        self._jobs: list[weakref.ref[Future[Any]]] = []
        self._handlers: dict[int, Handle] = {}
        self._nurseries: dict[object, Any] = {}  # By the first task of a host.
        queue.poll = self._poll
        super().__init__(Selector(queue))
        self.create_future = partial(Future, loop=self)  # It is hot, and this is no Python call.
        self._thread_id: int | None = _thread.get_ident()

    def __repr__(self) -> str:
        return f"<SimulatedLoop running={self.is_running()} closed={self._closed}>"

    def set_debug(self, enabled: bool) -> None:
        self._debug, self._queue.is_checked = enabled, bool(enabled or self._closed)
        self.get_debug = bool(enabled).__bool__  # Every future and handle asks.

    def close(self) -> None:
        super().close()
        self._queue.is_checked = True
        self._queue.entries.clear()

    # The queue.

    def call_soon(self, callback: Any, *args: Any, context: Context | None = None) -> Any:
        """A task keeps no handle of its step, so none is made."""
        queue, kind = self._queue, type(callback)
        if queue.run.slow_path or queue.is_checked:
            self._before_a_call(callback, "call_soon")
        handle = None
        if not (
            kind is _STEP_IN_C
            or (kind is BuiltinMethodType and callback.__name__ == "task_wakeup")
            or (kind is MethodType and callback.__func__ in _STEPS_IN_PYTHON)
        ):
            queue.add(handle := Handle(callback, args, self, context))
        elif strand := queue.tasks.get(callback.__self__) or queue.adopt(callback.__self__):
            may_lag = strand is queue.stepping and queue.lags and not args
            queue.entries.append((strand, callback, args, context, may_lag))
            if queue.run.observer is not None:
                queue.run.observer.queued(strand)
        # As in asyncio, this call does not wake the loop if a thread makes it.
        if queue.stepping is None and active.thread is None:
            queue.offer()
        return handle

    def call_soon_threadsafe(
        self, callback: Any, *args: Any, context: Context | None = None
    ) -> Handle:
        run = self._run
        if active.run is not run and _thread.get_ident() != self._thread_id and not self._closed:
            name = describe(threading.current_thread().name)
            raise run.control.refuse(
                f"the thread {name}, which the run did not start, calls into asyncio"
            )
        may_switch = not (run.pools_are_atomic and is_within_a_pool(getframe(1)))
        self._before_a_call(callback, "call_soon_threadsafe", may_switch)
        if run.races is not None and active.thread is not None:
            handle: Handle = _CallOfAThread(callback, args, self, context)
        else:
            handle = Handle(callback, args, self, context)
        self._queue.add(handle)
        self._queue.wake()
        if may_switch and active.thread is not None:
            offer_switch(run)
        return handle

    def _before_a_call(self, callback: object, method: str, may_switch: bool = True) -> None:
        if may_switch and self._run.threads is not None and active.run is self._run:
            offer_switch(self._run)  # A thread's call may come between any two.
        if self._queue.is_checked:
            self._check_closed()
            self._check_callback(callback, method)
            if method != "call_soon_threadsafe":
                self._check_thread()

    def _add_callback(self, handle: Handle) -> None:
        self._queue.add(handle)

    def _poll(self) -> None:
        queue, selector = self._queue, self._selector
        if selector.served:
            selector.watch_again()
        queue.has_news = False
        if selector.noticed:
            self._process_events(selector.select())
        self._clock.poll()
        if self._run.threads is not None:
            offer_switch(self._run)

    def create_task(self, coro: Any, **options: Any) -> Any:
        """Default names are numbered from the start of the run."""
        if options.get("name") is None:
            self._tasks_named += 1
            options["name"] = f"Task-{self._tasks_named}"
        task, queue = super().create_task(coro, **options), self._queue
        is_eager = task not in queue.tasks and isinstance(task, asyncio.Task | _PyTask)
        if is_eager and (strand := queue.adopt(task)) and task.done():
            del queue.tasks[task]
            strand.task = None
            self._unretrieved.append(weakref.ref(task))
        return task

    # Time.

    def time(self) -> float:
        run, caller = self._run, getframe(1)
        is_asyncios = caller.f_globals.get("__package__") == "asyncio"
        self._was_read |= caller.f_code.co_qualname not in _ONLY_COMPARING
        return monotonic_at(run, run.timers.now if is_asyncios else run.timers.read())

    def call_later(
        self, delay: float, callback: Any, *args: Any, context: Context | None = None
    ) -> TimerHandle:
        if delay is None:
            raise TypeError("delay must not be None")
        when = monotonic_at(self._run, self._run.timers.now) + delay
        return self._set(TimerHandle(when, callback, args, self, context), delay, True)

    def call_at(
        self, when: float, callback: Any, *args: Any, context: Context | None = None
    ) -> TimerHandle:
        if when is None:
            raise TypeError("when cannot be None")
        delay = when - monotonic_at(self._run, self._run.timers.now)
        delay = round(delay, _DIGITS_OF_A_DELAY) or (delay > 0) * 10.0**-_DIGITS_OF_A_DELAY
        # One deadline that is given twice leaves the order to asyncio's heap, which keeps none.
        is_from_now, self._last_deadline = self._was_read and when is not self._last_deadline, when
        return self._set(TimerHandle(when, callback, args, self, context), delay, is_from_now)

    def _set(self, handle: Any, delay: float, is_ordered: bool) -> TimerHandle:
        if self._queue.is_checked:
            self._before_a_call(handle._callback, "call_at")
        handle._scheduled, self._was_read = True, False
        self._clock.add(handle, delay, is_ordered)
        return handle  # type: ignore[no-any-return]

    def _timer_handle_cancelled(self, handle: TimerHandle) -> None:
        self._clock.remove(handle)

    # Threads.

    def run_in_executor(self, executor: Any, func: Callable[..., Any], *args: Any) -> Any:
        if executor is None and (host := HOST.get(None)) is not None:
            executor = host.executor = host.executor or ThreadPoolExecutor(None, "asyncio")
        future = super().run_in_executor(executor, func, *args)
        self._jobs.append(weakref.ref(future))
        return future

    def _has_jobs(self) -> bool:
        """A job's thread holds its future, even one that has been cancelled."""
        jobs = (reference() for reference in self._jobs)
        return any(it is not None and (it.cancelled() or not it.done()) for it in jobs)

    async def getaddrinfo(self, host: Any, port: Any, **options: int) -> Any:
        await self._as_from_a_thread()
        numbers = (options.get(name, 0) for name in ("family", "type", "proto", "flags"))
        return socket.getaddrinfo(host, port, *numbers)

    async def getnameinfo(self, sockaddr: Any, flags: int = 0) -> Any:
        await self._as_from_a_thread()
        return socket.getnameinfo(sockaddr, flags)

    def _as_from_a_thread(self) -> Future[None]:
        """A look-up needs no real one, as nothing can race it but its answer."""
        strands, answered = self._run.strands, Future[None](loop=self)
        strands.current.timers += 1
        path = f"{strands.current.path}.t{strands.current.timers}"
        answer = partial(self.call_soon, END_OF_A_SLEEP, answered, None)
        strands.enqueue(path, "io", answer).label = "look-up"
        return answered

    # What would reach outside the run.

    def default_exception_handler(self, context: dict[str, Any]) -> None:
        if self._run.ending is None and not self._run.closed:
            if (failure := failure_in(context, self._is_closing)) is not None:
                self._run.end(failure)
            elif "exception" not in context:
                super().default_exception_handler(context)

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        if not self._run.closed:
            super().call_exception_handler(context)

    def _asyncgen_firstiter_hook(self, generator: Any) -> None:
        super()._asyncgen_firstiter_hook(generator)
        if self._queue.has_hosts and (host := HOST.get(None)) is not None:
            host.generators.append(weakref.ref(generator))

    def add_signal_handler(self, sig: int, callback: Any, *args: Any) -> None:
        self._check_signal(sig)
        self._handlers[sig] = Handle(callback, args, self, None)
        if not callable(before := signal.getsignal(sig)):  # The search keeps Ctrl-C.
            signal.signal(sig, lambda *_: self._run.refuse("it receives a real signal"))
            self._run.defer(partial(signal.signal, sig, before))

    def remove_signal_handler(self, sig: int) -> bool:
        self._check_signal(sig)
        return self._handlers.pop(sig, None) is not None

    async def _make_subprocess_transport(self, *_: object, **__: object) -> NoReturn:
        self._run.refuse("it starts a subprocess (asyncio.create_subprocess_exec)")

    def _make_read_pipe_transport(self, *_: object, **__: object) -> NoReturn:
        self._run.refuse("it gives a pipe to the loop (loop.connect_read_pipe)")

    def _make_write_pipe_transport(self, *_: object, **__: object) -> NoReturn:
        self._run.refuse("it gives a pipe to the loop (loop.connect_write_pipe)")

    async def _sock_sendfile_native(self, sock: Any, file: Any, offset: int, count: Any) -> Any:
        if not isinstance(getattr(file, "raw", file), io.FileIO):
            raise asyncio.SendfileNotAvailableError("not a regular file")
        file.seek(offset)
        data = file.read(count)
        await self.sock_sendall(sock, data)
        return len(data)

    def _check_running(self) -> None:
        if asyncio._get_running_loop() is None:  # As in a plain fixture.
            self._run_once()
        super()._check_running()

    def _run_once(self) -> NoReturn:
        self._run.refuse("it runs the event loop itself (loop.run_until_complete)")

    def _make_self_pipe(self) -> None:
        """A thread wakes this loop through its queue."""

    _close_self_pipe = _write_to_self = _make_self_pipe
