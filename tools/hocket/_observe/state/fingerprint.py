"""Tells whether two states are equal, by a digest of all that can be reached from them.

Objects are numbered in the order in which they are met, so addresses do not count, and aliasing
does. Numbers, strings and tuples count by value. What outlives the run counts by its name, and by
its contents only once it has changed.
"""

import contextlib
import ctypes
import gc
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from inspect import CO_ITERABLE_COROUTINE
from itertools import compress
from operator import attrgetter
from types import CoroutineType, FrameType, TracebackType
from typing import Any

import trio
from trio.lowlevel import Task

from hocket._core import NAMED_ON_CREATION, RESUME, Handed, MemoryChannelState
from hocket._core.frames import READABLE
from hocket._observe.state import suspended
from hocket._observe.state.contents import Opaque, Reader, Refusal, reader_for
from hocket._observe.state.naming import Names, code_name
from hocket._observe.state.shapes import SCALARS, slots_of
from hocket._world.sets import SET_LAYOUTS

# Details that keep equal states apart, and so are left out unless the program looks at them.
DEAD_LOCALS = "dead locals"
CHECKPOINT_COUNTS = "counts of checkpoints"
PEAK_BUFFERS = "peaks of buffers"

_READ_APART = (
    "_abort_func _next_send_fn _next_send _cancel_points _schedule_points _runner _counter"
)
_TASK_FIELDS = attrgetter(
    *[it.__name__ for it in slots_of(Task) if it.__name__ not in _READ_APART.split()]
)
_LARGEST_STATE = 2_000_000  # In references.
_MOST_TYPES = 5_000
_RECEIVE = "MemoryReceiveChannel.receive"
_MANAGERS = (contextlib._GeneratorContextManager, contextlib._AsyncGeneratorContextManager)


class Walker:
    """`details` names those that count. It gains `DEAD_LOCALS` on meeting a finalizer."""

    def __init__(self, names: Names, details: set[str]) -> None:
        self._names = names
        self.details = details
        self._readers: dict[type, Reader] = {}
        self._queue: list[Any] = []
        self._seen: dict[int, object] = {}
        self._sets: list[Collection[object]] = []
        self._dead: list[object] = []
        self._generators: set[int] = set()
        self._managed: set[int] = set()  # Those that a `with` block will finish.
        self._received: dict[int, object] = {}
        self._labels: Mapping[int, str] = {}
        self._among_the_dead = False

    def tokens(self, roots: Iterable[object], labels: Mapping[int, str]) -> list[object]:
        """Raises `Opaque`. Two states are equal if these lists are.

        `labels` names some of Trio's primitives, by id. Those names then count too.
        """
        self._labels = labels
        tokens: list[object] = []
        try:
            self._walk(list(roots), tokens)
            if self._dead:  # Only to look for finalizers.
                self._among_the_dead = True
                while dead := self._dead:
                    self._dead = []
                    self._walk(dead, [])
            if not self._generators <= self._managed:
                self.details.add(DEAD_LOCALS)  # A `finally` runs when the last reference goes.
            return tokens
        except Opaque as reason:
            reason.size = len(tokens)
            raise
        finally:  # Or else this would keep the program's objects alive.
            self._queue, self._sets, self._dead, self._among_the_dead = [], [], [], False
            self._seen, self._received, self._managed, self._generators = {}, {}, set(), set()

    def read(self, it: object) -> Sequence[object]:
        return (self._readers.get(type(it)) or self._reader(type(it)))(it)

    def _walk(self, queue: list[Any], tokens: list[object]) -> None:
        self._queue.append(queue)  # Readers make objects, whose ids must stay valid.
        seen, limit, emit = self._seen, _LARGEST_STATE, tokens.append
        known, named, reader = seen.get, self._names.by_id.get, self._readers.get
        for it in queue:
            kind = type(it)
            if kind in SCALARS:
                emit(it)
                continue
            token = known(key := id(it)) or named(key)
            if type(token) is not tuple:
                if kind is not tuple:
                    seen[key] = (len(seen),)
                held = (reader(kind) or self._reader(kind))(it)
                token = [len(held), token]
                queue += held
                if len(queue) > limit:
                    raise Opaque("the state is too large to compare")
            emit(token)
        if sets := self._sets:  # By now most of their members have numbers to be sorted by.
            self._sets = []
            self._walk([(*sorted(members, key=self._rank),) for members in sets], tokens)

    def _rank(self, it: Any, depth: int = 2) -> str:
        """Any order would be sound. One that follows only the state lets equal states meet."""
        if type(it) in SCALARS:
            return hex(it) if type(it) is int else repr(it)
        if token := self._seen.get(id(it)) or self._names.by_id.get(id(it)):
            return repr(token)
        if not depth or type(it) in (set, frozenset, *suspended.FRAME_OF):
            return ""
        return " ".join([self._rank(part, depth - 1) for part in self.read(it)])

    def _reader(self, kind: type) -> Reader:
        if len(self._readers) > _MOST_TYPES:  # Each run may make classes of its own.
            self._readers.clear()
        reader = self._readers[kind] = self._new_reader(kind)
        return reader

    def _new_reader(self, kind: Any) -> Reader:
        if kind in suspended.FRAME_OF:
            return self._suspended
        if kind in (set, frozenset):
            return self._set
        if kind is Task:
            return self._task
        read = reader_for(kind)
        if kind is TracebackType:
            return lambda it: (*read(it), *self._kept_alive_by(it.tb_frame))
        if kind is MemoryChannelState:  # The oldest Trio that is supported keeps no peak.
            return lambda it: (
                *read(it),
                PEAK_BUFFERS in self.details and getattr(it, "peak_buffer_used", 0),
                self._labels.get(id(it)),
            )
        if issubclass(kind, NAMED_ON_CREATION):
            return lambda it: (*read(it), self._labels.get(id(it)))
        if kind in _MANAGERS:
            return lambda it: self._managed.add(id(it.gen)) or read(it)  # type: ignore[func-returns-value]
        if hasattr(kind, "_compared") and kind.__module__.startswith("hocket."):
            return lambda it: (kind, *it._compared(self.details))
        if issubclass(kind, set | frozenset):
            return lambda it: (*read(it), SET_LAYOUTS in self.details and _layout(it))
        if kind is not trio.Nursery and (hasattr(kind, "__del__") or "weakref" in kind.__module__):
            self.details.add(DEAD_LOCALS)
        return partial(self._passing_over, read) if isinstance(read, Refusal) else read

    def _passing_over(self, refuse: Reader, it: object) -> Sequence[object]:
        return gc.get_referents(it) if self._among_the_dead else refuse(it)

    def _kept_alive_by(self, frame: FrameType) -> list[object]:
        held = gc.get_referents(frame) if DEAD_LOCALS in self.details else ()
        return [it for it in held if type(it) is not FrameType]

    def _set(self, it: Collection[object]) -> Sequence[object]:
        if SET_LAYOUTS in self.details and (layout := _layout(it)):
            return (type(it), layout, *it)
        if len(it) < 2:
            return (type(it), *it)
        self._sets.append(it)
        return (type(it), None, None)

    def _task(self, task: Any) -> Sequence[object]:
        held = _TASK_FIELDS(task)
        if CHECKPOINT_COUNTS in self.details:
            held += (task._cancel_points, task._schedule_points)
        if task._next_send_fn is None:
            if type(task.custom_sleep_data) is trio.MemoryReceiveChannel and (
                call := _receive(task)
            ):
                self._received[id(call)] = None  # The channel is all that its frames hold.
                return held
            return (*held, task._abort_func)
        if (received := message_for(task)) is None:
            return (*held, task._next_send_fn.__name__, task._next_send)
        self._received[id(received[0])] = received[1]
        return (*held, _RECEIVE)

    def _suspended(self, it: Any) -> Sequence[object]:
        kind = type(it)
        frame = getattr(it, suspended.FRAME_OF[kind])
        if frame is None:
            return (kind,)
        if not READABLE:
            raise Opaque("Hocket cannot read the frames of this version of Python")
        if id(it) in self._received:
            return (_RECEIVE, self._received[id(it)])
        code, offset = frame.f_code, frame.f_lasti
        function, held = suspended.held_by(it, code)
        layout = suspended.layout_of(frame)
        start = (code_name(code), offset, function.__globals__)
        if kind is not CoroutineType and not code.co_flags & CO_ITERABLE_COROUTINE:
            self._generators.add(id(it))
        elif kind is CoroutineType and it.cr_await is not None and held[-1] is None:
            held.pop()  # It has handled an exception, and handles none now.
        if DEAD_LOCALS in self.details:
            return (*start, " ".join(layout.names), *held)
        self._dead += compress(held, layout.dead)
        return (*start, layout.live_names, *compress(held, layout.live), *held[len(layout.live) :])


def _receive(task: Any) -> Any:
    """The coroutine of the channel's `receive` that this task is in, if any."""
    inner = task.coro
    while type(inner) is CoroutineType and inner.cr_code.co_qualname != _RECEIVE:
        inner = inner.cr_await
    if type(inner) is not CoroutineType or inner.cr_await is None:
        return None
    while type(inner.cr_await) is CoroutineType and inner.cr_await.__qualname__ == _RECEIVE:
        inner = inner.cr_await  # It has been wrapped.
    return inner


def message_for(task: Any) -> tuple[object, object] | None:
    """The `receive` that a ready task is about to return from, and what it will return.

    A task that was woken with a message goes on just as one that found it waiting.
    """
    if (inner := _receive(task)) is None:
        return None
    if type(task._next_send) is Handed:
        return inner, task._next_send.value
    if task._next_send is RESUME and READABLE and "value" in (names := suspended.locals_of(inner)):
        return inner, names["value"]
    return None


class _SetObject(ctypes.Structure):
    _fields_ = (
        *[(name, ctypes.c_ssize_t) for name in ("fill", "used", "mask")],
        ("table", ctypes.POINTER(ctypes.c_ssize_t)),
        *[(name, ctypes.c_ssize_t) for name in ("hash", "finger")],
    )


def _layout(it: Collection[object]) -> tuple[object, ...] | None:
    """A set of numbers is iterated by its table, which shows what it has held before."""
    if not all(hash(type(member).__hash__) in _BY_VALUE for member in it):
        return None
    inside = _SetObject.from_address(id(it) + object.__basicsize__)
    entries = inside.table[: 2 * (inside.mask + 1)]
    return (inside.finger, *map(bool, entries[::2]), *entries[1::2])


_BY_VALUE = {hash(kind.__hash__) for kind in (int, float, complex, range, tuple, frozenset)}
