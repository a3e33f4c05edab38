"""Takes over Trio, the global `random` and Ctrl-C for as long as a search lasts."""

import os
import random
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import trio

from hocket.engine.active import active
from hocket.engine.ending import Ending
from hocket.engine.ordering import fix_wake_order
from hocket.engine.outside import fence_off
from hocket.engine.patches import StatelessPatches
from hocket.engine.shortcuts import take_shortcuts
from hocket.errors import Refused

_one_search_at_a_time = threading.RLock()


class Control:
    """What outlives a single run: a refusal or Ctrl-C can arrive between two."""

    def __init__(self) -> None:
        self.refusal: Refused | None = None
        self.refused = threading.Event()
        self.interrupted = False
        self.folder = os.getcwd()

    def refuse(self, what: str) -> Refused:
        self.refusal = self.refusal or Refused(f"Hocket cannot control this program: {what}.")
        self.refused.set()
        return self.refusal

    def check(self) -> None:
        if self.interrupted:
            raise KeyboardInterrupt
        if self.refusal is not None:
            raise self.refusal

    def _interrupt(self, *_: object) -> None:
        # The program may catch the exception, so the run is ended as well.
        self.interrupted = True
        if active.run is not None:
            active.run.end(Ending("abandoned"))
        raise KeyboardInterrupt


@contextmanager
def take_control() -> Iterator[Control]:
    if trio.lowlevel.in_trio_run():
        raise Refused(
            "Hocket runs Trio itself, so call it from ordinary code, not inside trio.run."
        )
    control = Control()
    with _one_search_at_a_time, StatelessPatches() as patches:
        fix_wake_order(patches)
        fence_off(patches)
        take_shortcuts(patches)
        patches.callback(random.setstate, random.getstate())
        on_main_thread = threading.current_thread() is threading.main_thread()
        if on_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, control._interrupt)
            patches.callback(signal.signal, signal.SIGINT, signal.default_int_handler)
        yield control
