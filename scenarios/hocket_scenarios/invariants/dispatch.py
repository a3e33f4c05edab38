"""Which methods each event goes to. A check that could never run would pass, so it is refused."""

import inspect

from hocket import Refused
from hocket_actors import events
from hocket_actors.events import Event
from hocket_scenarios.invariants import INVARIANTS, Invariant

Monitor = tuple[int, str, tuple[type[Event], ...]]  # Its invariant's position, and what it watches.


class Routes:
    """The usual invariants' are worked out on import, so that no run spends time on them."""

    def __init__(self, invariants: tuple[type[Invariant], ...]) -> None:
        self._has_the_usual = invariants[: len(INVARIANTS)] == INVARIANTS
        self._others = _all_monitors(invariants, len(INVARIANTS) * self._has_the_usual)

    def of(self, event: type[Event]) -> list[Monitor]:
        others = _watching(event, self._others)
        if not self._has_the_usual:
            return others
        return (_ROUTES[event] if event in _ROUTES else _watching(event, _USUAL)) + others


def _watching(event: type[Event], monitors: list[Monitor]) -> list[Monitor]:
    return [it for it in monitors if issubclass(event, it[2])]


def _all_monitors(invariants: tuple[type[Invariant], ...], start: int = 0) -> list[Monitor]:
    return [
        (position, method, kinds)
        for position, invariant in enumerate(invariants[start:], start)
        for method, kinds in _monitors(invariant).items()
    ]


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


_USUAL = _all_monitors(INVARIANTS)
_KNOWN = [*vars(events).values(), *(kind for *_, kinds in _USUAL for kind in kinds)]
_ROUTES = {it: _watching(it, _USUAL) for it in _KNOWN if isinstance(it, type)}
