"""The order of a set, which in Python follows memory addresses and the process's hash seed.

Neither can be chosen from inside a process, so the iteration itself is taken over. Values are put
in order by their text, and objects by their age, which the collector's list of young objects gives.
The run's seed then shuffles that order, unless it is zero. In half of such runs, two sets that
differ in size have orders of their own. No look shows whether two equal sets were filled alike.
"""

import builtins
import gc
import sys
import weakref
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Enum
from functools import partial
from hashlib import blake2b
from itertools import repeat
from operator import attrgetter, itemgetter
from types import FrameType
from typing import Any, ClassVar

from hocket._cpython.bytecode import is_adding_in_place
from hocket._cpython.frames import getframe
from hocket._cpython.natives import construct_through_init
from hocket._cpython.unpacking import unpack_sets_through
from hocket._data.errors import Refused
from hocket._data.text import render
from hocket._engine import Function, Part, Patches, Run, active, is_importing, whose

# What the order of a set shows of the past, which two states that look equal may not share.
SET_LAYOUTS, AGES = "the layouts of sets", "the ages of objects"

_SAME_HASH_EVERYWHERE = frozenset({int, bool, float, complex, range})
_INTS_HASH: object = int.__hash__
_SETS = (set, frozenset)
FROZEN_DICTS = [vars(builtins)["frozendict"]] if sys.version_info >= (3, 15) else []
_LONG_DRAIN = 64  # A larger set is not sorted again for each `pop`.
_ITERATORS: dict[type, Function] = {set: set.__iter__, frozenset: frozenset.__iter__}


class UnorderedSet(set[Any]):
    """It keeps Python's order, for a user to whom the order cannot matter."""

    __iter__ = set.__iter__


class _Order:
    """One run's order of everything that it has found in a set."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._salt = run.random_seed.to_bytes(16, "big", signed=True)
        self._names: dict[int, tuple[str, object]] = {}  # By id, with what keeps that id valid.
        self._own_salts: dict[int, tuple[str, object]] = {}  # Likewise, for each set.
        self._counts: Counter[type] = Counter()
        self._draining: tuple[int, list[Any]] = (0, [])
        run.defer(partial(setattr, PART, "order", None))

    def sorted(self, source: Any) -> list[Any]:
        elements = list(_elements(source))
        unnamed: dict[int, object] = {}
        names = [self._name(element, unnamed) for element in elements]
        if unnamed:
            self._name_by_age(unnamed)
            names = [self._name(element, unnamed) for element in elements]
        keys = self._shuffled(names, source) if self._run.random_seed else names
        return [elements[index] for index in sorted(range(len(keys)), key=keys.__getitem__)]

    def pop(self, source: set[Any]) -> Any:
        identity, left = self._draining
        while left and identity == id(source) and left[-1] not in source:
            left.pop()
        if not left or identity != id(source):
            left = self.sorted(source)[::-1]
        element = left.pop()
        self._draining = (id(source), left) if len(left) > _LONG_DRAIN else (0, [])
        set.remove(source, element)
        return element

    def _shuffled(self, names: list[str], source: Any) -> list[str]:
        run, own = self._run, ""
        if run.random_seed >> 8 & 1 and run.control.model.version > 2:
            if (key := id(source)) not in self._own_salts:
                gone = weakref.ref(source, partial(self._own_salts.pop, key))
                self._own_salts[key] = str(len(names)), gone
            own = self._own_salts[key][0]
        texts = ((own + ascii(name)).encode() for name in names)
        return [blake2b(text, digest_size=8, salt=self._salt).hexdigest() for text in texts]

    def _name(self, element: Any, unnamed: dict[int, object]) -> str:
        kind = type(element)
        if kind is str or kind is bytes or element is None or kind in _SAME_HASH_EVERYWHERE:
            return repr(element)
        if isinstance(element, Enum):
            return f"{kind.__qualname__}.{element.name}"
        if isinstance(element, tuple):
            return str([self._name(part, unnamed) for part in element])
        if kind is frozenset:
            return str(sorted(self._name(part, unnamed) for part in element))
        if path := self._run.loop.path_of(element):
            return path
        if id(element) not in self._names:
            unnamed[id(element)] = element
            return ""
        return self._names[id(element)][0]

    def _name_by_age(self, unnamed: dict[int, object]) -> None:
        self._run.control.looked_at.add(AGES)
        young = [*PART.survivors, *map(id, gc.get_objects(0))]
        young = list(reversed(dict.fromkeys(reversed(young)))) if PART.survivors else young
        with suppress(ValueError):  # The program may have collected, and made the task old.
            del young[: young.index(id(self._run.loop.main_task))]
        made_in_the_run = [unnamed.pop(key) for key in filter(unnamed.__contains__, young)]
        for element in (*sorted(unnamed.values(), key=_looks), *made_in_the_run):
            kind, key = type(element), id(element)
            self._counts[kind] += 1
            keeper = element
            with suppress(TypeError):
                keeper = weakref.ref(element, partial(self._names.pop, key))
            self._names[key] = f"{kind.__qualname__} {self._counts[kind]:09}", keeper


def _looks(element: object) -> tuple[str, ...]:
    """All that tells apart the objects that are older than the run, in any process."""
    if isinstance(element, weakref.ref):
        element = element()
    owner = getattr(element, "__self__", element)
    return render(element), render(getattr(owner, "__dict__", None) or gc.get_referents(owner))


class Sets(Part):
    order: _Order | None = None
    # The ids of the run's objects that a collection has taken off the young list, oldest first.
    survivors: ClassVar[dict[int, None]] = {}

    def _keep_ages(self, phase: str, _: object) -> None:
        if (run := active.run) is not None and phase == "start":
            if not self.survivors:
                run.defer(self.survivors.clear)
            young = list(map(id, gc.get_objects(0)))
            deque(map(self.survivors.pop, young, repeat(None)), 0)  # An id may be used again.
            self.survivors.update(zip(young, repeat(None), strict=False))

    def install(self, patches: Patches) -> None:
        gc.callbacks.append(self._keep_ages)
        patches.callback(gc.callbacks.remove, self._keep_ages)
        for kind in _SETS:
            patches.wrap(kind, "__iter__", _iterating)
        patches.wrap(set, "pop", _popping)
        patches.redirect(sorted, _sorting)
        patches.redirect(hash, _hashing)
        # These read a set's table directly.
        for mapping in (dict, *FROZEN_DICTS):
            from_keys = partial(_from_keys, vars(mapping)["fromkeys"])
            patches.replace(mapping, "fromkeys", classmethod(from_keys))
        if sys.version_info >= (3, 13):
            for method in ("__init__", "extend"):
                patches.wrap(list, method, _extending)
            for kind in _SETS:
                patches.wrap(kind, "__repr__", _showing)
                patches.replace(kind, "__radd__", _added_to_a_list)
            if not unpack_sets_through(_in_order, _is_in_a_run, _may_be_the_programs):
                raise Refused("Hocket needs two free tool ids of sys.monitoring, to order sets.")
            patches.callback(construct_through_init(list))


def _is_in_a_run() -> bool:
    return active.run is not None


def _may_be_the_programs(frame: FrameType) -> bool:
    return not whose(frame.f_globals).runs_tasks


def _order_for(source: Any, depth: int) -> _Order | None:
    """None if Python's own order will do, for the code that is `depth` frames up."""
    if (run := active.run) is None:
        return None
    names = getframe(depth + 1).f_globals
    owner, caller = whose(names).owner, names.get("__name__")
    telling = caller == "hocket._data.text"
    # Another thread may run a loop of its own, whose order nothing else fixes.
    if owner == "loop" and active.thread is None:
        return None
    if owner in ("hocket", "plugin") and not telling and caller != "hocket._world.threads":
        return None
    if run.control.model.original or is_importing():
        return None
    if _has_one_order(_elements(source)):
        run.control.looked_at.add(SET_LAYOUTS)
        return None
    if telling:  # Only some runs are told, so that must leave no mark on this one's order.
        return _Telling(run)
    return _order_of(run)


def in_any_order(source: set[Any]) -> list[Any]:
    """For a loop that does what the real one does to each member of a set."""
    assert active.run is not None
    return _order_of(active.run).sorted(source) if len(source) > 1 else list(source)


def _order_of(run: Run) -> _Order:
    run.assume("sets", "each run iterates them in one order, and others are sampled", "sampled")
    PART.order = PART.order or _Order(run)
    return PART.order


class _Telling(_Order):
    def __init__(self, run: Run) -> None:
        pass

    def sorted(self, source: Any) -> list[Any]:
        return sorted(_elements(source), key=render)


def _elements(source: Any) -> Iterator[Any]:
    iterator: Iterator[Any] = _ITERATORS[set if isinstance(source, set) else frozenset](source)
    return iterator


def _has_one_order(elements: Iterable[Any]) -> bool:
    return all(
        type(element) in _SAME_HASH_EVERYWHERE
        or (type(element) in (tuple, frozenset) and _has_one_order(element))
        or type(element).__hash__ is _INTS_HASH
        for element in elements
    )


def _iterating(original: Function) -> Function:
    def iterate(source: Any) -> Any:
        if len(source) < 2 or (order := _order_for(source, 1)) is None:
            return original(source)
        # Python's own iterator goes along, to raise if the set changes size.
        ordered = order.sorted(source)
        return map(itemgetter(1), zip(original(source), ordered, strict=False))

    return iterate


def _popping(original: Function) -> Function:
    def pop(source: set[Any]) -> Any:
        order = len(source) > 1 and _order_for({next(_elements(source))}, 1)
        if not order:
            return original(source)
        return order.pop(source)

    return pop


def _is_plain_set(source: object) -> bool:
    kind: Any = type(source)
    return issubclass(kind, _SETS) and kind.__iter__ in (set.__iter__, frozenset.__iter__)


def _in_order(source: Any) -> Any:
    if _is_plain_set(source) and len(source) > 1 and (order := _order_for(source, 2)):
        return order.sorted(source)
    return source


def _sorting(original: Function) -> Function:
    def sort(source: Any, /, **options: Any) -> Any:
        __calls_back__ = True  # noqa: F841
        if _is_plain_set(source):  # Only ties under a key can show the order.
            source = (
                _in_order(source) if _may_tie(source, options.get("key")) else _elements(source)
            )
        return original(source, **options)

    return sort


def _may_tie(source: Any, key: Any) -> bool:
    """A key that only reads a field can be tried first. Any other might notice."""
    if type(key) is not attrgetter:
        return key is not None
    keys = {value for value in map(key, _elements(source)) if type(value) in (str, int)}
    return len(keys) < len(source)


def _from_keys(original: Function, kind: type, source: Any, value: object = None, /) -> Any:
    __calls_back__ = True  # noqa: F841
    return original(kind, _in_order(source), value)


def _extending(original: Function) -> Function:
    def extend(target: Any, source: Any = (), /) -> Any:
        __calls_back__ = True  # noqa: F841
        return original(target, _in_order(source) if issubclass(type(source), _SETS) else source)

    return extend


def _added_to_a_list(source: Any, target: Any) -> Any:
    """For `+=`, Python asks the set before it extends the list. A plain `+` must still fail."""
    if type(target) is not list or not is_adding_in_place(getframe(1)):
        return NotImplemented
    target.extend(_in_order(source) if type(source) in _SETS else iter(source))
    return target


def _showing(original: Function) -> Function:
    def show(source: Any) -> Any:
        if (ordered := _in_order(source)) is source:
            return original(source)
        elements = f"{{{repr(ordered)[1:-1]}}}"
        return elements if type(source) is set else f"{type(source).__name__}({elements})"

    return show


def _hashing(original: Function) -> Function:
    def hash(value: object, /) -> Any:
        if type(value) in (str, bytes) and (run := active.run) is not None:
            caller = getframe(1)
            if caller.f_code.co_name != "__hash__" and not is_importing():
                run.assume("hashes", "those of strings follow this process's PYTHONHASHSEED")
        return original(value)

    return hash


PART = Sets()
