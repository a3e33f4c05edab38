"""Picks the reads and writes that are worth telling, and puts them among a story's events."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter

import attrs

from hocket._data.story import Access, Event, EventKind, Place, Step, Story

Use = tuple[Step, Access]

_MOST_PER_STEP = 20
_ANY_PART = "any"


def overlap(one: Access, other: Access) -> bool:
    return one.holder == other.holder and (one.part == other.part or "" in (one.part, other.part))


def uses_by_holder(story: Story) -> dict[int, list[Use]]:
    """Without what a task does to an object before it starts the others that use it."""
    found: defaultdict[int, list[Use]] = defaultdict(list)
    for step in story.steps:
        for access in step.accesses:
            if access.holder is not None:
                found[access.holder].append((step, access))
    born = {lane: step.number for step in reversed(story.steps) for lane in step.woke}
    for uses in found.values():
        maker = uses[0][0].lane
        others = (born.get(step.lane, 0) for step, _ in uses if step.lane != maker)
        shared_at = min(others, default=0)
        uses[:] = [use for use in uses if use[0].number > shared_at]
    return found


def checked_at_the_failure(story: Story) -> list[Access]:
    end = story.end
    failing = (step for step in story.steps if end.failed and step.number == end.step)
    return [it for step in failing for it in step.accesses if it.holder and it.place == end.place]


def with_variables(
    story: Story, racing: Sequence[Access] = (), lines: Sequence[Place] = ()
) -> Story:
    """The story, with an event for each change, and for each read of what another task changes.

    The key events are about what is `racing` or what the failing line looked at, and those that
    come of the racing `lines`.
    """
    if not any(step.accesses for step in story.steps):
        return story
    weaver = _Weaver(story, racing, lines)
    return attrs.evolve(story, steps=list(map(weaver.woven, story.steps)))


class _Weaver:
    def __init__(self, story: Story, racing: Sequence[Access], lines: Sequence[Place]) -> None:
        contested = (it for uses in uses_by_holder(story).values() for it in _contested(uses))
        self._contested = {*map(id, contested), *map(id, racing)}
        self._focus = [*racing, *checked_at_the_failure(story)]
        events = [event for step in story.steps for event in step.events]
        if racing or any(event.kind == "note" for event in events):
            lines = ()  # The variables or the notes tell the story.
        self._places = {index for index, place in enumerate(story.places) if place in lines}
        self._messages = {
            event.message
            for event in events
            if event.kind == "send" and not self._places.isdisjoint((event.place, event.caller))
        }

    def woven(self, step: Step) -> Step:
        # A key that the program declares for a variable says less than the access itself.
        names = {access.name for access in step.accesses if id(access) in self._contested}
        own = [
            (position, self._marked(event))
            for position, event in enumerate(step.events)
            if event.kind not in ("read", "write") or event.text not in names
        ]
        asked = any(event.key for _, event in own)
        accesses = _without_rereading(without_updates_reads(step))
        told = [(it.position, event) for it in accesses if (event := self._event(it, step, asked))]
        ranked = sorted(told, key=lambda entry: (not entry[1].key, entry[1].kind == "assign"))
        kept = set(map(id, ranked[:_MOST_PER_STEP]))
        entries = sorted([*(entry for entry in told if id(entry) in kept), *own], key=itemgetter(0))
        return attrs.evolve(step, events=[event for _, event in entries], accesses=[])

    def _marked(self, event: Event) -> Event:
        if event.caller in self._places:  # Which says more than a helper's line.
            return attrs.evolve(event, place=event.caller)
        is_racing = event.message in self._messages or event.place in self._places
        return attrs.evolve(event, key=True) if event.kind == "receive" and is_racing else event

    def _event(self, access: Access, step: Step, asked: bool) -> Event | None:
        """`asked` says that the step receives one of the racing requests."""
        kind: EventKind = "change" if access.is_write else "load"
        if id(access) in self._contested:
            key = any(overlap(access, other) for other in self._focus)
            is_told = key or not access.of_library
        else:
            kind, key = "assign", access.place in self._places or (asked and bool(access.before))
            is_told = _is_news(access, step) and (key or access.before != access.value)
        return Event(kind, _phrase(access), access.place, key=key) if is_told else None


def without_updates_reads(step: Step) -> Iterator[Access]:
    """The read in `count += 1` is left to its write, as nothing can come between the two."""
    written = {(it.holder, it.part, it.place) for it in step.accesses if it.is_write}
    return (
        it for it in step.accesses if it.is_write or (it.holder, it.part, it.place) not in written
    )


def _without_rereading(accesses: Iterable[Access]) -> Iterator[Access]:
    """Of one step. A read says nothing new of what the step has just read or written."""
    known = set()
    for access in accesses:
        if access.is_write or (access.holder, access.part, access.value) not in known:
            yield access
        known.add((access.holder, access.part, access.value))


def _is_news(access: Access, step: Step) -> bool:
    """Whether a write that no other task saw still tells the reader something."""
    if not access.is_write or access.of_library:
        return False
    unpacked = access.holder is None and any(
        event.kind == "receive" and event.place == access.place and access.value in event.text
        for event in step.events[: access.position]
    )
    has_data = any(text and text[0] != "<" for text in (access.before, access.value))
    return has_data and not unpacked


def _contested(uses: list[Use]) -> Iterator[Access]:
    """The writes of what another task uses, and the reads of what another writes."""
    users: defaultdict[str, set[str]] = defaultdict(set)
    writers: defaultdict[str, set[str]] = defaultdict(set)
    for step, access in uses:
        for lanes in (users, writers) if access.is_write else (users,):
            lanes[access.part].add(step.lane)
            lanes[_ANY_PART].add(step.lane)
    for step, access in uses:
        lanes = users if access.is_write else writers
        parts = (access.part, "") if access.part else (_ANY_PART,)
        if any(len(lanes[part]) > (step.lane in lanes[part]) for part in parts):
            yield access


def _phrase(access: Access) -> str:
    name, value = access.name, access.value
    if not access.is_write:
        return f"{name} = {value}" if value else f"{name}, which is missing"
    if not access.before:
        return f"{name} = {value}"
    return f"{name}: {access.before} → {value or 'deleted'}"
