"""Steps as the reduction sees them, and the races between the steps of one run."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple


class Action(NamedTuple):
    path: str
    choices: tuple[int, ...] = ()
    reads: frozenset[Hashable] = frozenset()
    writes: frozenset[Hashable] = frozenset()
    everything: bool = False

    def conflicts(self, other: "Action") -> bool:
        return (
            self.everything
            or other.everything
            or not self.writes.isdisjoint(other.writes)
            or not self.writes.isdisjoint(other.reads)
            or not self.reads.isdisjoint(other.writes)
        )

    def union(self, other: "Action") -> "Action":
        reads, writes = self.reads | other.reads, self.writes | other.writes
        return Action(self.path, (), reads, writes, self.everything or other.everything)


Steps = tuple[Action, ...]


def position_led(event: Action, steps: Steps) -> int | None:
    """Whether a run that begins with `event` can go on to do what `steps` does.

    If so, returns the event's position in `steps`, or their length if it is not among them.
    """
    path = event.path
    for position, step in enumerate(steps):
        if step.path == path:
            return position
        if event.conflicts(step):
            return None
    return len(steps)


class HappensBefore:
    """The partial order of one run. A set of events is a bit mask of their positions."""

    def __init__(self) -> None:
        self.events: list[Action] = []
        self.races: list[tuple[int, int]] = []
        self._pasts: list[int] = []
        # Equal for two events that have the same past, in whatever order it ran.
        self.identities: list[int] = []
        self._floor = 0
        self._last_of: dict[str, int] = {}
        self._last_global = -1
        self._last_write: dict[Hashable, int] = {}
        self._reads_since: defaultdict[Hashable, list[int]] = defaultdict(list)

    def precedes(self, earlier: int, later: int) -> bool:
        return bool(self._pasts[later] >> earlier & 1)

    def concurrent(self, later: int) -> Iterator[int]:
        """The earlier events that it does not depend on."""
        others = ~self._pasts[later] & (1 << later) - 1
        while others:
            yield (position := others.bit_length() - 1)
            others ^= 1 << position

    def raise_floor(self) -> None:
        """No later event could have come before any so far."""
        self._floor = (1 << len(self.events)) - 1

    def add(self, event: Action, enablers: Iterable[int]) -> None:
        position, pasts = len(self.events), self._pasts
        needed = {*enablers, self._last_of.get(event.path, -1)} - {-1}
        conflicting = self._conflicting(event, position) - {-1}
        past, identity = self._floor, 0
        for earlier in needed:
            past |= 1 << earlier
        for earlier in needed | conflicting:
            past |= pasts[earlier]
            identity += self.identities[earlier]
        for earlier in sorted(conflicting):
            if not past >> earlier & 1:
                self.races.append((earlier, position))
                past |= 1 << earlier
        self.events.append(event)
        self._last_of[event.path] = position
        self.identities.append(hash((event.path, event.choices, identity)))
        pasts.append(past)

    def _conflicting(self, event: Action, position: int) -> set[int]:
        last_write, reads_since = self._last_write, self._reads_since
        found = {self._last_global}
        if event.everything:
            found.update(self._last_of.values())
            self._last_global = position
        for key in event.reads:
            found.add(last_write.get(key, -1))
            reads_since[key].append(position)
        for key in event.writes:
            found.add(last_write.get(key, -1))
            found.update(reads_since.pop(key, ()))
            last_write[key] = position
        found.discard(position)
        return found

    def without(self, skipped: int, last: Action) -> tuple[int, Steps]:
        """The later events that do not depend on `skipped`, then `last`; and a digest of them."""
        bit, pasts = 1 << skipped, self._pasts
        kept = [later for later in range(skipped + 1, len(pasts)) if not pasts[later] & bit]
        digest = hash((last, sum([self.identities[later] for later in kept])))
        return digest, (*[self.events[later] for later in kept], last)
