"""A walker that sees the program's own objects alone.

Two steps that commute may leave Trio's objects in two shapes that mean the same, as a send and a
receive do. And an object that cannot be seen into is here no reason to stop.
"""

import gc
from collections.abc import Sequence
from functools import _lru_cache_wrapper
from operator import itemgetter
from typing import Any

from trio.lowlevel import Task

from hocket._observe.state import facets, suspended
from hocket._observe.state.contents import Reader
from hocket._observe.state.fingerprint import Walker
from hocket._observe.state.naming import Names
from hocket._observe.state.owners import is_tool
from hocket._observe.state.shapes import is_plain, slots_of

_NOT_THE_PROGRAMS = ("trio", "hocket._core", "hocket._world", "hocket._observe")


class OwnData(Walker):
    def __init__(self, names: Names, details: set[str], any_order_of_keys: bool) -> None:
        super().__init__(names, set(details))
        self._any_order_of_keys = any_order_of_keys

    def _new_reader(self, kind: Any) -> Reader:
        if kind is Task:
            return lambda it: (it.coro, it.context)
        if _is_foreign(kind.__module__) or kind is _lru_cache_wrapper:
            return lambda _: (kind,)
        if issubclass(kind, dict) and self._any_order_of_keys:
            return lambda it: sorted(dict.items(it), key=lambda item: self._rank(item[0]))
        if is_plain(kind) and kind.__dictoffset__ and _is_the_programs(kind):
            in_slots = facets.fields(slots_of(kind)).read  # Its attributes count in any order.
            return lambda it: (kind, *in_slots(it), *sorted(vars(it).items(), key=itemgetter(0)))
        return super()._new_reader(kind)

    def _passing_over(self, refuse: Reader, it: object) -> Sequence[object]:
        return (type(it), *gc.get_referents(it))

    def _suspended(self, it: Any) -> Sequence[object]:
        frame = getattr(it, suspended.FRAME_OF[type(it)])
        if frame is None or not _is_foreign(frame.f_globals.get("__name__")):
            return super()._suspended(it)
        # Trio may be awaiting a function of the program's.
        while (it := getattr(it, "cr_await", None)) and getattr(it, "cr_frame", None):
            if not _is_foreign(it.cr_frame.f_globals.get("__name__")):
                return (it,)
        return ()


def _is_the_programs(kind: type) -> bool:
    module = str(kind.__module__)
    return not (is_tool(module) or module.startswith("hocket.") or module == "logging")


def _is_foreign(module: object) -> bool:
    return any(f"{module}.".startswith(f"{package}.") for package in _NOT_THE_PROGRAMS)
