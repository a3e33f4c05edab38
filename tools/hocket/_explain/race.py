"""How a failing run differs from its nearest passing run: one choice, and one swapped pair."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from enum import IntEnum, auto
from functools import cached_property
from itertools import takewhile
from math import inf

import attrs

from hocket._data.story import Access, Event, Place, Step, Story
from hocket._data.text import shorten
from hocket._data.trace import Nearest
from hocket._explain.telling import Teller, abridged
from hocket._explain.variables import (
    checked_at_the_failure,
    overlap,
    uses_by_holder,
    with_variables,
    without_updates_reads,
)

_SQL = re.compile(r"`(?:(?P<reads>select)|insert|update|delete|replace|with)\b", re.IGNORECASE)
_MOST_OPERATIONS = 100  # On one thing, after the runs part.
_MOST_ACCESSES = 400  # To all variables, after the runs part.

# Who did it, what it was, and how often they had done the same before. Equal in both runs.
Identity = tuple[str, str, str, int]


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
class Contender:
    """A request that reaches an actor, or a task's use of a variable, a lock or a declared key."""

    by: str
    step: Step
    event: Event
    access: Access | None = None

    @cached_property
    def outcome(self) -> list[str]:
        after = self.step.events[self.step.events.index(self.event) + 1 :]
        return [abridged(event) for event in after if event.kind in ("send", "note")]


@attrs.frozen
class Race:
    """`early` overtook `late`. The failing run may end before `late` happens."""

    early: Contender
    late: Contender | None
    passing_first: Contender  # The passing run's `late`.
    passing_second: Contender | None
    lines: list[Place] = attrs.Factory(list)  # Of the two, as the user would point at them.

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


def find_race(story: Story, nearest: Nearest | None) -> Race | None:
    """Of the swapped pairs, the earliest whose order changes what a task sees or does."""
    if nearest is None or _spared(story, nearest):
        return None
    failing = _operations(story, nearest.parts_at)
    passing = _operations(nearest.story, nearest.parts_at)
    ended = Teller(story).ended
    pairs = [
        pair
        for thing, operations in failing.items()
        for pair in _swapped(operations, passing.get(thing, {}), ended)
    ]
    pairs += _swapped_accesses(story, nearest, ended)
    # A server's own locks and messages change order with any request's, whatever the race is.
    owning = [(pair, _own_lines(pair[1], story, nearest.story)) for pair in pairs]
    if own := [pair for pair, lines in owning if all(lines)]:
        pairs = own
    elif _shares_its_own(story):
        pairs = [pair for pair, lines in owning if any(lines)]
    if not pairs:
        return None
    _, race = min(pairs, key=lambda pair: (pair[0], *_preference(pair[1])))
    return attrs.evolve(race, lines=_racing_lines(race, story, nearest.story))


def _own_lines(race: Race, story: Story, passing: Story) -> list[bool]:
    return [not place.of_library for place in _racing_lines(race, story, passing)]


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


def told_around(race: Race | None, story: Story, is_passing: bool = False) -> Story:
    """The story with its variables, and with what bears on the race marked as key."""
    if race is None:
        return with_variables(story)
    accesses = race.passing_accesses if is_passing else race.accesses
    return with_variables(story, [it for it in accesses if it.name], race.lines)


def _swapped(
    failing: dict[Identity, Contender], passing: dict[Identity, Contender], ended: dict[str, int]
) -> Iterator[tuple[Rank, Race]]:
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
            if other in failing or (second and ended.get(other[0], inf) > early.step.number)
            if {early.event.kind, passing[other].event.kind} != {"read"}
        ]
        if races:
            # Of those overtaken, the one whose effects show again in what was missed.
            missed = set(second.outcome if second else ())
            race = max(races, key=lambda race: len(missed.intersection(race.passing_first.outcome)))
            yield _rank(race), race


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
    failing, passing = (_accesses(it, nearest.parts_at) for it in (story, nearest.story))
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
        return Rank.TAKEN if race.early.event.kind == "receive" and _misled(race) else None
    if race.early.event.kind == "query" and race.passing_second is not None:
        return Rank.FELT if race.accesses[0].is_write else Rank.SEEN
    if race.passing_second is None:  # It comes of the race, since the passing run never does it.
        return Rank.UNSEEN
    is_checked = any(overlap(one, other) for one in race.accesses for other in checked)
    if not _misled(race):
        return Rank.FELT if is_checked and race.late else Rank.UNSEEN
    if any(access.of_library for access in race.accesses):
        return Rank.IN_A_LIBRARY
    return Rank.CHECKED if is_checked else Rank.SEEN


def _misled(race: Race) -> tuple[Contender, str, str] | None:
    """The read that finds another value in the failing run, that value, and the passing run's."""
    for here, there in ((race.early, race.passing_second), (race.late, race.passing_first)):
        if here and there and here.access and there.access:
            found, wanted = here.access.found, there.access.found
            # `items.pop()` is a read in a run in which it finds nothing to take.
            if found != wanted and not (here.access.is_write and there.access.is_write):
                return here, found, wanted
    return None


def _accesses(story: Story, since: int) -> dict[Identity, Contender]:
    found: dict[Identity, Contender] = {}
    repeats: Counter[tuple[str, ...]] = Counter()
    first_met: dict[int | None, Step] = {}
    kept: Counter[bool] = Counter()  # The libraries' must leave room for the user's.
    for step in story.steps:
        for event, it in _touched(step):
            is_new = first_met.setdefault(it.holder, step) is step
            builds = is_new and it.before == "" and it.part.startswith(".")  # As `__init__` does.
            if it.place is not None and not builds:
                what = step.lane, story.places[it.place].short, it.name.partition("[")[0]
                repeats[what] += 1
                if (
                    step.number >= since
                    and step.explored
                    and kept[is_own := not story.places[it.place].of_library] < _MOST_ACCESSES
                ):
                    kept[is_own] += 1
                    found[*what, repeats[what]] = Contender(step.lane, step, event, it)
    return found


def _touched(step: Step) -> Iterator[tuple[Event, Access]]:
    for it in without_updates_reads(step):
        if it.holder:
            yield Event("write" if it.is_write else "read", it.name, it.place), it
    for event in step.events:  # A channel is like a variable that has no name.
        if event.channel and not event.reply:
            before = "" if event.kind == "send" else None
            yield event, Access("", abridged(event), before, event.place, -event.channel)
        elif event.kind == "query" and (verb := _SQL.match(event.text)):
            yield event, Access(event.text, "", None if verb["reads"] else "", event.place, 0)


def _operations(story: Story, since: int) -> dict[str, dict[Identity, Contender]]:
    """By the thing that they act on, in order."""
    teller = Teller(story)
    found: defaultdict[str, dict[Identity, Contender]] = defaultdict(dict)
    repeats: Counter[tuple[str, ...]] = Counter()
    keys = () if story.keys_are_bookkeeping else ("read", "write")
    for step in story.steps:
        for event in step.events:
            kind = event.kind
            if kind == "receive" and not teller.message(event).reply:
                thing, by = step.lane, teller.other_end(event)
            elif kind == "bounce" and event.to is not None:
                thing, by, kind = event.to, step.lane, "receive"
            elif kind in keys or (kind == "acquire" and "`" in event.text):
                thing, by = event.text, step.lane
            else:
                continue
            if by is None:
                continue
            what = by, kind, event.text
            repeats[thing, *what] += 1
            if step.number >= since and step.explored and len(found[thing]) < _MOST_OPERATIONS:
                found[thing][*what, repeats[thing, *what]] = Contender(by, step, event)
    return found


def deciding_choice(story: Story, nearest: Nearest) -> str:
    start, other = (
        f"The nearest passing run parts at step {nearest.parts_at}",
        instead(story, nearest),
    )
    return f"{start}: there {other}." if other else f"{start}."


def instead(story: Story, nearest: Nearest) -> str:
    """What the passing run does in the step in which the two part."""
    here, there = _step(story, nearest.parts_at), _step(nearest.story, nearest.parts_at)
    if here is None or there is None:
        return ""
    if spared := _spared(story, nearest):
        healthy = {"split": "TCP does not split it", "latency": "it arrives at once"}
        return healthy.get(spared.kind, "that fault does not strike")
    if here.lane == there.lane:
        choices = [e for e in there.events if e.kind == "choose" and e not in here.events]
        return f"{story.name(here.lane)} chooses {choices[0].text if choices else 'otherwise'}"
    return f"{_name(nearest.story, there.lane)} goes next, not {_name(story, here.lane)}"


def _step(story: Story, number: int) -> Step | None:
    return next((step for step in story.steps if step.number == number), None)


def _spared(story: Story, nearest: Nearest) -> Event | None:
    """The fault or split whose absence makes the passing run."""
    here, there = _step(story, nearest.parts_at), _step(nearest.story, nearest.parts_at)
    if here is None or there is None or here.lane != there.lane:
        return None
    return next((event for event in here.mishaps if event not in there.events), None)


def explain(race: Race, story: Story, passing: Story) -> str:
    early, late = race.early, race.passing_first
    first, second = _name(story, early.by), _name(passing, late.by)
    if early.access and late.access:
        one, other = _doing(early, race.passing_second), _doing(late, race.late)
        other = other.replace(f"`{early.event.text}`", "it")
        text = f"{first} {one}{_at(story, early)} before {second} {other}{_at(passing, late)}"
        if (misled := _misled(race)) is None:
            return f"{text}."
        reader, found, wanted = misled
        seen = (shorten(value, 40) or "nothing" for value in (found, wanted))
        return f"{text}, so {_name(story, reader.by)} sees {' instead of '.join(seen)}."
    if early.event.kind != "receive":
        one, other = Teller(story).event(early.event, 60), Teller(passing).event(late.event, 60)
        return f"{first} {one} before {second} {'does' if one == other else other}."
    text = (
        f"{_name(story, early.step.lane)} gets {_brief(early.event)} from {first} "
        f"before {_brief(late.event)} from {second}"
    )
    here, there = _answer(story, early), _answer(passing, race.passing_second)
    if here and there and here != there:
        return f"{text}, so it answers {here} instead of {there.removeprefix('with ')}."
    return f"{text}."


def _doing(operation: Contender, in_the_other_run: Contender | None) -> str:
    event = operation.event
    if event.channel is not None:
        return f"{event.kind}s {_brief(event)}"
    if event.kind == "query":
        return f"runs {event.text}"
    writes = "write" in (event.kind, in_the_other_run and in_the_other_run.event.kind)
    return f"{'writes' if writes else 'reads'} `{event.text}`"


def _at(story: Story, operation: Contender) -> str:
    place = operation.event.place
    return "" if place is None else f" at {story.places[place].short}"


def _racing_lines(race: Race, story: Story, passing: Story) -> list[Place]:
    """For requests that one helper sends for everybody, the lines that call it."""
    places, callers = [], []
    for told, operation in ((story, race.early), (passing, race.passing_first)):
        event = operation.event
        is_request = event.kind == "receive" and operation.access is None
        sent = Teller(told).message(event) if is_request else event
        places += [] if sent.place is None else [told.places[sent.place]]
        callers += [] if sent.caller is None else [told.places[sent.caller]]
    return callers if len(callers) == 2 and places[0] == places[1] else places


def _answer(story: Story, request: Contender | None) -> str | None:
    """The receiver's next message to the task that asked, if that is a reply."""
    if request is None:
        return None
    teller, asked = Teller(story), request.step
    later = (s for s in story.steps if s.number >= asked.number and s.lane == asked.lane)
    sends = (event for step in later for event in step.events if event.kind == "send")
    answer = next((event for event in sends if teller.other_end(event) == request.by), None)
    if answer is None or not teller.message(answer).reply:
        return None
    text = _brief(answer)
    if text.startswith("(") and text.endswith(",)"):  # In a sentence, a tuple of one is its item.
        return text[1:-2]
    return "with nothing" if text in ("()", "[]") else text


def _name(story: Story, lane: str) -> str:
    """Quoted where it would otherwise run into the sentence around it."""
    name = story.name(lane)
    return f'"{name}"' if " " in name else name


def _brief(event: Event) -> str:
    return shorten(abridged(event), 44)
