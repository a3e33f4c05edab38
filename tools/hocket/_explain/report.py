"""The text that tells a person how a run failed."""

import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from textwrap import TextWrapper

import attrs

from hocket._data.schedule import EARLY_CLOCK
from hocket._data.story import CHILDREN, Event, Step, Story, Wait
from hocket._data.text import count, shorten
from hocket._data.trace import Trace
from hocket._explain.failure import Failure
from hocket._explain.highlights import ENOUGH_NOTES, steps_that_matter
from hocket._explain.race import deciding_choice, explain, find_race
from hocket._explain.telling import Teller, squeezed, weightiest

_MOST_STEP_LINES = 20
_MOST_EVENTS_PER_STEP = 3
_MOST_WAITS = 8
_MOST_MISHAPS = 4
_MOST_SOURCE_LINES = 4
WIDTH = 100


def every_step_lines(story: Story) -> list[str]:
    return _Table(Teller(story)).lines(story.steps, in_full=True)


def failure_lines(
    failure: Failure, every_step: bool = False, width: int = WIDTH, height: int | None = None
) -> list[str]:
    """To fit a `height`, the source lines are left out and the steps are fewer."""
    trace = failure.details
    story, deciding = trace.story, trace.deciding_step
    teller, race = Teller(story), find_race(story, trace.nearest)
    table = _Table(teller, deciding, race.steps if race else [], width)
    opening = _opening(failure, teller, width, with_code=height is None)
    closing = mishap_lines(trace)
    if trace.nearest is not None:
        if race is not None:
            closing.append(f"> The race: {explain(race, story, trace.nearest.story)}")
        closing.append(f"* {deciding_choice(story, trace.nearest)}")
    closing = _wrapped(closing, width) + _trio_line(trace) + replay_line(trace, failure.trace)
    if height is not None:
        opening = _wrapped(opening, width)
        room = max(6, height - len(opening) - len(closing) - 3)
    else:
        room = 8 if failure.kind == "livelock" else max(14, _MOST_STEP_LINES + 2 - len(opening))
    steps = story.steps if every_step else table.steps_that_fit(room)
    size = f"{len(steps):,} of {count(story.length, 'step')}"
    if failure.kind != "livelock":
        size += f", with {count(story.switches, 'forced switch', 'forced switches')}"
        if story.faults:
            size += f" and {count(story.faults, 'fault or choice', 'faults or choices')}"
    sources = table.sources(steps) if height is None else []
    return [*opening, "", f"{size}:", *table.lines(steps, every_step), *sources, "", *closing]


def _opening(failure: Failure, teller: Teller, width: int, with_code: bool) -> list[str]:
    story, faults = teller.story, failure.details.faults
    lines = [f"{failure.kind}: {shorten(failure.message, 6 * width)}"]
    if failure.kind in ("deadlock", "livelock"):
        lines += _waits(teller, with_code)
    elif story.end.place is not None:
        lines.append(f"  at {_source(story, story.end.place, width - 5)}")
    if EARLY_CLOCK in story.lanes and "timers" not in faults and failure.kind != "livelock":
        lines.append("  Time was moved on, as the tasks had not blocked within --max-steps steps.")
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
    which = "that mattered" if trace.trio_runs else "of this run"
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

    def steps_that_fit(self, room: int) -> list[Step]:
        essential = [*self.racing, *([self.deciding] if self.deciding else [])]
        ranked = steps_that_matter(self.teller, essential)[:room]
        if sum(bool(_notes(step)) for step in ranked) >= ENOUGH_NOTES:
            kept = {*essential, self.teller.story.end.step, *self.teller.never_woke}
            ranked = [step for step in ranked if step.number in kept or not _only_talks(step)]
        while True:
            steps = sorted(ranked, key=lambda step: step.number)
            if len(ranked) <= 2 or len(self.lines(steps, False)) <= room:
                return steps
            ranked.pop()

    def lines(self, steps: list[Step], in_full: bool) -> list[str]:
        story = self.teller.story
        names = {step.lane: squeezed(story.name(step.lane), self.width * 2 // 5) for step in steps}
        name_width = max(map(len, names.values()), default=0)
        number_width = len(str(story.length))
        places = {step.number: self._where(step) for step in steps}
        room = self.width - name_width - number_width - 6
        rows = []
        for step in steps:
            where = places[step.number]
            phrases = self.teller.phrases(step) if in_full else self._key_phrases(step, room)
            joined = "; ".join(phrases)
            first, *rest = [joined] if len(joined) + len(where) + 2 <= room else phrases
            lead = f"{self._mark(step)} {step.number:>{number_width}}  "
            rows.append((f"{lead}{names[step.lane]:<{name_width}}", first, where))
            rows += [(" " * (len(lead) + name_width), phrase, "") for phrase in rest]
        column = room - max(map(len, places.values()), default=0) - 2
        column = min(column, max((len(text) for _, text, _ in rows), default=0))
        return [
            f"{lead}  {text:<{column}}  {where if in_full or len(text) <= column else ''}"
            for lead, text, where in rows
        ]

    def _key_phrases(self, step: Step, room: int) -> list[str]:
        """Notes say what a step's messages and declarations would only hint at."""
        end, notes = self.teller.story.end, _notes(step)
        if end.kind == "invariant" and step.number == end.step and not notes:
            return [f"finds {end.name} broken"]
        if notes:
            asked = [
                event
                for event in step.events
                if event.kind == "receive" and not self.teller.message(event).reply
            ]
            kept = weightiest(notes, 1 if asked else _MOST_EVENTS_PER_STEP)
            step = attrs.evolve(step, events=asked[:1] + kept)
        if self.width < WIDTH:  # Rather a second line than a name that is cut beyond recognition.
            return _wrapped(self.teller.phrases(step, 2 * room - 10, _MOST_EVENTS_PER_STEP), room)
        phrases = self.teller.phrases(step, room, _MOST_EVENTS_PER_STEP)
        return [shorten(phrase, room) for phrase in phrases]

    def _mark(self, step: Step) -> str:
        end = self.teller.story.end
        if end.failed and step.number == end.step:
            return "!"
        return "*" if step.number == self.deciding else ">" if step.number in self.racing else " "

    def _where(self, step: Step) -> str:
        place = self.teller.place(step)
        return "" if place is None else self.teller.story.places[place].short

    def sources(self, steps: list[Step]) -> list[str]:
        story = self.teller.story
        places: Counter[int] = Counter()
        for step in steps:
            if (place := self.teller.place(step)) is not None and place != story.end.place:
                places[place] += len(steps) if step.number == self.deciding else 1
        shown = [place for place, _ in places.most_common(_MOST_SOURCE_LINES)]
        shown.sort(key=lambda place: (story.places[place].file, story.places[place].line))
        return [""] * bool(shown) + [f"  {_source(story, p, self.width - 2)}" for p in shown]


def _notes(step: Step) -> list[Event]:
    return [event for event in step.events if event.kind in ("note", "bounce") or event.fault]


def _only_talks(step: Step) -> bool:
    kinds = {event.kind for event in step.events}
    return bool(kinds) and kinds <= {"send", "receive", "read", "write", "spawn"}


def _source(story: Story, place: int, width: int = WIDTH) -> str:
    return shorten(f"{story.places[place].short}  {story.places[place].code}", width)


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
            place = _source(story, wait.place) if with_code else story.places[wait.place].short
            where = f", at {place}"
        lines.append(f"  {story.name(wait.lane)} {doing}{where}")
    if len(story.waits) > _MOST_WAITS:
        lines.append(f"  and {count(len(story.waits) - _MOST_WAITS, 'more task')}")
    if story.cycle:
        names = [story.name(lane) for lane in story.cycle[:_MOST_WAITS]]
        if len(story.cycle) > _MOST_WAITS:
            names.append(count(len(story.cycle) - _MOST_WAITS, "more task"))
        lines.append(f"  cycle: {' -> '.join([*names, names[0]])}")
    return lines


def _trio_line(trace: Trace) -> list[str]:
    if not trace.trio_runs:
        return []
    runs = count(trace.trio_runs, "run")
    if trace.trio_failures:
        return [f"Trio's own batches reach this too: in {trace.trio_failures} of {runs}."]
    return [f"Trio's own batches were not seen to reach this, in {runs}."]


def replay_line(trace: Trace, file: Path | None) -> list[str]:
    if file is None:
        return []
    path = shlex.quote(str(file))
    if trace.test:
        return [f"Replay: pytest --hocket-replay={path}"]
    if trace.reference is None:
        return [f"Replay: hocket.replay({str(file)!r}, {trace.target})"]
    return [f"Replay: hocket replay {path}"]
