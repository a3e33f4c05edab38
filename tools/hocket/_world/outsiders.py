"""Finds the locks and queues that a thread from before the search is working with."""

import _thread
import gc
import sys
import threading
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from queue import SimpleQueue
from types import FunctionType, ModuleType

from hocket._core import Frames, frames_of_thread, is_users

_PRIMITIVES = (_thread.LockType, _thread.RLock, SimpleQueue, threading.Condition)
_MOST_DEPTH, _MOST_OBJECTS = 6, 5_000


class Outsiders:
    def __init__(self) -> None:
        own = (threading.current_thread(), threading.main_thread())
        self._threads = [thread for thread in threading.enumerate() if thread not in own]

    def using(self, primitive: object) -> threading.Thread | None:
        _, thread = self._reached.get(id(primitive), (None, None))
        return thread if thread is not None and thread.ident in sys._current_frames() else None

    @cached_property
    def _reached(self) -> dict[int, tuple[object, threading.Thread]]:
        return {
            id(found): (found, thread)
            for thread in self._threads
            for found in islice(_reachable(frames_of_thread(thread.ident)), _MOST_OBJECTS)
            if issubclass(type(found), _PRIMITIVES)
        }


def _reachable(frames: Frames) -> Iterator[object]:
    level: list[object] = []
    for frame, _ in frames:
        level += frame.f_locals.values()
        if is_users(frame):
            level += [frame.f_globals.get(name) for name in frame.f_code.co_names]
    seen = set()
    for _ in range(_MOST_DEPTH):
        below = []
        for value in level:
            if id(value) not in seen and not issubclass(type(value), (type, ModuleType)):
                seen.add(id(value))
                yield value
                below += gc.get_referents(
                    value.__closure__ if type(value) is FunctionType else value
                )
        level = below
