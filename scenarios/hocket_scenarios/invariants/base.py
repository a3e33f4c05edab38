"""How an invariant is written: a monitor over events, and a check at rest."""

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import hocket
from hocket_actors import Config
from hocket_actors.events import Event
from hocket_scenarios.snapshot import Snapshot

Method = TypeVar("Method", bound=Callable[[Any, Any], None])


def on(*kinds: type[Event]) -> Callable[[Method], Method]:
    """Call this method of an `Invariant` in each step that publishes such an event."""

    def mark(method: Method) -> Method:
        vars(method)["kinds"] = kinds
        return method

    return mark


class Invariant:
    """One instance watches one run, across its restarts.

    State that events from several tasks feed is shared state: declare it with `hocket.reads` and
    `hocket.writes`, or `prove` may skip the order that breaks the invariant. State needs no key
    if one actor's events feed it, or if only `at_rest` reads it and order does not matter.
    """

    name: ClassVar[str]
    watched: ClassVar[tuple[tuple[type[Event], str], ...]] = ()

    def __init_subclass__(cls) -> None:
        cls.watched = tuple(
            (kind, name) for name in dir(cls) for kind in getattr(getattr(cls, name), "kinds", ())
        )

    def __init__(self, config: Config) -> None:
        self.config = config

    def at_rest(self, snapshot: Snapshot) -> None:
        """Nothing is in flight. A turn may still be blocked in its behaviour."""

    def fail(self, detail: str) -> None:
        __tracebackhide__ = True
        hocket.always(self.name, False, detail)
