"""Finds the data races of one run, by vector clocks, as DJIT+ does (Pozniansky and Schuster, 2003).

Two accesses race if one writes what the other uses, and no lock, queue, start or join orders them.
Where there is none, it is enough to switch threads where they synchronise. Each race that is found
names two sites at which to switch as well, as in CHESS, and two instructions that do not commute.
"""

import sys
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from itertools import compress
from typing import Any
from weakref import ref

from hocket._data.model import Findings, Pair, Use
from hocket._engine.scheduling import Strands
from hocket._engine.strand import Strand

WHOLE, WORLD = object(), "the world"  # The second is all that Hocket and the event loop keep.
Access = tuple[Any, Hashable, bool]  # An object, a part of it, and whether it is written.
OF_THE_WORLD: Access = (WORLD, WHOLE, True)
# What may race with any step, such as a look at whether an object still lives.
OF_ANYTHING: Access = (WORLD, None, True)
Clock = dict["Actor", int]

_ANY_PART = object()
_UNORDERED: Use = "a lock of Python's own", True
_HELD_AT_NO_COST = 200
_UNSHARED = min(map(sys.getrefcount, {0: object()}.values()))


class Actor:
    """A thread, or the event loop with all its tasks."""

    __slots__ = ("clock", "label", "site", "step", "time")

    def __init__(self, clock: Clock) -> None:
        self.clock, self.time = clock, 1
        self.site, self.step = "", -1  # The latest at which Python could have switched, and when.
        self.label = ""  # Of its latest instruction.

    def release(self) -> Clock:
        self.time += 1
        return self.clock | {self: self.time - 1}

    def acquire(self, clock: Clock) -> None:
        own = self.clock
        for actor, time in clock.items():
            if time > own.get(actor, 0):
                own[actor] = time


class Primitive:
    """What is known of a lock or a queue."""

    name = "older than the run"  # The same in every run.
    is_unordered = False  # Whether it has been taken with no switch before that.

    def __init__(self) -> None:
        self.clocks: deque[Clock] = deque()  # Of the latest release, or of each item.


# By part, the latest time of each use: who made it, with which instruction, and after which site.
_History = dict[Hashable, dict[tuple[Actor, str, str], int]]


class Races:
    def __init__(
        self,
        strands: Strands,
        touched: Callable[..., Sequence[Access]],
        budget: int,
        known: Iterable[Pair],
    ) -> None:
        self.touched = touched  # By an instruction.
        self.left = budget  # Of lines and accesses.
        self.is_on = False  # From the start of the first thread to the end of the run.
        self.unjoined: set[Strand] = set()  # The threads that the loop has not seen end.
        # The footprint of this step, and the threads whose end it has waited for.
        self.reads: set[Hashable] = set()
        self.writes: set[Hashable] = set()
        self.touches_anything = False
        self.joined: list[Strand] = []
        self._strands = strands
        self._sites: set[str] = set()
        self._pairs: set[Pair] = set()
        self._keys: dict[Use, list[int]] = {}
        for key, pair in enumerate(sorted(known)):
            for use in pair:
                self._keys.setdefault(use, []).append(key)
        self._actors: dict[Strand | None, Actor] = {None: Actor({})}
        self._primitives: dict[int, tuple[Primitive, object]] = {}
        self._made: dict[str, int] = {}
        self._held: dict[int, object] = {}  # So that no other object gets its id.
        self._weak: dict[int, object] = {}
        self._latest: deque[int] = deque(maxlen=_HELD_AT_NO_COST // 4)
        self._histories: dict[int, tuple[_History, _History]] = {}
        self._lines, self._is_resting = 0, False

    @property
    def findings(self) -> Findings:
        return Findings(frozenset(self._sites - {""}), frozenset(self._pairs), self.left < 0)

    def actor(self, thread: Strand | None) -> Actor:
        return self._actors[thread]

    def started(self, thread: Strand, by: Strand | None) -> None:
        self.is_on = self.left >= 0 and not self._is_resting
        self.unjoined.add(thread)
        self._actors[thread] = Actor(self._actors[by].release())

    def join(self, thread: Strand, by: Strand | None) -> None:
        self._actors[by].acquire(self._actors[thread].release())
        self.joined.append(thread)
        if by is None:
            self.unjoined.discard(thread)

    def made(self, primitive: object, place: str) -> None:
        """Gives it a name that it has in every run."""
        place = f"{self._strands.current.path} {place}"
        self._made[place] = number = self._made.get(place, 0) + 1
        self.of(primitive).name = f"{place} {number}"

    def of(self, primitive: object) -> Primitive:
        if (key := id(primitive)) not in self._primitives:
            self._primitives[key] = Primitive(), ref(primitive, partial(self._primitives.pop, key))
        return self._primitives[key][0]

    def use_an_unordered_lock(self, had_to_wait: bool = False) -> None:
        """Such as a logger's. They commute, until one is found to be held over a switch."""
        self.writes.update(self._keys.get(_UNORDERED, ()))
        if had_to_wait:
            self._pairs.add((_UNORDERED, _UNORDERED))

    def record(self, actor: Actor, accesses: Sequence[Access]) -> None:
        label, clock, histories = actor.label, actor.clock, self._histories
        # A step that has begun since the site was passed is as good as a switch there.
        site = actor.site if actor.step == self._strands.steps else ""
        use, time = (actor, label, site), actor.time
        self.left -= len(accesses)
        for holder, part, writes in accesses:
            if holder is WORLD:
                self.writes.add(WORLD)
                if part is None:
                    self.touches_anything = True
                    self._sites.add(site)
                continue
            if keys := self._keys.get((label, writes)):
                (self.writes if writes else self.reads).update(keys)
            if (history := histories.get(id(holder))) is None:
                history = self._begin_history(holder)
            self._latest.append(id(holder))
            for wrote in (True, False) if writes else (True,):
                if uses := history[wrote]:
                    for overlapping in (WHOLE, _ANY_PART if part is WHOLE else part):
                        for (other, its, at), when in uses.get(overlapping, _NONE).items():
                            if other is not actor and when > clock.get(other, 0):
                                self._sites.update((site, at))
                                first, second = sorted([(label, writes), (its, wrote)])
                                self._pairs.add((first, second))
            uses = history[writes]
            uses.setdefault(part, {})[use] = time
            if part is not WHOLE:
                uses.setdefault(_ANY_PART, {})[use] = time

    def _begin_history(self, holder: object) -> tuple[_History, _History]:
        key = id(holder)
        if type(holder).__weakrefoffset__:
            self._weak[key] = ref(holder, partial(self._histories.pop, key))
        else:
            self._held[key] = holder
        history = self._histories[key] = {}, {}
        return history

    def let_go(self) -> None:
        """Of what the program has dropped, so that it is finalised before the next line."""
        held = self._held
        self._lines += 1
        is_thorough = not self._lines % (len(held) // _HELD_AT_NO_COST + 1)
        while True:
            keys: Iterable[int] = held if is_thorough else held.keys() & self._latest
            objects = held.values() if is_thorough else map(held.get, keys)
            if _UNSHARED not in map(sys.getrefcount, objects):
                return
            counts = [*map(sys.getrefcount, map(held.get, keys))]
            keys = [*compress(keys, map(_UNSHARED.__eq__, counts))]
            dropped = [*map(held.pop, keys)]
            for key in keys:
                del self._histories[key]
            sys.call_tracing(dropped.clear, ())

    def rest(self) -> None:
        """For the rest of the run, in which no two threads will be at work together."""
        self._is_resting = True
        self.stop()

    def stop(self) -> None:
        self.is_on = False
        self._weak.clear()
        self._histories.clear()
        self._held.clear()


_NONE: dict[Any, int] = {}
