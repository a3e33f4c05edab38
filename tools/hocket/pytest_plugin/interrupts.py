"""Refuses a test that sends itself Ctrl-C, which would be taken for the user's and end pytest."""

import _signal  # type: ignore[import-not-found]
import os
import signal
from functools import partial
from typing import Any

from hocket._core import Function, Patches, active


def refuse_own_interrupts(patches: Patches) -> None:
    for function in (_signal.raise_signal, _signal.pthread_kill, os.kill):
        patches.redirect(function, _refusing)


def _refusing(original: Function) -> Function:
    def send(*args: Any) -> Any:
        *target, number = args
        to_itself = original.__name__ != "kill" or target == [os.getpid()]
        # Hocket's handler is a partial. One that the test has put in its place works as usual.
        is_caught = isinstance(signal.getsignal(signal.SIGINT), partial)
        if active.run is not None and number == signal.SIGINT and to_itself and is_caught:
            active.run.refuse("it sends itself Ctrl-C (SIGINT)")
        return original(*args)

    return send
