"""The one trace function that a thread can have, shared by all who follow a run's code."""

import ctypes
import sys
from functools import cache
from types import FrameType
from typing import Any


class Untraced:
    """Within this the thread's trace function is not called. Unlike `settrace`, it is cheap."""

    def __enter__(self) -> None:
        current, suspend, _ = _thread_state()
        suspend(current())

    def __exit__(self, *_: object) -> None:
        current, _suspend, resume = _thread_state()
        resume(current())


@cache
def _thread_state() -> tuple[Any, ...]:
    current, change = ctypes.PYFUNCTYPE(ctypes.c_void_p), ctypes.PYFUNCTYPE(None, ctypes.c_void_p)
    prototypes = {"Get": current, "EnterTracing": change, "LeaveTracing": change}
    return tuple(it((f"PyThreadState_{name}", ctypes.pythonapi)) for name, it in prototypes.items())


class Tracer:
    """A listener is a function such as `sys.settrace` takes."""

    is_shared = False  # Then a listener must not turn off events that it no longer wants.
    _on_call: Any = None

    def __init__(self) -> None:
        self._displaced = sys.gettrace()  # Such as coverage's.

    def add(self, listener: Any) -> None:
        # Python 3.12 must be asked in advance. It crashes if that frame runs on an untraced thread.
        unstarted: Any = (None for _ in ())
        unstarted.gi_frame.f_trace_opcodes = True
        self.is_shared = self._on_call is not None
        self._on_call = _both(listener, self._on_call)

    def follow(self, *running: FrameType) -> None:
        """Traces this thread from now on, and these frames, which have already begun."""
        if self._on_call is not None:
            sys.settrace(self._on_call)
            for frame in running:
                frame.f_trace = self._on_call(frame, "call", None)

    def pause(self) -> None:
        if not self.is_shared and sys.gettrace() == self._on_call:
            sys.settrace(None)

    def resume(self) -> None:
        """The tracer of a `breakpoint()` is let be."""
        if not self.is_shared and sys.gettrace() in (None, self._displaced):
            self.follow()

    def close(self) -> None:
        sys.settrace(self._displaced)


def _both(first: Any, second: Any) -> Any:
    def trace(frame: FrameType, event: str, argument: object) -> Any:
        frame.f_trace = _both(first(frame, event, argument), second(frame, event, argument))
        return frame.f_trace

    return trace if first and second else first or second
