"""The operations of a run that could race, named so that another run's can be matched to them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property

import attrs

from hocket._data.sql import main_clause, only_reads
from hocket._data.story import Access, Event, Step, Story
from hocket._explain.telling import Message, Teller, abridged
from hocket._explain.variables import without_updates_reads

_MOST_OPERATIONS = 100  # On one thing, after the runs part.
_MOST_ACCESSES = 400  # To all variables, after the runs part.

# Who did it, what it was, and how often they had done the same before. Equal in both runs.
Identity = tuple[str, str, str, int]


@attrs.frozen
class Contender:
    """A request that reaches an actor, or a task's use of a variable, a lock or a declared key."""

    identity: Identity
    step: Step
    event: Event
    access: Access | None = None
    request: Message | None = None

    @property
    def by(self) -> str:
        return self.identity[0]

    @property
    def begins_at(self) -> int:
        """A request takes its place in the queue in the step that sends it."""
        return (self.request.sent if self.request and self.request.sent else self.step).number

    @cached_property
    def outcome(self) -> list[str]:
        after = self.step.events[self.step.events.index(self.event) + 1 :]
        return [abridged(event) for event in after if event.kind in ("send", "note")]


def accesses_of(story: Story, since: int) -> dict[Identity, Contender]:
    """The uses of variables, channels and databases from the step `since` on, in order."""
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
                    identity = *what, repeats[what]
                    found[identity] = Contender(identity, step, event, it)
    return found


def _touched(step: Step) -> Iterator[tuple[Event, Access]]:
    for it in without_updates_reads(step):
        if it.holder:
            yield Event("write" if it.is_write else "read", it.name, it.place), it
    for event in step.events:  # A channel is like a variable that has no name.
        if event.channel and not event.reply:
            before = "" if event.kind == "send" else None
            yield event, Access("", abridged(event), before, event.place, -event.channel)
        elif event.kind == "query" and (clause := main_clause(event.text.strip("`"))):
            yield event, Access(event.text, "", None if only_reads(clause) else "", event.place, 0)


def operations_of(story: Story, since: int) -> dict[str, dict[Identity, Contender]]:
    """Requests, locks and declared keys: by the thing that they act on, in order."""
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
                identity = *what, repeats[thing, *what]
                request = teller.message(event) if event.kind == "receive" else None
                found[thing][identity] = Contender(identity, step, event, request=request)
    return found
