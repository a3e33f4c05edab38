"""Which methods each event goes to. A check that could never run would pass, so it is refused."""

import functools
import inspect
from collections.abc import Sequence

from hocket import Refused
from hocket_actors.events import Event
from hocket_scenarios.invariants.base import Invariant


class Routes(dict[type[Event], list[tuple[int, str]]]):
    """For each class of event, the methods that watch it, each with its invariant's position."""

    def __init__(self, invariants: Sequence[type[Invariant]]) -> None:
        self._monitors = [
            (position, method, kinds)
            for position, invariant in enumerate(invariants)
            for method, kinds in _monitors(invariant).items()
        ]

    def __missing__(self, event: type[Event]) -> list[tuple[int, str]]:
        self[event] = [(at, name) for at, name, kinds in self._monitors if issubclass(event, kinds)]
        return self[event]


routes_for = functools.lru_cache(maxsize=16)(Routes)


def _monitors(invariant: type[Invariant]) -> dict[str, tuple[type[Event], ...]]:
    if not (isinstance(invariant, type) and issubclass(invariant, Invariant)):
        raise Refused(f"invariants= takes subclasses of Invariant, not {invariant!r}.")
    title = invariant.__name__
    if not hasattr(invariant, "name"):
        raise Refused(f'The invariant {title} needs a name, such as name = "lead-stays".')
    # An override with no mark of its own watches what the method that it replaces did.
    monitors = {
        name: kinds
        for ancestor in reversed(invariant.__mro__)
        for name, member in vars(ancestor).items()
        if inspect.isroutine(member) and (kinds := _kinds(member))
    }
    if not monitors and invariant.at_rest is Invariant.at_rest:
        raise Refused(f"The invariant {title} checks nothing: give it at_rest, or an @on method.")
    for name in (*monitors, "at_rest"):
        if _is_deferred(getattr(invariant, name)):
            raise Refused(f"{title}.{name} runs within one step, so it cannot be async or yield.")
    return dict(sorted(monitors.items()))


def _kinds(member: object) -> tuple[type[Event], ...]:
    return getattr(member, "kinds", ()) or getattr(getattr(member, "__func__", None), "kinds", ())


def _is_deferred(method: object) -> bool:
    tests = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction
    return any(test(method) for test in tests)
