"""Takes over the event loop, the world and signals for as long as a search lasts."""

import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from hocket._boundary.boundary import Boundary
from hocket._boundary.ctrl_c import hearing
from hocket._cpython.support import check_interpreter
from hocket._data.errors import Refused
from hocket._engine.control import Control
from hocket._engine.loop import Loop
from hocket._engine.part import Part
from hocket._engine.patches import Function, Patches
from hocket._engine.run import Run
from hocket._engine.watchdog import Interrupt

one_search_at_a_time = threading.RLock()
# Ctrl-C, and the signals by which pytest-timeout and its like end a test.
_STOPPING = [sent for sent in signal.Signals if sent.name in ("SIGINT", "SIGALRM", "SIGTERM")]


def check_that_a_search_can_begin(loop: type[Loop]) -> None:
    check_interpreter()
    if loop.is_running():
        raise Refused(
            f"Hocket runs {loop.name} itself, so call it from ordinary code, not inside "
            f"{loop.name.lower()}.run."
        )


@contextmanager
def take_control(control: Control, world: Sequence[Part], loop: type[Loop]) -> Iterator[None]:
    check_that_a_search_can_begin(loop)
    with one_search_at_a_time, Patches() as patches:
        control.watchdog.start(patches)
        for sent in _STOPPING if threading.current_thread() is threading.main_thread() else ():
            if callable(handler := signal.getsignal(sent)):
                handler = partial(_on_signal, control, handler)
                patches.handle(sent, hearing(handler) if sent is signal.SIGINT else handler)
        if not control.boundary.unconfined:
            patches.handle(Boundary.denial_signal, control.hear_of_a_denial)
        for part in world:
            part.install(patches)
        loop.install(patches)
        try:
            yield
        except Interrupt:
            control.check()
            raise


def _on_signal(control: Control, handler: Function, *arguments: object) -> None:
    """What a handler raises is not the program's failure, even if the program catches it."""
    try:
        handler(*arguments)
    except BaseException as cause:
        control.stop(cause)
        # A hand-over between threads must not be torn. If need be, the watchdog ends the step.
        if not isinstance(run := control.watchdog.run, Run) or run.threads is None:
            raise
