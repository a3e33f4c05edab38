"""Watches what a Hypothesis state machine does with the objects that it holds."""

import copy
import pickle
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from contextlib import suppress
from enum import Enum
from functools import partial, wraps
from inspect import (
    currentframe,
    getattr_static,
    getmembers,
    isawaitable,
    isdatadescriptor,
    isroutine,
)
from types import MemberDescriptorType
from typing import Any, Literal

import attrs
from hypothesis import stateful, strategies

from hocket._cpython.private import GENERATOR_MANAGERS
from hocket._data.text import describe
from hocket._engine import globals_of, whose
from hocket._program.objects.results import equals_only_itself
from hocket._program.objects.session import Call, Keywords

Phase = Literal["set-up", "rule", "invariant", "teardown"]


def _special(names: str) -> frozenset[str]:
    return frozenset(f"__{it}__" for it in names.split())


_MODELS = ("builtins", "collections")  # The modules of types that only stand for the object.
_STRUCTURE = _special(
    "class class_getitem del delattr get getattr getattribute init init_subclass new set "
    "set_name setattr subclasshook"
)
_BLOCKS = _special("enter exit aenter aexit")
_COMPARISONS = _special("eq ne lt le gt ge")
_UNSEEN = _special("hash dir sizeof reduce reduce_ex getstate copy deepcopy")
_GLANCES = _special("bool format repr str")


@attrs.define(eq=False)
class Handle:
    """A result that the machine passed back to the object, such as a connection."""

    operation: str
    number: int  # Among that operation's results in its example.
    value: object
    last_taker: str | None = None


@attrs.define
class Seen:
    operation: str
    args: list[object]
    kwargs: dict[str, object]
    phase: Phase
    races: bool
    example: int
    has_returned: bool = False
    is_a_query: bool = False


@attrs.define
class Held:
    """What became of one attribute of the machine."""

    seen: list[Seen] = attrs.Factory(list)
    obstacles: list[str] = attrs.Factory(list)  # What rules did to it that cannot be raced.
    omissions: list[str] = attrs.Factory(list)  # What a pass must own up to.
    sharers: set[str] = attrs.Factory(set)  # Operations after which a handle was used again.
    # The examples in which each text was a result.
    texts: dict[object, set[int]] = attrs.Factory(lambda: defaultdict(set))
    owner: str = ""
    is_set_up: bool = False


class Spy:
    def __init__(self, subject: str | None) -> None:
        self.held: dict[str, Held] = defaultdict(Held)
        self.set_ups: list[list[Call]] = []  # One for each example.
        self.obstacles: list[str] = []
        self._subject = subject
        self._phase: Phase = "rule"

    def on(self, machine: Any) -> Any:
        """In the search's child, so what this changes of the machine does not last."""
        spy = self
        for name, member in getmembers(machine, isroutine):
            if rule := getattr(member, stateful.INITIALIZE_RULE_MARKER, None):
                object.__setattr__(rule, "function", self._initializing(name, rule.function))

        class Spied(machine):  # type: ignore[misc]
            def __init__(self) -> None:
                spy._begin()
                spy._during("set-up", super().__init__)

            def check_invariants(self, *args: object) -> None:
                spy._during("invariant", partial(super().check_invariants, *args))

            def teardown(self) -> None:
                spy._during("teardown", super().teardown)

            def __setattr__(self, name: str, value: object) -> None:
                spy._assigned(name, vars(self).get(name), value := _real(value))
                super().__setattr__(name, value)

            def __getattribute__(self, name: str) -> object:
                value = super().__getattribute__(name)
                is_own = name in super().__getattribute__("__dict__")
                here: Any = currentframe()
                if not is_own or whose(here.f_back.f_globals).is_tool:
                    return value
                return _stand_in(spy, name, value) if spy._cares_for(name, value) else value

        return Spied

    def _begin(self) -> None:
        self.set_ups.append([])
        self._origins: dict[tuple[str, int], tuple[Handle | None, object]] = {}  # With the value.
        self._results: Counter[tuple[str, str]] = Counter()

    def _during(self, phase: Phase, work: Callable[[], object]) -> object:
        self._phase = phase
        try:
            return work()
        finally:
            self._phase = "rule"

    def _initializing(self, name: str, function: Callable[..., object]) -> Callable[..., object]:
        @wraps(function)
        def initialize(machine: object, /, **kwargs: object) -> object:
            if any(isinstance(it, strategies.DataObject) for it in kwargs.values()):
                self.obstacles.append(f"The rule {name} draws from st.data()")
            elif not _can_be_sent(kwargs):
                self.obstacles.append(f"The rule {name} has an argument that cannot be pickled")
            else:
                self.set_ups[-1].append((name, Keywords(_copy(kwargs))) if kwargs else (name,))
            return self._during("set-up", partial(function, machine, **kwargs))

        return initialize

    def _assigned(self, name: str, old: object, new: object) -> None:
        if self._phase == "set-up":
            self.held[name].is_set_up |= new is not None
        elif self._phase == "rule" and old is not new and name in self.held:
            self.held[name].omissions.append(f"a rule's replacing self.{name}")

    def _cares_for(self, name: str, value: object) -> bool:
        if self._phase == "set-up" or value is None or self._subject not in (None, name):
            return False
        module = type(value).__module__
        owner = whose(globals_of(module)).owner
        is_hashed = isinstance(value, Hashable) and not equals_only_itself(value)
        if self._subject is None and (
            module in _MODELS
            or isinstance(value, Enum | int | float | str | bytes | tuple | frozenset)
            or (is_hashed and owner == "python")  # A value, as a path or a date is.
            or isinstance(value, strategies.DataObject | strategies.SearchStrategy)
            or any(hasattr(type(value), it) for it in ("run_until_complete", "get_loop"))
        ):
            return False
        self.held[name].owner = owner
        return True

    def read(self, holder: str, subject: object, name: str) -> object:
        if name.startswith("__") and name.endswith("__"):
            value = getattr(subject, name)
            is_a_method = isroutine(value) and name not in _STRUCTURE
            return partial(self.call, holder, subject, name) if is_a_method else value
        found = getattr_static(type(subject), name, None)
        is_computed = isdatadescriptor(found) and not isinstance(found, MemberDescriptorType)
        if is_computed:
            return self.call(holder, subject, f".{name}")
        value = getattr(subject, name)
        is_stored = name in getattr(subject, "__dict__", ()) or isinstance(value, type)
        if isroutine(value) or (callable(value) and not is_stored):
            return partial(self.call, holder, subject, name)
        example = len(self.set_ups) - 1
        self.held[holder].seen.append(
            Seen(f".{name}", [], {}, self._phase, False, example, True, True)
        )
        return value

    def change(self, holder: str, subject: object, name: str, *value: object) -> None:
        if self._phase == "rule":
            self.held[holder].obstacles.append(f"sets self.{holder}.{name}")
        if value:
            setattr(subject, name, _real(*value))
        else:
            delattr(subject, name)

    def call(self, holder: str, subject: object, name: str, /, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = tuple(map(_real, args)), {key: _real(it) for key, it in kwargs.items()}
        seen = self._see(holder, name, args, kwargs)
        if name.startswith("."):
            result = getattr(subject, name[1:])
        else:
            result = getattr(subject, name)(*args, **kwargs)
        keep = partial(self._keep, holder, subject, seen)
        if result is subject or not isawaitable(result):
            return keep(result)
        if hasattr(result, "add_done_callback") or hasattr(result, "__aenter__"):
            return keep(result)  # The rule may do more than await it.

        async def later() -> object:
            return keep(await result)

        return later()

    def _see(self, holder: str, name: str, args: Any, kwargs: Any) -> Seen | None:
        held, is_a_rule = self.held[holder], self._phase == "rule"
        if name in _UNSEEN or self._phase == "set-up":
            return None
        if name in _COMPARISONS:
            held.omissions.append(f"comparisons with self.{holder}")
            return None
        if name in _BLOCKS:
            self._cannot(held, f"uses `with self.{holder}`")
            return None
        is_private = name.lstrip(".").startswith("_") and not name.endswith("__")
        races = is_a_rule and not is_private and name not in _GLANCES
        as_argument = partial(self._as_argument, holder, name if races else None)
        named = {key: as_argument(it) for key, it in kwargs.items()}
        seen = Seen(
            name, [*map(as_argument, args)], named, self._phase, races, len(self.set_ups) - 1
        )
        for it in (*seen.args, *named.values()):
            if not (isinstance(it, Handle) or _can_be_sent(it)):
                what = "a local function" if isroutine(it) else describe(it, 40)
                self._cannot(held, f"gives {name} {what}, which cannot be pickled")
                return None
        held.seen.append(seen)
        return seen

    def _cannot(self, held: Held, act: str) -> None:
        if self._phase == "rule":
            held.obstacles.append(act)
        else:
            held.omissions.append(f"where the machine's {self._phase} {act}")

    def _keep(self, holder: str, subject: object, seen: Seen | None, result: object) -> object:
        held = self.held[holder]
        if seen is not None:
            name = seen.operation
            seen.has_returned, seen.is_a_query = True, result is not None
            if isinstance(result, GENERATOR_MANAGERS):
                held.seen = [it for it in held.seen if it is not seen]
                self._cannot(held, f"uses `with self.{holder}.{name}(...)`")
            elif hasattr(result, "__enter__") or hasattr(result, "__aenter__"):
                held.omissions.append(f"`with` on what {name} returns")
            if seen.races and not isinstance(result, int | float | None):
                self._given_out(holder, seen, result)
        return _stand_in(self, holder, subject) if result is subject else result

    def _given_out(self, holder: str, seen: Seen, result: object) -> None:
        handle = Handle(seen.operation, self._results[holder, seen.operation], result)
        self._results[holder, seen.operation] += 1
        first, _ = self._origins.setdefault((holder, id(result)), (handle, result))
        if first is not None and first.operation == seen.operation:
            first.last_taker = None  # As a pool gives out a connection that was handed back.
        if isinstance(result, str | bytes):
            self.held[holder].texts[result].add(seen.example)

    def _as_argument(self, holder: str, taker: str | None, value: object) -> object:
        handle, _ = self._origins.setdefault((holder, id(value)), (None, value))
        if handle is None:
            return _copy(value)
        if taker is not None:
            if handle.last_taker is not None:
                self.held[holder].sharers.add(handle.last_taker)
            handle.last_taker = taker
        return handle


def _copy(value: Any) -> Any:
    """The rule or the object may go on to change it."""
    with suppress(Exception):
        return value if equals_only_itself(value) else copy.deepcopy(value)
    return value


def _can_be_sent(value: object) -> bool:
    try:
        pickle.dumps(value)
    except Exception:
        return False
    return True


def _real(value: object) -> object:
    return type(value).__dict__.get("_hocket_subject", [value])[0]


def _stand_in(spy: Spy, holder: str, subject: Any) -> object:
    kind = type(subject)
    members: dict[str, object] = {
        name: staticmethod(partial(spy.call, holder, subject, name))
        for name in dir(kind)
        if name.startswith("__") and name not in _STRUCTURE and isroutine(getattr(kind, name, None))
    }
    members |= {
        "_hocket_subject": [subject],
        "__getattribute__": staticmethod(partial(spy.read, holder, subject)),
        "__setattr__": staticmethod(partial(spy.change, holder, subject)),
        "__delattr__": staticmethod(partial(spy.change, holder, subject)),
    }
    # C code, as in `json`, reads a container's items without asking it.
    containers: dict[type, Any] = {dict: dict.items, list: list.copy, set: set.__iter__}
    for base, items in containers.items():
        if issubclass(kind, base):
            return type(kind.__name__, (base,), members)(items(subject))
    return type(kind.__name__, (), members)()
