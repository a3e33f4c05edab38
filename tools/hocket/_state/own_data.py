"""A walker that sees the program's own objects alone.

Two steps that commute may leave the loop's objects in two shapes that mean the same, as a send
and a receive do. And an object that cannot be seen into is here no reason to stop.
"""

import gc
from collections.abc import Sequence
from functools import _lru_cache_wrapper
from operator import itemgetter
from typing import Any

from hocket._cpython.suspended import FRAME_OF
from hocket._engine import globals_of, whose
from hocket._state import facets
from hocket._state.classes import is_plain, slots_of
from hocket._state.contents import Notes, Reader, frame_of
from hocket._state.fingerprint import Walker
from hocket._state.naming import Names


class OwnData(Walker):
    def __init__(self, names: Names, details: set[str], any_order_of_keys: bool) -> None:
        super().__init__(names, set(details))
        self._any_order_of_keys = any_order_of_keys

    def _new_reader(self, kind: Any) -> Reader:
        origin = whose(globals_of(kind.__module__))
        if origin.runs_tasks or kind is _lru_cache_wrapper:
            return lambda *_: (kind,)
        if kind in FRAME_OF:
            return _own_frame_of
        if issubclass(kind, dict) and self._any_order_of_keys:
            return lambda it, _: sorted(dict.items(it), key=lambda item: self._rank(item[0]))
        is_own = not origin.hidden and kind.__module__ != "logging"
        if is_own and is_plain(kind) and kind.__dictoffset__:  # Its attributes count in any order.
            slots = facets.fields(slots_of(kind)).read
            return lambda it, _: (kind, *slots(it), *sorted(vars(it).items(), key=itemgetter(0)))
        return super()._new_reader(kind)

    def _passing_over(self, it: object, notes: Notes) -> Sequence[object]:
        return (type(it), *gc.get_referents(it))


def _own_frame_of(it: Any, notes: Notes) -> Sequence[object]:
    frame = getattr(it, FRAME_OF[type(it)])
    if frame is None or not whose(frame.f_globals).runs_tasks:
        return frame_of(it, notes)
    # The loop may be awaiting a function of the program's.
    while (it := getattr(it, "cr_await", None)) and getattr(it, "cr_frame", None):
        if not whose(it.cr_frame.f_globals).runs_tasks:
            return (it,)
    return ()
