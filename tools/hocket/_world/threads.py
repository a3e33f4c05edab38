"""Threads and pools of them, which all run under the scheduler."""

import _thread
import select
import sys
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, _base
from functools import partial
from logging import LogRecord
from math import inf
from queue import SimpleQueue
from types import NoneType
from typing import Any

from hocket._cpython import private
from hocket._cpython.frames import getframe
from hocket._data.clock import real_seconds, real_time
from hocket._data.text import describe
from hocket._engine import (
    Function,
    Interrupt,
    Part,
    Patches,
    Run,
    Strand,
    Wrapper,
    active,
    block_until,
    is_importing,
    offer_switch,
    uncontrolled,
    whose,
)
from hocket._world.outsiders import Outsiders
from hocket._world.thread_kinds import OwnThread, life_of, started_in, touch

OLDER_POOL = "thread pool"

_SECONDS_BETWEEN_TRIES = 0.001
_LONGEST_WAIT = 24 * 60 * 60  # Which an event loop asks for when it has no deadline.


def controlled() -> Run | None:
    """The run that this thread belongs to. Traces of version 1 had no threads to schedule."""
    run = active.run
    return None if run is None or run.control.model.original else run


def switch(is_ruled: bool = False) -> None:
    """A point at which control may change hands."""
    if (run := controlled()) is not None and run.threads is not None:
        offer_switch(run, is_ruled=is_ruled)


def check_timeout(seconds: float | None) -> None:
    """Raises what Python does for one that is infinite, or not a number."""
    if seconds is not None and not seconds <= threading.TIMEOUT_MAX:
        real_time.sleep(seconds)


def wait_until(
    condition: Callable[[], object],
    timeout: float | None,
    what: object,
    holder: Callable[[], Strand | None] = NoneType,
    is_ruled: bool = False,
) -> bool:
    """Blocks this thread of the run, in virtual time. `condition` is tried after every step."""
    assert active.run is not None
    check_timeout(timeout)
    if timeout is not None and timeout <= 0:
        return bool(condition())
    if is_importing():  # Only one run does this, so it must take no step.
        deadline = real_seconds() + (inf if timeout is None else timeout)
        while not condition() and real_seconds() < deadline:
            real_time.sleep(_SECONDS_BETWEEN_TRIES)
        return bool(condition())
    return block_until(active.run, condition, timeout, what, holder, is_ruled and timeout is None)


class ThreadsPart(Part):
    def install(self, patches: Patches) -> None:
        Outsiders.current = Outsiders()
        patches.wrap(threading.Thread, "start", _starting)
        patches.wrap(threading.Thread, "join", _joining)
        patches.wrap(threading.Thread, "is_alive", _asking_if_alive)
        patches.wrap(threading.Event, "is_set", _ASKING_IF_SET)
        patches.wrap(threading, "_counter", _NUMBERING_THREADS)
        patches.wrap(ThreadPoolExecutor, "_counter", _NUMBERING_POOLS)
        patches.redirect(time.sleep, _sleeping)
        patches.redirect(_thread.start_new_thread, _refusing_bare_threads)
        for method in ("submit", "shutdown"):
            patches.wrap(ThreadPoolExecutor, method, _with_threads_of_the_run)
        patches.wrap(vars(_base)["_AcquireFutures"], "__init__", _not_by_address)
        _base.LOGGER.addFilter(_is_the_programs)
        patches.callback(_base.LOGGER.removeFilter, _is_the_programs)
        if sys.platform == "linux":
            patches.wrap(select.epoll, "poll", _polling)


def _is_the_programs(record: LogRecord) -> bool:
    """A pool's thread would log how Hocket unwinds it."""
    return not (record.exc_info and record.exc_info[0] is Interrupt)


def _starting(original: Function) -> Function:
    def start(thread: Any) -> None:
        run = controlled()
        if run is None or not private.can_start(thread) or is_importing():
            with uncontrolled():
                original(thread)
            if run is not None:
                Outsiders.current.add(thread)
        else:
            if run.control.model.version >= 3 and whose(getframe(1).f_globals).is_watched:
                switch(is_ruled=True)
            OwnThread.start(run, thread, original)
            switch(is_ruled=True)

    return start


def _joining(original: Function) -> Function:
    def join(thread: threading.Thread, timeout: float | None = None) -> None:
        run = controlled()
        if run is not None and thread is not threading.current_thread():
            touch(run, "", (vars(thread), "_started", False))
            if (strand := started_in(run).threads.get(id(thread))) is not None:
                _await_the_end(run, strand, timeout)
                return
            with uncontrolled():
                is_an_outsider = thread.is_alive()
            if is_an_outsider:
                refuse_outsider(run, thread)
        with uncontrolled():
            original(thread, timeout)

    return join


def _await_the_end(run: Run, strand: OwnThread, timeout: float | None) -> None:
    # A proof's step ends once here, whether it must wait or not, so that makes no difference to it.
    if not (timeout is None and strand.threaded and run.with_threads().has_fixed_steps):
        switch(is_ruled=timeout is None)
    if timeout is not None:
        touch(run, "", life_of(strand.thread, writes=False))
    ended = wait_until(
        lambda: not strand.threaded, timeout, "a thread to end", lambda: strand, True
    )
    if ended and run.races is not None:
        run.races.join(strand, active.thread)


def refuse_outsider(run: Run, thread: threading.Thread) -> None:
    run.refuse(
        f"it works with the thread {describe(thread.name)}, which is older than the run or "
        "was started by an import. Start that thread inside the program"
    )


def _asking_if_alive(original: Function) -> Function:
    def is_alive(thread: threading.Thread) -> Any:
        switch()
        if (run := controlled()) is not None:
            touch(run, "", life_of(thread, writes=False))
        with uncontrolled():
            return Outsiders.current.was_left_behind(thread) or original(thread)

    return is_alive


def switching(original: Function, is_ruled: bool = False) -> Function:
    def call(*args: object) -> Any:
        if getframe(1).f_globals is not vars(threading):
            switch(is_ruled)
        return original(*args)

    return call


_ASKING_IF_SET = partial(switching, is_ruled=True)


def _numbering(first: int) -> Wrapper:
    """Default names are numbered from the start of the run."""

    def wrapper(original: Function) -> Function:
        def number(*_: object) -> Any:
            if (run := controlled()) is None:
                return original()
            numbers = started_in(run).numbers
            numbers[first] += 1
            touch(run, "", (numbers, first, True))
            return first + numbers[first] - 1

        return number

    return wrapper


_NUMBERING_THREADS, _NUMBERING_POOLS = _numbering(1), _numbering(0)


def _sleeping(original: Function) -> Function:
    def sleep(seconds: float, /) -> None:
        run = controlled()
        if run is None or not isinstance(seconds, int | float) or not seconds >= 0:
            original(seconds)
        elif seconds:
            wait_until(bool, seconds, "its sleep to end")
        else:
            offer_switch(run, lambda: True)

    return sleep


def _refusing_bare_threads(original: Function) -> Function:
    def start_new_thread(*args: object) -> Any:
        if (run := controlled()) is not None:
            run.refuse("it starts a thread with _thread.start_new_thread. Use threading.Thread")
        return original(*args)

    return start_new_thread


def _with_threads_of_the_run(original: Function) -> Function:
    """A pool may be older than the run, so it gets a queue and threads that are the run's alone."""

    def call(pool: Any, /, *args: object, **kwargs: object) -> Any:
        if (run := controlled()) is not None and id(pool) not in (known := started_in(run).pools):
            known.add(id(pool))
            before, had_threads = private.empty_pool(pool, work := SimpleQueue[None]())
            if had_threads:
                run.assume(OLDER_POOL, "its jobs need nothing that its older threads hold")
            run.defer(partial(_restore_pool, weakref.ref(pool), before))
            weakref.finalize(pool, known.discard, id(pool))
            run.with_threads().dismissals.append(partial(_dismiss_pool, weakref.ref(pool), work))
        return original(pool, *args, **kwargs)

    return call


@uncontrolled()
def _dismiss_pool(reference: Callable[[], Any], work: SimpleQueue[None]) -> None:
    if (pool := reference()) is not None:
        private.close_pool(pool)
    work.put(None)


def _restore_pool(reference: Callable[[], object], before: dict[str, object]) -> None:
    if (pool := reference()) is not None:
        vars(pool).update(before)


def _not_by_address(original: Function) -> Function:
    def lock_in_order(acquirer: Any, futures: Any) -> None:
        original(acquirer, futures)
        if controlled() is not None:
            acquirer.futures = list(set(futures))  # A run's sets all have one order.

    return lock_in_order


def _polling(original: Function) -> Function:
    """Where an event loop in a thread waits, as that of a blocking portal does."""

    def poll(epoll: Any, timeout: float | None = None, maxevents: int = -1) -> Any:
        if (run := controlled()) is None:
            return original(epoll, timeout, maxevents)
        events = select.poll()
        events.register(epoll, select.POLLIN)
        if timeout == 0:
            run.with_threads()
            offer_switch(run, lambda: True)
        else:
            switch()
            endless = timeout is None or not 0 <= timeout < _LONGEST_WAIT
            wait_until(
                partial(events.poll, 0), None if endless else timeout, "an event of its loop"
            )
        return original(epoll, 0, maxevents)

    return poll


PART = ThreadsPart()
