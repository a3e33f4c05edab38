"""How an invariant is written: a monitor over events, and a check at rest."""

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import hocket
from hocket import Refused
from hocket_actors import Config, Mail, MemoryDisk
from hocket_actors.events import Event
from hocket_scenarios.snapshot import Snapshot

Method = TypeVar("Method", bound=Callable[[Any, Any], None])


def on(*kinds: type[Event]) -> Callable[[Method], Method]:
    """Call this method of an `Invariant` in each step that publishes such an event."""
    if not kinds or not all(isinstance(kind, type) and issubclass(kind, Event) for kind in kinds):
        given = ", ".join(getattr(kind, "__name__", repr(kind)) for kind in kinds) or "nothing"
        raise Refused(f"@on takes event classes, as in @on(events.TurnEnded), and got {given}.")

    def mark(method: Method) -> Method:
        vars(method)["kinds"] = kinds + getattr(method, "kinds", ())
        return method

    return mark


def timers_fire_early() -> bool:
    """With `--faults timers` time passes while tasks could run, so a timeout proves nothing."""
    return "timers" in hocket.enabled_faults()


def toggle(unread: dict[Mail, bool], mail: Mail) -> None:
    """It is no set, because iterating a set of objects would stop a proof from merging states."""
    if not unread.pop(mail, False):
        unread[mail] = True


class Invariant:
    """One instance watches one run, across its restarts.

    State that events from several tasks feed is shared state: declare it with `hocket.reads` and
    `hocket.writes`, or `prove` may skip the order that breaks the invariant. State needs no key
    if one actor's events feed it, or if only `at_rest` reads it and order does not matter.
    """

    name: ClassVar[str]
    binds_codex: ClassVar[bool] = True
    """False for a promise that Codex does not make, which its designs are then not held to."""
    disk: MemoryDisk
    """The World's, from its first boot on."""

    def __init__(self, config: Config) -> None:
        self.config = config

    def at_rest(self, snapshot: Snapshot) -> None:
        """Nothing is in flight. A turn may still be blocked in its behaviour."""

    def awaits_progress(self) -> bool:
        """Whether something must yet happen. A loop in which it never does names this rule."""
        return False

    def fail(self, detail: str) -> None:
        __tracebackhide__ = True
        hocket.always(self.name, False, detail)
