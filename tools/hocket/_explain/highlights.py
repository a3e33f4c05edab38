"""Ranks the steps of a story by how much they explain. Reports and diagrams show the first few."""

import re
from collections.abc import Collection

from hocket._data.schedule import is_fault
from hocket._data.story import Event, Step, Story
from hocket._explain.telling import ESSENTIAL, Teller, weight

# A quoted string, or a word with a digit or a slash: what a failure's message is about.
_SUBJECT = re.compile(r"'[^']{2,}'|(?<![\w/])(?=[\w/]{2})\w*[/\d][\w/]*")
_UNEXPLORED = 8
_ENOUGH_LANES = 3  # With so many in the user's code, the steps of libraries are left out.
# With notes in so many of the chosen steps, the bare messages between them add only clutter.
ENOUGH_NOTES = 4


def steps_that_matter(
    teller: Teller, essential: Collection[int] = (), failure: str | None = None
) -> list[Step]:
    """The steps worth showing, the weightiest first. None is later than the failure.

    To compare a passing run with a failing one, give the message of that `failure`.
    """
    end = teller.story.end
    steps = [step for step in teller.story.steps if step.number <= end.step or not end.failed]
    subjects = _subjects(teller.story, end.message if end.failed else failure or "")
    weights = {step.number: _weight(teller, step, subjects) for step in steps}
    racers = {step.lane for step in steps if step.number in essential}
    for step in steps:  # Such as the read that a racing write relies on, however long before.
        weights[step.number] += 2 * (step.lane in racers and any(e.key for e in step.events))
    in_libraries = steps_in_libraries(teller)
    own = (
        step.lane for step in steps if step.number not in in_libraries and weights[step.number] > 1
    )
    if len(set(own)) >= _ENOUGH_LANES:
        weights.update(dict.fromkeys(in_libraries, 0))
    weights.update(dict.fromkeys(essential, 2 * ESSENTIAL))
    if end.failed:
        weights[end.step] = 3 * ESSENTIAL
    # Of equals, those just after the race say most; with no race, those just before the end.
    centre = min(essential, default=end.step)
    steps.sort(key=lambda step: (-weights[step.number], abs(step.number - centre), -step.number))
    return [step for step in steps if weights[step.number] > 0]


def steps_in_libraries(teller: Teller) -> set[int]:
    """Those that ran none of the user's lines, and have no fault or lasting wait."""
    story = teller.story
    owners = {
        step.number: {story.places[it].of_library for it in places if it is not None}
        for step in story.steps
        for places in [(step.place, *(event.place for event in step.events))]
    }
    if not any(True in found for found in owners.values()):
        return set()
    own_lanes = {step.lane for step in story.steps if False in owners[step.number]}
    return {
        step.number
        for step in story.steps
        if (owners[step.number] or {step.lane not in own_lanes}) == {True}
        if story.lanes[step.lane].kind in ("task", "thread", "io")
        if step.number not in teller.never_woke
        if not any(event.key or event.fault for event in step.events)
    }


def _subjects(story: Story, failure: str) -> set[str]:
    """What the failure names, if the program's notes name it too."""
    named = set(_SUBJECT.findall(failure))
    notes = (event for step in story.steps for event in step.events if event.kind == "note")
    return {subject for note in notes for subject in _about(note, named)} if named else set()


def _about(event: Event, subjects: set[str]) -> set[str]:
    return subjects.intersection(_SUBJECT.findall(event.text))


def _weight(teller: Teller, step: Step, subjects: set[str]) -> float:
    kind = teller.story.lanes[step.lane].kind
    if is_fault(step.lane):
        return ESSENTIAL
    if kind == "wire" and not step.events:
        return 0
    total = max((_event_weight(event, subjects) for event in step.events), default=0)
    if step.number in teller.switched_out:
        total = max(total, 3.5 if subjects else 5)
    if step.number in teller.never_woke:
        total = max(total, 4)
    if step.then == "ends" or kind == "timer":
        total = max(total, 1)
    if step.state is not None:
        total += 1
    return total if step.explored else total - _UNEXPLORED


def _event_weight(event: Event, subjects: set[str]) -> float:
    if not subjects or event.fault:
        return weight(event)
    if _about(event, subjects):
        return weight(event) + 1
    return min(weight(event), 3)
