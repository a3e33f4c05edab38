"""The text that tells a person how a run failed."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from textwrap import TextWrapper

import attrs

from hocket._data.schedule import EARLY_CLOCK
from hocket._data.story import CHILDREN, OF_VARIABLES, Event, Place, Step, Story, Wait
from hocket._data.text import columns, count, duration, padded, shorten
from hocket._data.trace import Trace
from hocket._explain.failure import Failure
from hocket._explain.highlights import ENOUGH_NOTES, steps_in_libraries, steps_that_matter
from hocket._explain.parting import deciding_choice
from hocket._explain.race import explain, find_race, race_title, told_around
from hocket._explain.telling import Teller, squeezed, told_events, weight, weightiest
from hocket._explain.variables import with_variables

_MOST_STEP_LINES = 20
_MOST_EVENTS_PER_STEP = 3
_MOST_WAITS = 8
_MOST_MISHAPS = 4
_MOST_SOURCE_LINES = 4
_ROOM_FOR_A_PLACE = 20
_UNTOLD_BESIDE_A_KEY = ("load", "change", "close", "release", "call")
_MINOR = ("assign", "acquire", "send", "spawn", "set")
_SCREEN, _LEAST_STEP_LINES = 24, 8
_OTHER_LINES = 9  # The headline, the table's size, three source lines and the gaps.
_UNPLACED = ("assign", "close")  # Not worth a line of their own.
_USUAL = "asyncio's usual order"
_OWN_ORDER = {
    "trio": ("Trio's own batches reach", "Simulated batches", "Trio's own batches were"),
    "asyncio": (f"{_USUAL} reaches", f"Simulations of {_USUAL}", f"{_USUAL} was"),
}
WIDTH = 100


def every_step_lines(story: Story) -> list[str]:
    story = with_variables(story)
    return _Table(Teller(story)).lines(story.steps, in_full=True)


def failure_lines(
    failure: Failure, every_step: bool = False, width: int = WIDTH, height: int | None = None
) -> list[str]:
    """To fit a `height`, there are fewer steps, and only a race on a variable is quoted."""
    trace = failure.details
    race, deciding = find_race(trace.story, trace.nearest), trace.deciding_step
    story = told_around(race, trace.story)
    teller, racing = Teller(story), race.lines if race else []
    table = _Table(teller, deciding, race.steps if race else [], width)
    opening = _opening(failure, teller, width, with_code=height is None)
    closing = mishap_lines(trace)
    if trace.nearest is not None:
        if race is not None:
            told = explain(race, trace.story, trace.nearest.story)
            closing.append(f"> {race_title(trace.nearest)}: {told}")
        closing.append(f"* {deciding_choice(story, trace.nearest)}")
    closing = (
        _wrapped(closing, width)
        + _own_order_line(failure)
        + replay_line(trace, failure.trace, failure.allowed)
    )
    if height is not None:
        racing = racing if race and race.accesses else []  # A request's step says enough.
        opening = _wrapped(opening, width)
        room = max(6, height - len(opening) - len(closing) - len(racing) - bool(racing) - 3)
    elif race is not None and _turns_on_key_events(story):
        room = max(_LEAST_STEP_LINES, _SCREEN - len(opening) - len(closing) - _OTHER_LINES)
    else:
        room = 8 if failure.kind == "livelock" else max(14, _MOST_STEP_LINES + 2 - len(opening))
    steps = story.steps if every_step else table.steps_that_fit(room)
    size = f"{len(steps):,} of {count(story.length, 'step')}"
    if failure.kind != "livelock":
        size += f", with {count(story.switches, 'forced switch', 'forced switches')}"
        if story.faults:
            size += f" and {count(story.faults, 'fault or choice', 'faults or choices')}"
    if folded := steps_in_libraries(teller) - {step.number for step in steps}:
        size += f". Of the rest, {len(folded):,} are in libraries"
    sources = table.sources(steps if height is None else [], racing)
    return [*opening, "", f"{size}:", *table.lines(steps, every_step), *sources, "", *closing]


def _turns_on_key_events(story: Story) -> bool:
    """Then those say enough. Notes, where a program has them, need more room."""
    events = [event for step in story.steps for event in step.events]
    return any(event.key for event in events) and all(event.kind != "note" for event in events)


def _opening(failure: Failure, teller: Teller, width: int, with_code: bool) -> list[str]:
    story, faults = teller.story, failure.details.faults
    lines = [f"{failure.kind}: {shorten(failure.message, 6 * width)}"]
    if failure.kind in ("deadlock", "livelock"):
        lines += _waits(teller, with_code)
    elif story.end.place is not None:
        lines.append(f"  at {_source(story.places[story.end.place], width - 5)}")
    if story.delay:
        lines.append(
            f"  It takes a delay of {duration(story.delay)}: a timer fires while others work."
        )
    elif EARLY_CLOCK in story.lanes and "timers" not in faults and failure.kind != "livelock":
        lines.append("  Time was moved on while tasks were busy, as a real clock would have.")
    return lines


def mishap_lines(trace: Trace) -> list[str]:
    """Shrinking has dropped each fault without which the run fails in the same way."""
    found = [(step, event) for step in trace.story.steps for event in step.mishaps]
    if not found:
        return []
    kinds = {event.kind for _, event in found}
    noun = "split" if kinds == {"split"} else "delay" if kinds == {"latency"} else "fault"
    told = [f"{event.text}, at step {step.number:,}" for step, event in found[:_MOST_MISHAPS]]
    told += [f"and {len(found) - len(told):,} more"] * (len(found) > len(told))
    which = "that mattered" if trace.trio_runs or trace.nearest else "of this run"
    return [f"The {noun}{'s' * (len(found) > 1)} {which}: {'; '.join(told)}."]


def _wrapped(lines: list[str], width: int) -> list[str]:
    wrapper = TextWrapper(width, subsequent_indent="    ", break_on_hyphens=False)
    return [part for line in lines for part in wrapper.wrap(line)]


@attrs.frozen
class _Table:
    """Steps, one under the other: who took each, what it did and where."""

    teller: Teller
    deciding: int | None = None
    racing: Sequence[int] = ()
    width: int = WIDTH
    # By step and room. Steps are dropped one at a time until the rest fit.
    _told: dict[tuple[int, int | None], list[tuple[list[str], str]]] = attrs.field(
        factory=dict, init=False
    )

    def steps_that_fit(self, room: int) -> list[Step]:
        essential = [*self.racing, *([self.deciding] if self.deciding else [])]
        ranked = steps_that_matter(self.teller, essential)[:room]
        if sum(bool(_notes(step)) for step in ranked) >= ENOUGH_NOTES:
            kept = {*essential, self.teller.story.end.step, *self.teller.never_woke}
            ranked = [step for step in ranked if step.number in kept or not _only_talks(step)]
        least = max(2, len({*essential, self.teller.story.end.step}))
        while True:
            steps = sorted(ranked, key=lambda step: step.number)
            if len(ranked) <= least or len(self.lines(steps, False)) <= room:
                return steps
            ranked.pop()

    def lines(self, steps: list[Step], in_full: bool) -> list[str]:
        story = self.teller.story
        names = {step.lane: squeezed(story.name(step.lane), self.width * 2 // 5) for step in steps}
        name_width = max(map(columns, names.values()), default=0)
        number_width = len(str(story.length))
        room = self.width - name_width - number_width - 6
        rows, racing = [], []
        for step in steps:
            name = padded(names[step.lane], name_width)
            lead = f"{self._mark(step)} {step.number:>{number_width}}  {name}"
            if (key := (step.number, None if in_full else room)) not in self._told:
                self._told[key] = list(self._by_line(step, key[1]))
            for phrases, where in self._told[key]:
                joined = "; ".join(phrases)
                for text in [joined] if len(joined) + len(where) + 2 <= room else phrases:
                    rows.append((lead, text, where))
                    racing += [step.number in self.racing]
                    lead, where = " " * columns(lead), ""
        column = room - max((len(where) for _, _, where in rows), default=0) - 2
        column = min(column, max((columns(text) for _, text, _ in rows), default=0))
        lines = []
        for (lead, text, where), is_racing in zip(rows, racing, strict=True):
            fits = in_full or len(text) <= column
            lines.append(f"{lead}  {padded(text, column)}  {where if fits else ''}")
            if where and is_racing and not fits and self.width >= WIDTH:
                lines.append(f"{'':{columns(lead) + column + 4}}{where}")
        return lines

    def _by_line(self, step: Step, room: int | None) -> Iterator[tuple[list[str], str]]:
        """The step's phrases, with their place. A shared variable's are beside its own line."""
        teller, story = self.teller, self.teller.story
        place, events = teller.place(step), told_events(step)
        limit = room and (room if self.width >= WIDTH else 2 * room - 10)
        endings = teller.ending(step, bool(events))
        if room is not None:
            events = self._key_events(step, room)
            if story.end.kind == "invariant" and step.number == story.end.step and not _notes(step):
                events, endings = (
                    [it for it in events if it.key],
                    [f"finds {story.end.name} broken"],
                )
        groups: list[tuple[list[str], int | None]] = []
        for event in events:
            own = event.place if event.kind in ("load", "change") else place
            if not groups or (own != groups[-1][1] and event.kind not in _UNPLACED):
                groups.append(([], own))
            groups[-1][0].append(teller.event(event, limit))
        if not groups or (step.number in teller.never_woke and groups[-1][1] != place):
            groups.append(([], place))
        groups[-1][0].extend(endings)
        for phrases, index in groups:
            if room is not None and self.width < WIDTH:
                phrases = _wrapped(phrases, room)  # Rather than cut a name beyond recognition.
            elif room is not None:
                phrases = [shorten(phrase, room) for phrase in phrases]
            yield phrases, "" if index is None else story.places[index].short

    def _key_events(self, step: Step, room: int) -> list[Event]:
        """Notes say what a step's messages and declarations would only hint at."""
        if notes := _notes(step):
            asked = [
                event
                for event in step.events
                if event.kind == "receive" and not self.teller.message(event).reply
            ]
            kept = weightiest(notes, 1 if asked else _MOST_EVENTS_PER_STEP)
            wanted = set(map(id, asked[:1] + kept))
            events = [event for event in step.events if id(event) in wanted or event.key]
            return weightiest(events, _MOST_EVENTS_PER_STEP)
        events, places = told_events(step), self.teller.story.places
        own = [it for it in events if it.place is None or not places[it.place].of_library or it.key]
        events = weightiest(
            own if any(it.place is not None for it in own) else events, _MOST_EVENTS_PER_STEP
        )
        if any(event.key for event in events):
            events = [it for it in events if it.key or it.kind not in _UNTOLD_BESIDE_A_KEY]
        elif any(event.kind in ("send", "receive", "raise") for event in events):
            events = [event for event in events if event.kind != "close"]
        # Beside a key event, little is worth a line of its own.
        minor = _MINOR if any(event.key for event in events) else ("assign",)
        for event in sorted((it for it in events if it.kind in minor and not it.key), key=weight):
            length = sum(len(self.teller.event(it, room)) + 2 for it in events)
            if len(events) > 1 and length > room - _ROOM_FOR_A_PLACE:
                events.remove(event)
        return events

    def _mark(self, step: Step) -> str:
        end = self.teller.story.end
        if end.failed and step.number == end.step:
            return "!"
        return "*" if step.number == self.deciding else ">" if step.number in self.racing else " "

    def sources(self, steps: list[Step], racing: list[Place]) -> list[str]:
        story = self.teller.story
        keys = (it for step in steps for it in step.events if it.key and it.kind in OF_VARIABLES)
        places = Counter(event.place for event in keys)
        for step in () if racing and places else steps:
            places[self.teller.place(step)] += len(steps) if step.number == self.deciding else 1
        ranked = [*racing, *(story.places[it] for it, _ in places.most_common() if it is not None)]
        by_line = {(place.file, place.line): place for place in ranked}
        if story.end.place is not None and story.end.kind != "deadlock":  # The opening has it.
            failing = story.places[story.end.place]
            by_line.pop((failing.file, failing.line), None)
        shown = [by_line[line] for line in sorted(islice(by_line, _MOST_SOURCE_LINES))]
        return [""] * bool(shown) + [f"  {_source(place, self.width - 2)}" for place in shown]


def _notes(step: Step) -> list[Event]:
    return [event for event in step.events if event.kind in ("note", "bounce") or event.fault]


def _only_talks(step: Step) -> bool:
    kinds = {event.kind for event in step.events}
    return bool(kinds) and kinds <= {"send", "receive", "read", "write", "spawn", "assign"}


def _source(place: Place, width: int = WIDTH) -> str:
    return shorten(f"{place.short}  {place.code}", width)


def _waits(teller: Teller, with_code: bool) -> list[str]:
    story, cycle = teller.story, set(teller.story.cycle)

    def interest(wait: Wait) -> tuple[bool, bool, bool]:
        return wait.lane not in cycle, wait.waits_for == CHILDREN, bool(wait.waits_for)

    lines = []
    for wait in sorted(story.waits, key=interest)[:_MOST_WAITS]:
        doing = (
            teller.waiting(wait.waits_for, wait.holders) if wait.waits_for else "is still running"
        )
        where = ""
        if wait.place is not None:
            place = story.places[wait.place]
            where = f", at {_source(place) if with_code else place.short}"
        lines.append(f"  {story.name(wait.lane)} {doing}{where}")
    if len(story.waits) > _MOST_WAITS:
        lines.append(f"  and {count(len(story.waits) - _MOST_WAITS, 'more task')}")
    if story.cycle:
        names = [story.name(lane) for lane in story.cycle[:_MOST_WAITS]]
        if len(story.cycle) > _MOST_WAITS:
            names.append(count(len(story.cycle) - _MOST_WAITS, "more task"))
        lines.append(f"  cycle: {' -> '.join([*names, names[0]])}")
    return lines


def _own_order_line(failure: Failure) -> list[str]:
    trace = failure.details
    if trace.is_plain:
        return ["Plain Python failed in the same way."] * bool(failure.reached_plainly)
    reached, simulated, unseen = _OWN_ORDER[trace.loop]
    call, runs = f"plain {trace.loop}.run", count(trace.trio_runs, "run")
    if failure.reached_plainly:
        return [f"{reached} this too: {call} failed in the same way."]
    if trace.trio_failures:
        plain = "was not tried" if failure.reached_plainly is None else "did not"
        return [f"{simulated} reach this in {trace.trio_failures} of {runs}, but {call} {plain}."]
    return [f"{unseen} not seen to reach this, in {runs}."] * bool(trace.trio_runs)


def replay_line(trace: Trace, file: Path | None, allowed: Sequence[str]) -> list[str]:
    if file is None:
        return []
    path = shlex.quote(str(file))
    if trace.test:
        return [f"Replay: pytest --hocket-replay={path}"]
    if trace.reference is None:
        allow = f", allow={list(allowed)!r}" if allowed else ""
        return [f"Replay: hocket.replay({str(file)!r}, {trace.target}{allow})"]
    options = "".join(f" --allow {shlex.quote(entry)}" for entry in allowed)
    return [f"Replay: hocket replay {path}{options}"]
