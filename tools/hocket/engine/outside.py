"""The world outside the scheduler: a thread's job becomes a step, and the rest is refused."""

import random
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue
from traceback import walk_stack
from typing import TYPE_CHECKING, Any

import outcome
import trio
import trio._core._run
import trio._socket
import trio._subprocess
import trio._threads

from hocket.engine.active import active
from hocket.engine.patches import Function, Patches

if TYPE_CHECKING:
    from hocket.engine.run import Run

THREAD_PATIENCE_SECONDS = 5
_SOCKET = "it opens a real socket (trio.socket)"


def fence_off(patches: Patches) -> None:
    patches.wrap(trio._socket._SocketType, "__init__", _refusing_sockets)
    patches.wrap(trio._core._run, "setup_runner", _refusing_a_second_trio)
    patches.wrap(trio._threads, "_send_message_to_trio", _refusing_calls_back)
    patches.wrap(trio._threads, "start_thread_soon", _as_a_step)
    raw_thread = _refusing("it starts a thread of its own (trio.lowlevel.start_thread_soon)")
    patches.wrap(trio.lowlevel, "start_thread_soon", raw_thread)
    patches.wrap(random.Random, "seed", _seeding_from_the_run)
    patches.wrap(threading.Thread, "start", _noting_the_thread)
    popen = _refusing("it starts a subprocess (trio.run_process)")(subprocess.Popen)
    patches.replace(trio._subprocess, "subprocess", _ModuleWith(subprocess, Popen=popen))
    stdlib = vars(trio._socket)["_stdlib_socket"]
    lookup = _refusing_host_names(stdlib.getaddrinfo, stdlib.AI_NUMERICHOST)
    pair = _refusing(_SOCKET)(stdlib.socketpair)
    fenced = _ModuleWith(stdlib, getaddrinfo=lookup, socketpair=pair)
    patches.replace(trio._socket, "_stdlib_socket", fenced)


class _ModuleWith:
    def __init__(self, module: object, **changes: object) -> None:
        vars(self).update(changes, _module=module)

    def __getattr__(self, name: str) -> object:
        return getattr(self._module, name)


def _refusing(what: str) -> Callable[[Function], Function]:
    def wrapper(original: Function) -> Function:
        def refuse(*args: Any, **kwargs: Any) -> Any:
            if active.run is not None:
                active.run.refuse(what)
            return original(*args, **kwargs)

        return refuse

    return wrapper


_refusing_calls_back = _refusing("a thread calls back into Trio (trio.from_thread)")


def _refusing_sockets(original: Function) -> Function:
    def wrap_socket(wrapper: object, sock: socket.socket) -> None:
        if active.run is not None:
            sock.close()
            active.run.refuse(_SOCKET)
        original(wrapper, sock)

    return wrap_socket


def _refusing_a_second_trio(original: Function) -> Function:
    def setup_runner(*args: Any, **kwargs: Any) -> Any:
        if active.run is not None and not trio.lowlevel.in_trio_run():
            active.run.refuse("a thread's job starts a second trio.run")
        return original(*args, **kwargs)

    return setup_runner


def _refusing_host_names(original: Function, numeric_only: int) -> Function:
    def getaddrinfo(
        host: object, port: object, family: int, kind: int, proto: int, flags: int
    ) -> Any:
        if active.run is not None and not flags & numeric_only:
            active.run.refuse("it looks up a host for a real socket (trio.socket.getaddrinfo)")
        return original(host, port, family, kind, proto, flags)

    return getaddrinfo


def _seeding_from_the_run(original: Function) -> Function:
    """A `random.Random()` of the program's own would otherwise be seeded by the system."""

    def seed(generator: random.Random, a: object = None, version: int = 2) -> None:
        run = active.run
        if a is None and run is not None:
            frames = (frame for frame, _ in walk_stack(sys._getframe(1)))
            modules = (frame.f_globals.get("__name__", "") for frame in frames)
            maker = next(module for module in modules if module != "random").partition(".")[0]
            if maker not in sys.stdlib_module_names:  # Those of tempfile and its like must differ.
                # Counted by package, so that one which is imported in mid-run shifts no other.
                run.generators_made += (maker,)
                a = f"{run.random_seed} {run.generators_made.count(maker)}"
        original(generator, a, version)

    return seed


def _noting_the_thread(original: Function) -> Function:
    def start(thread: threading.Thread) -> None:
        if active.run is not None and active.run.current.kind == "task":
            active.run.threads.append(thread)
        original(thread)

    return start


def _as_a_step(start_thread_soon: Function) -> Function:
    def enqueue(job: Function, deliver: Any, name: str | None = None) -> None:
        run = active.run
        if run is None:
            start_thread_soon(job, deliver, name)
            return
        # Delivering at once, rather than through `run_sync_soon`, keeps the job to one step.
        cells = dict(zip(deliver.__code__.co_freevars, deliver.__closure__, strict=True))
        report = cells["report_back_in_trio_thread_fn"].cell_contents
        run.enqueue(
            run.current.child_path(),
            "thread",
            lambda: report(_run_on_a_thread(run, start_thread_soon, job, name)),
        )

    return enqueue


def _run_on_a_thread(
    run: "Run", start_thread_soon: Function, job: Function, name: str | None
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
