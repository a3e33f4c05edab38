"""Names a lock or the like as the user's code does, and says what threads do with theirs."""

import inspect
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import tee
from types import FrameType, MemberDescriptorType

from hocket._cpython.frames import variables_in
from hocket._data.story import Event, EventKind, Line
from hocket._engine import Frames, Parked, Strand, current_frames, user_frame, user_line, whose
from hocket._world.locks import BUILT_ON_LOCKS, is_within_a_pool

_HELD = ("lock `", "semaphore `", "limiter `", "condition `")
_RESULTS = ("set_result", "set_exception")
_SETTING = {("acquire", method) for method in ("set", *_RESULTS)}
_MOST_SCANNED = 200


class Primitives:
    def __init__(self) -> None:
        self._taken_at: dict[int, Line | None] = {}
        self._locks: dict[int, tuple[object, str]] = {}  # Each is kept, so its id stays its own.
        self._namesakes: Counter[str] = Counter()

    def name(
        self,
        frames: Iterable[tuple[FrameType, int]],
        primitive: object,
        noun: str,
        in_libraries: bool = True,
    ) -> str:
        """A lock keeps its first name, since one task's `source` may be another's `target`."""
        if known := self._locks.get(id(primitive)):
            return known[1]
        name = _name_in(frames, primitive, noun, in_libraries)
        if name.startswith(_HELD):
            self._namesakes[name] += 1
            name += f" #{self._namesakes[name]}" * (self._namesakes[name] > 1)
            self._locks[id(primitive)] = primitive, name
        return name

    def describe_parked(self, parked: Parked) -> tuple[str, Strand | None]:
        if isinstance(parked.what, str):
            return parked.what, parked.holder()
        frames = parked.frames()
        taken = self._taken_at.get(id(parked.what))
        what = self._named(frames, _as_used(frames, parked.what)[0])
        return what + (f" (taken at {taken.short})" if taken else ""), parked.holder()

    def use_of(self, kind: EventKind, lock: object) -> Event | None:
        """What the program did, given that a thread's lock was taken or released for it."""
        frames = list(current_frames())
        primitive, method = _as_used(frames, lock)
        if frames and is_within_a_pool(frames[0][0]) and method not in _RESULTS:
            return None
        if primitive is lock:
            self._taken_at[id(lock)] = user_line(frames)
            return Event(kind, self._named(frames, lock))
        return Event("set", self._named(frames, primitive)) if (kind, method) in _SETTING else None

    def _named(self, frames: Frames, primitive: object) -> str:
        noun = type(primitive).__name__.lower().replace("simple", "").replace("rlock", "lock")
        return self.name(frames, primitive, noun, in_libraries=False)


def _as_used(frames: Frames, primitive: object) -> tuple[object, str]:
    """The event, queue or the like that is built on `primitive`, and the method that was called."""
    method = ""
    for frame, _ in frames:
        module, code = frame.f_globals.get("__name__", ""), frame.f_code
        if whose(frame.f_globals).owner == "hocket":
            continue
        if module not in BUILT_ON_LOCKS or code.co_name in ("run", "_worker"):
            break
        if code.co_varnames[:1] == ("self",):
            primitive, method = frame.f_locals["self"], code.co_name
    return primitive, method


def _name_in(
    frames: Iterable[tuple[FrameType, int]], primitive: object, noun: str, in_libraries: bool
) -> str:
    """Such as "lock `self.lock`": the primitive's kind, and its name in the user's code."""
    frames, again = tee(frames)
    found = user_frame(frames)
    name = found and _variable_holding(found[0], primitive)
    if in_libraries and not name:
        innermost = next((entry for entry in again if user_frame([entry])), None)
        name = innermost and _variable_holding(innermost[0], primitive)
    return f"{noun} `{name}`" if name else f"{'an' if noun[0] == 'e' else 'a'} {noun}"


def _variable_holding(frame: FrameType, wanted: object) -> str | None:
    code, known = frame.f_code, frame.f_globals
    variables = {name: known[name] for name in code.co_names if name in known} | variables_in(frame)
    used = (*code.co_varnames, *code.co_freevars, *code.co_cellvars)
    names = [name for name in (*used, *frame.f_code.co_names) if name in variables]
    for name in names:
        if variables[name] is wanted:
            return name
    for name in names:
        for suffix, part in _parts(variables[name], frame.f_code.co_names):
            if part is wanted:
                return name + suffix
    return None


def _parts(value: object, attributes: tuple[str, ...]) -> Iterator[tuple[str, object]]:
    if type(value) in (list, tuple, dict):
        assert isinstance(value, list | tuple | dict)
        items = value.items() if isinstance(value, dict) else enumerate(value)
        for _, (key, item) in zip(range(_MOST_SCANNED), items, strict=False):
            if type(key) in (int, str):
                yield f"[{key!r}]", item
        return
    for attribute in attributes:
        part = inspect.getattr_static(value, attribute, None)  # Runs none of the user's code.
        if isinstance(part, MemberDescriptorType) and not isinstance(value, type):
            part = getattr(value, attribute, None)
        yield f".{attribute}", part
