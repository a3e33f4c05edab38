"""Refuses a test that sends itself Ctrl-C, which would be taken for the user's and end pytest."""

import _signal  # type: ignore[import-not-found]
import signal
from functools import partial
from typing import Any

from hocket._engine import Function, Patches, active


def refuse_own_interrupts(patches: Patches) -> None:
    """In a run, `os.kill` of its own process is `pthread_kill`."""
    for function in (_signal.raise_signal, _signal.pthread_kill):
        patches.redirect(function, _refusing)


def _refusing(original: Function) -> Function:
    def send(*args: Any) -> Any:
        # Hocket's handler is a partial. One that the test has put in its place works as usual.
        is_caught = isinstance(signal.getsignal(signal.SIGINT), partial)
        if active.run is not None and args[-1] == signal.SIGINT and is_caught:
            active.run.refuse("it sends itself Ctrl-C (SIGINT)")
        return original(*args)

    return send
