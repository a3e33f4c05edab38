"""Other processes. A run starts only a command that was allowed by name, and signals no other."""

import os
import platform
import signal
import subprocess
import sys
import threading
from functools import partial
from typing import Any, ClassVar, NoReturn

from hocket._boundary import Boundary, Forbidden, ask
from hocket._engine import Function, Part, Patches, Run, active, uncontrolled
from hocket._world.files import checking

_SHELL, _PLACE_OF_SHELL = "/bin/sh", 7
_FORKING = ("fork", "forkpty", "execv", "execve")


class Processes(Part):
    caller = 0  # The id that a run sees as its own, as the caller's objects know it.
    started: ClassVar[set[int]] = set()

    def install(self, patches: Patches) -> None:
        patches.wrap(subprocess.Popen, "_execute_child", _starting)
        for method in ("wait", "communicate"):
            patches.wrap(subprocess.Popen, method, _in_real_time)
        if helper := sys.modules.get("_posixsubprocess"):  # For multiprocessing.
            patches.redirect(helper.fork_exec, _refusing)
        if Boundary.around:
            asking = partial(ask, _processor)
            patches.replace(vars(platform)["_Processor"], "from_subprocess", asking)
        patches.redirect(os.system, _through_the_shell)
        patches.redirect(os.getpid, _as_the_caller)
        for names, wrapper in [
            (("posix_spawn", "posix_spawnp"), _spawning),
            (("kill", "killpg"), _signalling),
            (_FORKING, _refusing),
        ]:
            for name in filter(partial(hasattr, os), names):
                patches.redirect(getattr(os, name), wrapper)


def _processor() -> str:
    """`platform` starts `uname` for this, which many a client puts in its user agent."""
    return platform.processor()


def _run_command(run: Run, executable: Any, start: Function) -> Any:
    boundary = run.control.boundary
    with checking(run):
        boundary.rules.check_command(os.fsdecode(executable))
    boundary.touch()
    with uncontrolled(), boundary.permitted():
        return start()


def _starting(original: Function) -> Function:
    def execute_child(process: Any, args: Any, executable: Any, *more: Any) -> None:
        start = partial(original, process, args, executable, *more)
        if (run := active.run) is None:
            start()
            return
        first = args if isinstance(args, str | bytes | os.PathLike) else next(iter(args), "")
        is_shell = more[_PLACE_OF_SHELL]
        _run_command(run, executable or (_SHELL if is_shell else first), start)
        PART.started.add(process.pid)

    return execute_child


def _through_the_shell(original: Function) -> Function:
    def system(command: Any) -> Any:
        start = partial(original, command)
        return start() if active.run is None else _run_command(active.run, _SHELL, start)

    return system


def _spawning(original: Function) -> Function:
    def spawn(path: Any, /, *args: Any, **kwargs: Any) -> Any:
        start = partial(original, path, *args, **kwargs)
        if active.run is None:
            return start()
        PART.started.add(pid := _run_command(active.run, path, start))
        return pid

    return spawn


def _in_real_time(original: Function) -> Function:
    """A child process does not follow virtual time, so nor may the wait for it."""

    def call(*args: object, **kwargs: object) -> Any:
        with uncontrolled():
            return original(*args, **kwargs)

    return call


def _as_the_caller(original: Function) -> Function:
    def getpid() -> Any:
        return (active.run is not None and PART.caller) or original()

    return getpid


def _signalling(original: Function) -> Function:
    def send(pid: int, number: int, /) -> Any:
        if (run := active.run) is None:
            return original(pid, number)
        if pid == os.getpid() and original.__name__ == "kill":
            return signal.pthread_kill(threading.main_thread().ident or 0, number)
        if number and pid not in PART.started:
            _forbid(run, f"it sends a signal to the real process {pid}")
        with run.control.boundary.permitted():
            return original(pid, number)

    return send


def _refusing(original: Function) -> Function:
    def call(*args: Any, **kwargs: Any) -> Any:
        if active.run is not None:
            _forbid(active.run, f"it starts a process ({original.__name__})")
        return original(*args, **kwargs)

    return call


def _forbid(run: Run, what: str) -> NoReturn:
    with checking(run):
        raise Forbidden.outside(what)


PART = Processes()
