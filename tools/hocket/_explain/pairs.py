"""The pairs of operations that a failing and a passing run do in opposite orders."""

from collections.abc import Iterator
from enum import IntEnum, auto
from itertools import takewhile
from math import inf

import attrs

from hocket._data.story import Access, Place, Story
from hocket._data.trace import Nearest
from hocket._explain.contenders import Contender, Identity, accesses_of, operations_of
from hocket._explain.telling import Teller
from hocket._explain.variables import checked_at_the_failure, overlap, uses_by_holder


class Rank(IntEnum):
    """How sure it is that the order of a pair matters, the surest first."""

    CHECKED = auto()  # A read finds another value, in what the failing line looks at.
    SEEN = auto()  # A read finds another value, or an actor does something else.
    IN_A_LIBRARY = auto()  # The same, within a library.
    LOCK = auto()
    FELT = auto()  # The one that comes late has another effect.
    MESSAGE = auto()
    TAKEN = auto()  # A task takes another message from a channel that several read.
    DECLARED = auto()
    UNSEEN = auto()


@attrs.frozen
class Race:
    """`early` overtook `late`. The failing run may end before `late` happens."""

    early: Contender
    late: Contender | None
    passing_first: Contender  # The passing run's `late`.
    passing_second: Contender | None
    lines: list[Place] = attrs.Factory(list)  # Of the two, as the user would point at them.

    @property
    def identity(self) -> tuple[Identity, Identity]:
        return self.early.identity, self.passing_first.identity

    @property
    def address(self) -> tuple[int, int]:
        """What a trace keeps of it: a step of the failing run, and one of the passing run."""
        return self.early.step.number, self.passing_first.step.number

    @property
    def steps(self) -> list[int]:
        return [self.early.step.number] + ([self.late.step.number] if self.late else [])

    @property
    def passing_steps(self) -> list[int]:
        second = self.passing_second
        return [self.passing_first.step.number] + ([second.step.number] if second else [])

    @property
    def accesses(self) -> list[Access]:
        return [it.access for it in (self.early, self.late) if it and it.access]

    @property
    def passing_accesses(self) -> list[Access]:
        return [it.access for it in (self.passing_first, self.passing_second) if it and it.access]


def swapped_pairs(story: Story, nearest: Nearest) -> list[Race]:
    """Those whose order is surest to matter come first, and of those the earliest."""
    failing = operations_of(story, nearest.parts_at)
    passing = operations_of(nearest.story, nearest.parts_at)
    ended = Teller(story).ended
    ranked = [
        (_rank(race), race)
        for thing, operations in failing.items()
        for race in _swapped(operations, passing.get(thing, {}), ended)
    ]
    ranked += _swapped_accesses(story, nearest, ended)
    ranked.sort(key=lambda pair: (pair[0], *_preference(pair[1])))
    races = [attrs.evolve(it, lines=_racing_lines(it, story, nearest.story)) for _, it in ranked]
    # A server's own locks and messages change order with any request's, whatever the race is.
    if own := [race for race in races if not any(line.of_library for line in race.lines)]:
        return own
    if _shares_its_own(story):
        return [race for race in races if not all(line.of_library for line in race.lines)]
    return races


def _shares_its_own(story: Story) -> bool:
    """Whether two tasks write one variable in the user's code."""
    writers = (
        {step.lane for step, it in uses if it.is_write and not it.of_library}
        for uses in uses_by_holder(story).values()
    )
    return any(len(lanes) > 1 for lanes in writers)


def _preference(race: Race) -> tuple[int, bool]:
    late = race.passing_first.access
    return race.early.step.number, late is not None and not late.is_write


def _swapped(
    failing: dict[Identity, Contender], passing: dict[Identity, Contender], ended: dict[str, int]
) -> Iterator[Race]:
    done: set[Identity] = set()
    for identity, early in failing.items():
        done.add(identity)
        if early.event.kind == "bounce":
            continue
        second = passing.get(identity)
        races = [
            Race(early, failing.get(other), passing[other], second)
            for other in takewhile(identity.__ne__, passing)
            if other not in done and passing[other].by != early.by
            # What the failing run lacks was overtaken only if its task could still have done it.
            if other in failing or (second and ended.get(other[0], inf) > early.begins_at)
            if {early.event.kind, passing[other].event.kind} != {"read"}
        ]
        # Of those overtaken, first the one whose effects show again in what was missed.
        missed = set(second.outcome if second else ())
        yield from sorted(races, key=lambda it: -len(missed.intersection(it.passing_first.outcome)))


def _rank(race: Race) -> Rank:
    if race.early.event.kind != "receive":
        return Rank.LOCK if race.early.event.kind == "acquire" else Rank.DECLARED
    if race.passing_second and race.passing_second.outcome != race.early.outcome:
        return Rank.SEEN
    late = race.late
    changed = late and (late.event.kind == "bounce" or late.outcome != race.passing_first.outcome)
    return Rank.FELT if changed else Rank.MESSAGE


def _swapped_accesses(
    story: Story, nearest: Nearest, ended: dict[str, int]
) -> Iterator[tuple[Rank, Race]]:
    failing, passing = (accesses_of(it, nearest.parts_at) for it in (story, nearest.story))
    checked = checked_at_the_failure(story)
    overtaken = dict(passing)
    for identity, early in failing.items():
        second = passing.get(identity)
        overtaken.pop(identity, None)
        for other, first in overtaken.items():
            if second and first.step.number >= second.step.number:
                break
            race = Race(early, failing.get(other), first, second)
            could_follow = race.late or ended.get(first.by, inf) > early.step.number
            conflicts = _conflict(race.accesses) or _conflict(race.passing_accesses)
            if first.by != early.by and could_follow and conflicts:
                if (rank := _rank_of_accesses(race, checked)) is None:
                    continue
                # A lock's order explains a deadlock better than what was read under it.
                yield max(rank, Rank.FELT) if story.cycle else rank, race


def _conflict(pair: list[Access]) -> bool:
    return len(pair) == 2 and overlap(*pair) and any(it.is_write or not it.name for it in pair)


def _rank_of_accesses(race: Race, checked: list[Access]) -> Rank | None:
    if race.early.event.channel is not None:
        return Rank.TAKEN if race.early.event.kind == "receive" and misled(race) else None
    if race.early.event.kind == "query" and race.passing_second is not None:
        return Rank.FELT if race.accesses[0].is_write else Rank.SEEN
    if race.passing_second is None:  # It comes of the race, since the passing run never does it.
        return Rank.UNSEEN
    is_checked = any(overlap(one, other) for one in race.accesses for other in checked)
    if not misled(race):
        return Rank.FELT if is_checked and race.late else Rank.UNSEEN
    if any(access.of_library for access in race.accesses):
        return Rank.IN_A_LIBRARY
    return Rank.CHECKED if is_checked else Rank.SEEN


def misled(race: Race) -> tuple[Contender, str, str] | None:
    """The read that finds another value in the failing run, that value, and the passing run's."""
    for here, there in ((race.early, race.passing_second), (race.late, race.passing_first)):
        if here and there and here.access and there.access:
            found, wanted = here.access.found, there.access.found
            # `items.pop()` is a read in a run in which it finds nothing to take.
            if found != wanted and not (here.access.is_write and there.access.is_write):
                return here, found, wanted
    return None


def _racing_lines(race: Race, story: Story, passing: Story) -> list[Place]:
    """For requests that one helper sends for everybody, the lines that call it."""
    places, callers = [], []
    for told, operation in ((story, race.early), (passing, race.passing_first)):
        sent = operation.request or operation.event
        places += [] if sent.place is None else [told.places[sent.place]]
        callers += [] if sent.caller is None else [told.places[sent.caller]]
    return callers if len(callers) == 2 and places[0] == places[1] else places
