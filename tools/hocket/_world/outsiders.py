"""Finds the locks, queues and data that a thread from before the search is working with."""

import _thread
import gc
import logging
import threading
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from queue import SimpleQueue
from types import FunctionType, ModuleType
from typing import Any, ClassVar, NamedTuple

from hocket._cpython.frames import innermost_frames
from hocket._data.clock import real_time
from hocket._engine import Frames, frames_of_thread, is_users

_PRIMITIVES = (_thread.LockType, _thread.RLock, SimpleQueue, threading.Condition)
_DEPTH_OF_DATA = 2
_HARMLESS = (*_PRIMITIVES, tuple, frozenset, threading.Event, threading.Thread)
_SECONDS_TO_SETTLE = 0.05
_MOST_DEPTH, _MOST_OBJECTS = 6, 5_000


class _Outsider(NamedTuple):
    thread: threading.Thread
    held: list[object]  # By its frames.
    held_by_users: list[object]  # By those of them that run the user's code.

    @classmethod
    def of(cls, thread: threading.Thread) -> "_Outsider":
        frames = frames_of_thread(thread.ident)
        return cls(thread, _held(frames), _held([it for it in frames if is_users(it[0])]))


class Outsiders:
    current: "Outsiders"
    left_behind: ClassVar[list[_Outsider]] = []  # Those of the caller, which no fork has.

    def __init__(self) -> None:
        self._outsiders = [*self.left_behind, *self.now()]

    @staticmethod
    def now() -> list[_Outsider]:
        own = (threading.current_thread(), threading.main_thread())
        return [_Outsider.of(thread) for thread in threading.enumerate() if thread not in own]

    def add(self, thread: threading.Thread) -> None:
        real_time.sleep(_SECONDS_TO_SETTLE)  # Only where it waits shows what it works with.
        self._outsiders.append(_Outsider.of(thread))
        vars(self).pop("_reached", None)

    def was_left_behind(self, thread: threading.Thread) -> bool:
        return any(thread is it.thread for it in self.left_behind)

    def using(self, primitive: object) -> threading.Thread | None:
        _, thread = self._reached.get(id(primitive), (None, None))
        if thread is None or self.was_left_behind(thread):
            return thread
        return thread if thread.ident in innermost_frames() else None

    def sharing(self, state: Iterable[object]) -> threading.Thread | None:
        """A thread whose own code could change some of `state` at any moment."""
        reached = {
            id(found): it.thread
            for it in self._outsiders
            for found in islice(_reachable(it.held_by_users, _DEPTH_OF_DATA), _MOST_OBJECTS)
            if not (callable(found) or issubclass(type(found), _HARMLESS))
        }
        found = (reached[id(it)] for it in state if id(it) in reached)
        return next(found, None) if reached else None

    @cached_property
    def _reached(self) -> dict[int, tuple[object, threading.Thread]]:
        return {
            id(found): (found, it.thread)
            for it in self._outsiders
            for found in islice(_reachable(it.held), _MOST_OBJECTS)
            if issubclass(type(found), _PRIMITIVES)
        }


def _held(frames: Frames) -> list[object]:
    held: list[object] = []
    for frame, _ in frames:
        held += frame.f_locals.values()
        if is_users(frame):
            held += [frame.f_globals.get(name) for name in frame.f_code.co_names]
    return held


def _reachable(level: list[Any], depth: int = _MOST_DEPTH) -> Iterator[object]:
    seen = set()
    for _ in range(depth):
        below: list[Any] = []
        for value in level:
            kind = type(value)
            if id(value) not in seen and not issubclass(kind, (type, ModuleType, logging.Logger)):
                seen.add(id(value))
                yield value
                below += gc.get_referents(value.__closure__ if kind is FunctionType else value)
        level = below
