"""The race of a trace, and the sentence that tells it."""

from hocket._data.story import Event, Story
from hocket._data.text import shorten
from hocket._data.trace import Nearest
from hocket._explain.contenders import Contender
from hocket._explain.pairs import Race, misled, swapped_pairs
from hocket._explain.parting import spared_fault
from hocket._explain.telling import Teller, abridged, quoted_name
from hocket._explain.variables import with_variables


def find_race(story: Story, nearest: Nearest | None) -> Race | None:
    """The pair that `swapping` found to decide the failure. For an older trace, a guess."""
    if nearest is None or nearest.race == [] or spared_fault(story, nearest):
        return None
    pairs = swapped_pairs(story, nearest)
    return next((it for it in pairs if nearest.race in (None, list(it.address))), None)


def race_title(nearest: Nearest) -> str:
    return "An unchecked race" if nearest.race is None else "The race"


def told_around(race: Race | None, story: Story, is_passing: bool = False) -> Story:
    """The story with its variables, and with what bears on the race marked as key."""
    if race is None:
        return with_variables(story)
    accesses = race.passing_accesses if is_passing else race.accesses
    return with_variables(story, [it for it in accesses if it.name], race.lines)


def explain(race: Race, story: Story, passing: Story) -> str:
    early, late = race.early, race.passing_first
    first, second = quoted_name(story, early.by), quoted_name(passing, late.by)
    if early.access and late.access:
        one, other = _doing(early, race.passing_second), _doing(late, race.late)
        other = other.replace(f"`{early.event.text}`", "it")
        text = f"{first} {one}{_at(story, early)} before {second} {other}{_at(passing, late)}"
        if (misreading := misled(race)) is None:
            return f"{text}."
        reader, found, wanted = misreading
        seen = (shorten(value, 40) or "nothing" for value in (found, wanted))
        return f"{text}, so {quoted_name(story, reader.by)} sees {' instead of '.join(seen)}."
    if early.event.kind != "receive":
        one, other = Teller(story).event(early.event, 60), Teller(passing).event(late.event, 60)
        return f"{first} {one} before {second} {'does' if one == other else other}."
    text = (
        f"{quoted_name(story, early.step.lane)} gets {_brief(early.event)} from {first} "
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


def _brief(event: Event) -> str:
    return shorten(abridged(event), 44)
