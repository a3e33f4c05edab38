"""How a failing run differs from its nearest passing run: one choice, and one swapped pair."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile
from math import inf

import attrs

from hocket._data.story import Event, Step, Story
from hocket._data.text import shorten
from hocket._data.trace import Nearest
from hocket._explain.telling import Teller, abridged

_MOST_OPERATIONS = 100  # On one thing, after the runs part.

# Who did it, what it was, and how often they had done the same before. Equal in both runs.
Identity = tuple[str, str, str, int]


@attrs.frozen
class Operation:
    """A request that reaches an actor, or a task's use of a lock, an event or a declared key."""

    by: str
    step: Step
    event: Event

    @cached_property
    def outcome(self) -> list[str]:
        after = self.step.events[self.step.events.index(self.event) + 1 :]
        return [abridged(event) for event in after if event.kind in ("send", "note")]


@attrs.frozen
class Race:
    """`early` overtook `late`. The failing run may end before `late` happens."""

    early: Operation
    late: Operation | None
    passing_first: Operation  # The passing run's `late`.
    passing_second: Operation | None

    @property
    def steps(self) -> list[int]:
        return [self.early.step.number] + ([self.late.step.number] if self.late else [])

    @property
    def passing_steps(self) -> list[int]:
        second = self.passing_second
        return [self.passing_first.step.number] + ([second.step.number] if second else [])


def find_race(story: Story, nearest: Nearest | None) -> Race | None:
    """Of the swapped pairs, the earliest whose order changes what the receiver does."""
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
    return min(pairs, key=lambda pair: (pair[0], pair[1].early.step.number), default=(0, None))[1]


def _swapped(
    failing: dict[Identity, Operation], passing: dict[Identity, Operation], ended: dict[str, int]
) -> Iterator[tuple[int, Race]]:
    """Each with its rank: the lower, the surer it is that the order matters."""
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


def _rank(race: Race) -> int:
    if race.early.event.kind != "receive":
        return 0 if race.early.event.kind == "acquire" else 3
    if race.passing_second and race.passing_second.outcome != race.early.outcome:
        return 0
    late = race.late
    changed = late and (late.event.kind == "bounce" or late.outcome != race.passing_first.outcome)
    return 1 if changed else 2


def _operations(story: Story, since: int) -> dict[str, dict[Identity, Operation]]:
    """By the thing that they act on, in order."""
    teller = Teller(story)
    found: defaultdict[str, dict[Identity, Operation]] = defaultdict(dict)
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
                found[thing][*what, repeats[thing, *what]] = Operation(by, step, event)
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


def _answer(story: Story, request: Operation | None) -> str | None:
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
