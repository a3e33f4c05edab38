"""Picks the few steps and lanes that a diagram opens on: as many as fit one screen."""

from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice

from hocket._data.schedule import is_fault, parent_path
from hocket._data.story import Step, Story
from hocket._explain.highlights import ENOUGH_NOTES, steps_that_matter
from hocket._explain.telling import Message, Teller
from hocket.view.diagram import Arrow, Item, lanes_of
from hocket.view.items import every_item, key_items

_MOST_ITEMS, _MOST_ITEMS_PER_STEP, _MOST_LANES = 20, 4, 6
_STEPS_THAT_VOTE, _STEPS_CONSIDERED = 10, 100
_MOST_TELLING_FIRST = ("bounce", "waits", "stuck", "request", "note", "reply", "action")

Choice = tuple[Step, list[Item]]


def key_steps(
    teller: Teller, marked: Collection[int], beside: Collection[str], failure: str | None
) -> list[Choice]:
    """The weightiest first. For a run beside a failing one, give that one's lanes and message."""
    story = teller.story
    essential = {*marked, *_rival_of_the_failure(story), *_first_after_a_crash(story)}
    essential |= {story.end.step} if story.end.failed else set()
    candidates = list(islice(_candidates(teller, marked, essential, failure), _STEPS_CONSIDERED))
    lanes = _lanes(candidates[:_STEPS_THAT_VOTE], essential, beside)
    chosen: dict[int, Choice] = {}
    for step, items in candidates:
        is_full = sum(len(kept) for _, kept in chosen.values()) >= _MOST_ITEMS
        if is_full and step.number not in essential:
            break
        if kept := _fitting(items, lanes, always_one=step.number in essential):
            chosen[step.number] = step, kept
        for earlier, context in _context(teller, step, kept):
            if earlier.explored and (fitting := _fitting(context, lanes)):
                chosen.setdefault(earlier.number, (earlier, fitting))
    return list(chosen.values())


def _rival_of_the_failure(story: Story) -> list[int]:
    """The last step of another task that notes what the failing one does, as a first leader's."""
    ending = [step for step in story.steps if step.number == story.end.step and story.end.failed]
    notes = {event.text for step in ending for event in step.events if event.kind == "note"}
    return [
        step.number
        for step in story.steps
        if notes and step.explored and step.number < story.end.step and step.lane != ending[0].lane
        if any(event.kind == "note" and event.text in notes for event in step.events)
    ][-1:]


def _first_after_a_crash(story: Story) -> list[int]:
    """The next step of the last host to crash that has a note, where what it forgot may show."""
    crashes = [step for step in story.steps if step.mishaps and step.lane in step.withdrew]
    return [
        step.number
        for crash in crashes[-1:]
        for step in story.steps
        if crash.number < step.number <= story.end.step
        if story.lanes[step.lane].host == story.lanes[crash.lane].host
        if any(event.kind == "note" for event in step.events)
    ][:1]


def _candidates(
    teller: Teller, marked: Collection[int], essential: set[int], failure: str | None
) -> Iterator[Choice]:
    for step in steps_that_matter(
        teller, {*marked, *(essential - {teller.story.end.step})}, failure
    ):
        items = key_items(teller, step) if step.explored or step.number in essential else []
        if step.number in marked and not items:
            items = every_item(teller, step)[-1:]
        elif step.number not in marked and any(item.style == "note" for item in items):
            items = [item for item in items if item.style != "action"]  # The note says it better.
        if items:
            yield step, items


def _lanes(voters: list[Choice], essential: set[int], beside: Collection[str]) -> set[str]:
    votes = Counter(dict.fromkeys(beside, 5))
    # Where notes tell the story, a lane that has none, or only a single arrow, distracts.
    noted = {step.number for step, items in voters if any(item.style == "note" for item in items)}
    for step, items in voters:
        if step.number in essential:
            votes.update(dict.fromkeys(lanes_of(min(items, key=_rank)), 100))
        if len(noted) < ENOUGH_NOTES or step.number in noted | essential:
            for item in items:
                for lane in lanes_of(item):
                    votes[lane] += 3 if lane == step.lane or item.style == "bounce" else 1
    least = 1 if len(noted) < ENOUGH_NOTES else 2
    return {lane for lane, number in votes.most_common(_MOST_LANES) if number >= least}


def _fitting(items: list[Item], lanes: set[str], always_one: bool = False) -> list[Item]:
    fitting = [item for item in items if lanes.issuperset(lanes_of(item))]
    if always_one and not fitting:
        return [min(items, key=_rank)]
    most = _MOST_LANES if fitting and fitting[-1].style == "waits" else _MOST_ITEMS_PER_STEP
    kept = sorted(range(len(fitting)), key=lambda index: _rank(fitting[index]))[:most]
    return [fitting[index] for index in sorted(kept)]


def _context(teller: Teller, step: Step, items: list[Item]) -> Iterator[Choice]:
    """Earlier steps without which these items would make no sense."""
    steps = teller.story.steps
    if items and is_fault(step.lane) and parent_path(step.lane):  # What was it doing?
        own = [s for s in steps if s.number < step.number and s.lane == parent_path(step.lane)]
        yield from ((last, every_item(teller, last)[-1:]) for last in own[-1:])
    for item in items:
        if isinstance(item, Arrow) and item.style in ("reply", "request"):
            message = _last_request(teller, step, item.source, item.target)
            if message and message.sent and message.received:
                # For a reply, its request. For a request, what made the sender send it.
                earlier = message.received if item.style == "reply" else message.sent
                context = key_items(teller, earlier)
                if any(found.style == "request" for found in context):
                    yield earlier, context


def _last_request(teller: Teller, step: Step, *ends: str) -> Message | None:
    """Of those that the step's lane had received by then from the other of the two `ends`."""
    for message in reversed(teller.messages.values()):
        sent, received = message.sent, message.received
        if not sent or not received or message.reply or received.number > step.number:
            continue
        if received.lane == step.lane and sent.lane in ends:
            return message
    return None


def _rank(item: Item) -> int:
    order = _MOST_TELLING_FIRST
    return order.index(item.style) if item.style in order else len(order)
