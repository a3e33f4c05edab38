"""The real threads behind a run's strands."""

import _thread
import sys
import threading
from collections import Counter
from functools import lru_cache, partial
from typing import Any

from hocket._cpython import private
from hocket._cpython.baton import Baton
from hocket._data.text import describe
from hocket._engine import (
    WHOLE,
    Access,
    Ending,
    Function,
    Interrupt,
    Run,
    ThreadStrand,
    active,
    globals_of,
    uncontrolled,
    whose,
)
from hocket._world import cores, lines


class Started:
    """What one run has started."""

    current: "Started | None" = None

    def __init__(self, run: Run) -> None:
        self.threads: dict[int, OwnThread] = {}  # By id, as a subclass may have its own hash.
        self.numbers: Counter[int] = Counter()
        self.pools: set[int] = set()
        run.defer(partial(setattr, Started, "current", None))


def started_in(run: Run) -> Started:
    Started.current = Started.current or Started(run)
    return Started.current


def touch(run: Run, label: str, *accesses: Access) -> None:
    """For what Hocket does in the program's stead. With no `label`, its instruction has done it."""
    if (races := run.races) is not None and races.is_on:
        actor = races.actor(active.thread)
        actor.label = label or actor.label
        races.record(actor, accesses)


def life_of(thread: object, writes: bool) -> Access:
    return private.living_threads(), (id(thread),), writes


def new_baton(run: Run) -> Baton:
    if sys.platform == "emscripten":
        run.refuse("it starts a thread, and a browser has none")
    return Baton()


class RealThread(ThreadStrand):
    """A subclass writes `body`, and has a real thread call `serve` once it has the baton."""

    thread: Any

    def __init__(self, run: Run, function: object, name: str | None, baton: Baton) -> None:
        while isinstance(function, partial):
            function = function.func
        qualified = getattr(function, "__qualname__", None) or type(function).__qualname__
        stored_as = "thread" if run.control.model.original else qualified
        super().__init__(run.strands.current.child_path(), "thread", stored_as)
        was_unwatched = run.races is not None and not run.races.unjoined
        if run.races is not None:
            run.races.started(self, active.thread)
        if not (run.threads and run.threads.started):
            run.threads_begin()
            lines.switch_between_lines(run)
        elif was_unwatched:
            lines.follow_the_starter(run)
        self.run, self.label, self.baton = run, _label(name or qualified), baton
        run.with_threads().add(self)

    def body(self) -> None:
        raise NotImplementedError

    def action(self) -> None:
        self.run.with_threads().step(self)

    def serve(self) -> None:
        self.ident = self.run.control.watchdog.stepping = _thread.get_ident()
        active.run, active.thread = self.run, self
        self.membership, tracer = vars(active), sys.gettrace()
        try:
            cores.PART.follow()
            self.run.tracer.follow()
            self.body()
        except Interrupt:
            pass
        finally:
            if sys.gettrace() is not tracer:
                sys.settrace(tracer)
            active.run = active.thread = None
            self.threaded = False
            self.baton.give_back()


@lru_cache
def _label(name: str) -> str:
    return f"thread {describe(name.rpartition('<locals>.')[2], 50, str)}"


class OwnThread(RealThread):
    """A `threading.Thread`."""

    own_run: Function

    @classmethod
    def start(cls, run: Run, thread: Any, really_start: Function) -> None:
        started, baton, own_run = started_in(run), new_baton(run), thread.run

        def serve() -> None:
            baton.await_turn()
            del thread.run
            started.threads[id(thread)].serve()

        touch(run, "start", (vars(thread), WHOLE, True), life_of(thread, writes=True))
        thread.run = serve
        with uncontrolled():  # Should it stick outside Python, it must not keep the process alive.
            private.start_as_a_daemon(thread, really_start)
        function = private.target_of(thread) or own_run
        numbered = thread.name.startswith(("Thread-", "ThreadPoolExecutor-"))
        strand = started.threads[id(thread)] = cls(
            run, function, None if numbered else thread.name, baton
        )
        strand.thread, strand.own_run = thread, own_run

    def body(self) -> None:
        try:
            self.own_run()
        except Interrupt:
            raise
        except BaseException as error:
            if fails_the_run(error, threading.excepthook):
                self.run.end(Ending.raised(error))
            elif self.run.ending is None:
                private.call_excepthook(self.thread)
        lines.before_the_end(self.run)
        touch(self.run, "end", life_of(self.thread, writes=True))

    def ended(self) -> None:
        with uncontrolled():
            threading.Thread.join(self.thread)


def fails_the_run(error: BaseException, hook: object) -> bool:
    """Python would print it and go on, so that a program with a broken assert would be proved."""
    # pytest's own hook would only warn, and in a search's child nobody hears that.
    module = getattr(getattr(hook, "func", hook), "__module__", "")
    unhandled = hook is threading.__excepthook__ or whose(globals_of(module)).owner == "tool"
    return isinstance(error, AssertionError) or (unhandled and not isinstance(error, SystemExit))
