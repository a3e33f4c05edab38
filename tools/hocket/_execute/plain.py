"""Plain runs: the program on its own event loop, with no patch, as if Hocket were not there.

Only the kernel keeps such a run from what is real, so it is made in a confined child. Each fork of
that child writes how its runs ended to a file, and may then be cut off at any moment.
"""

import os
import pickle
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import BinaryIO, NamedTuple, NoReturn

from hocket._boundary import Boundary, Crashed, cleaning_up_when_ended, discard_output
from hocket._data.clock import real_seconds
from hocket._engine import (
    Ending,
    Patches,
    PlainSetting,
    Watch,
    check_watches,
    one_search_at_a_time,
    seconds_without_a_core,
    unmet_watch,
)
from hocket._execute.targets import Target
from hocket._program.calls import Unexplored
from hocket._world.files import use_temporary_folder
from hocket._world.thread_kinds import fails_the_run

_LONGEST_STALL = 0.02  # A run that had to wait longer for a core shows only that.


class Outlook(NamedTuple):
    """What simulated runs have shown of how plain ones would go."""

    obstacle: str = ""  # Why there may be none, as a clause.
    skips_idle_time: bool = False
    patience: float = 0.0  # For how long threads or sockets may yet wake a task.
    leaves_nothing: bool = False  # Whether one process can make many.


class PlainEnding(NamedTuple):
    kind: str
    signature: str
    message: str
    where: str = ""


class PlainRuns(NamedTuple):
    endings: list[PlainEnding]
    obstacle: str = ""  # Why there are none.


def run_plainly(
    target: Target,
    outlook: Outlook,
    seed: int,
    runs: int,
    seconds: float,
    is_last: Callable[[PlainEnding], bool],
) -> PlainRuns:
    if outlook.obstacle or not seconds:
        return PlainRuns([], outlook.obstacle or "there was no time")
    deadline = real_seconds() + seconds

    def in_the_child() -> PlainRuns:
        if boundary.unconfined:
            return PlainRuns([], boundary.unconfined)
        use_temporary_folder(Patches(), boundary.temporary)
        if target.streams is None:
            discard_output()
        endings: list[PlainEnding] = []
        with open(os.path.join(boundary.folder, "endings"), "a+b", buffering=0) as file:
            while len(endings) < runs and real_seconds() < deadline:
                numbers = range(len(endings), runs if outlook.leaves_nothing else len(endings) + 1)
                batch = _Batch(target, outlook, boundary, file, is_last)
                with suppress(Crashed):
                    boundary.in_fork(partial(batch.make, seed, numbers, deadline))
                endings += (new := _take(file))
                if not new or (new[-1].kind != "stalled" and is_last(new[-1])):
                    break
        endings = [it for it in endings if it.kind != "stalled"]
        return PlainRuns(endings, "" if endings else "none ended in time")

    with (
        one_search_at_a_time,
        cleaning_up_when_ended(),
        Boundary((), target.scratch, may_listen=True) as boundary,
    ):
        return boundary.in_child(in_the_child, target.streams)


def _take(file: BinaryIO) -> list[PlainEnding]:
    endings = []
    file.seek(0)
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            endings.append(pickle.load(file))
    file.truncate(0)
    return endings


class _Batch(Unexplored):
    """The runs of one fork. It ends with the first that does not return."""

    def __init__(
        self,
        target: Target,
        outlook: Outlook,
        boundary: Boundary,
        file: BinaryIO,
        is_last: Callable[[PlainEnding], bool],
    ) -> None:
        self._target, self._outlook, self._boundary = target, outlook, boundary
        self._file, self._is_last = file, is_last

    def make(self, seed: int, numbers: range, deadline: float) -> None:
        Unexplored.current, threading.excepthook = self, partial(self._stray, threading.excepthook)
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_REAL, max(deadline - real_seconds(), 1e-3))
        for number in numbers:
            self._boundary.clear()
            self.choices.seed(name := f"{seed} {number}")
            self._watches: list[Watch] = []
            self._stalled_from = seconds_without_a_core()
            outlook = self._outlook
            setting = PlainSetting(name, outlook.skips_idle_time, outlook.patience, self.end)
            try:
                value = self._target.run_plainly(setting)
            except BaseException as error:
                self.end(Ending.raised(error))
            if broken := check_watches(self._watches) or unmet_watch(self._watches):
                self.end(broken)
            if self._write(Ending.returned(value)):
                return

    def watch(self, watch: Watch) -> None:
        if not self._watches:
            self._target.loop.after_each_plain_step(self._check)
        self._watches.append(watch)

    def end(self, ending: Ending) -> NoReturn:
        self._write(ending)
        os._exit(0)

    def _check(self) -> None:
        if broken := check_watches(self._watches):
            self.end(broken)

    def _stray(self, usual: Callable[..., object], stray: threading.ExceptHookArgs) -> None:
        if stray.exc_value is not None and fails_the_run(stray.exc_value, usual):
            self.end(Ending.raised(stray.exc_value))

    def _write(self, ending: Ending) -> bool:
        """Returns whether no run should follow."""
        told = PlainEnding(ending.kind, ending.signature, ending.message, ending.where)
        if forbidden := self._boundary.flags.take_denial():
            told = PlainEnding("denied", "denied", forbidden.args[0])
        elif seconds_without_a_core() - self._stalled_from > _LONGEST_STALL:
            told = told._replace(kind="stalled")
        self._file.write(pickle.dumps(told))
        return told.kind != "returned" or self._is_last(told)
