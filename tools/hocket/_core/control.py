"""Takes over Trio, the world and Ctrl-C for as long as a search lasts."""

import os
import signal
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

import trio

from hocket._core.active import active
from hocket._core.interception import stand_in_for_trio
from hocket._core.outside import allow_event_loops
from hocket._core.part import Part
from hocket._core.patches import Patches
from hocket._data.errors import Refused

_one_search_at_a_time = threading.RLock()


class Control:
    """What outlives a single run: a refusal or Ctrl-C can arrive between two."""

    def __init__(self, world: Sequence[Part], faults: Collection[str]) -> None:
        self.world = world
        self.faults = faults
        self.faulty = [part for part in world if part.fault in faults]
        self.starts = [part.start for part in world if type(part).start is not Part.start]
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
            active.run.strands.abandon()
        raise KeyboardInterrupt


@contextmanager
def take_control(world: Sequence[Part], faults: Collection[str]) -> Iterator[Control]:
    if trio.lowlevel.in_trio_run():
        raise Refused(
            "Hocket runs Trio itself, so call it from ordinary code, not inside trio.run."
        )
    control = Control(world, faults)
    with _one_search_at_a_time, Patches() as patches:
        stand_in_for_trio(patches)
        for part in world:
            part.install(patches)
        allow_event_loops(patches)  # Last, so that it acts before any part refuses one.
        on_main_thread = threading.current_thread() is threading.main_thread()
        if on_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, control._interrupt)
            patches.callback(signal.signal, signal.SIGINT, signal.default_int_handler)
        yield control
