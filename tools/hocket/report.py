"""The text that tells a person what a search found."""

import shlex
from collections import Counter

from hocket.engine.strand import HURRY
from hocket.result import Failure, Result
from hocket.story import Step, Story
from hocket.telling import Teller
from hocket.text import count, printable, shorten
from hocket.trace import Nearest, Trace

_MOST_STEP_LINES = 20
_MOST_EVENTS_PER_STEP = 3
_MOST_WAITS = 8
_MOST_SOURCE_LINES = 4
_WIDTH = 100


def report(result: Result, every_step: bool = False) -> str:
    lines = [_headline(result), *(f"  {line}" for line in result.message.splitlines())]
    if not result.failures or len(result.failures) > 1 or result.failures[0].count > 1:
        lines += _rates(result)
    if result.passing_trace:
        lines.append(f"  A passing run is saved as {result.passing_trace}")
    for failure in result.failures:
        lines += ["", *failure_lines(failure, every_step)]
    if every_step and result.replayed and not result.failures:
        lines += ["", *_steps(result.replayed, result.replayed.steps, None, every_step)]
    return "\n".join(printable(line).rstrip() for line in lines)


def _headline(result: Result) -> str:
    name = result.target + (f" --flaw {result.flaw}" if result.flaw else "")
    if result.verdict == "refused":
        return f"refused  {name}"
    effort = f"{count(result.runs, 'run')} in {result.seconds:.2f} s"
    return f"{result.verdict}  {name}  ({effort}, seed {result.seed})"


def _rates(result: Result) -> list[str]:
    def rate(runs: int) -> str:
        return f"{runs:,} of {count(result.runs, 'run')} ({runs / result.runs:.1%})"

    lines = [f"  {rate(f.count)}: {shorten(f.message, _WIDTH)}" for f in result.failures]
    for name, runs in result.sometimes.items():
        lines.append(f"  {rate(runs)}: {name}" if runs else f"  NEVER REACHED: {name}")
    if len(result.outcomes) > 1:
        lines.append(f"  {len(result.outcomes):,} distinct outcomes")
    return lines


def failure_lines(failure: Failure, every_step: bool = False) -> list[str]:
    trace = failure.details
    story, deciding = trace.story, trace.deciding_step
    lines = [f"{failure.kind}: {shorten(failure.message, 6 * _WIDTH)}"]
    if failure.kind in ("deadlock", "livelock"):
        lines += _waits(story)
    elif story.end.place is not None:
        lines.append(f"  at {_source(story, story.end.place)}")
    if HURRY in story.lanes and "timers" not in trace.faults and failure.kind != "livelock":
        lines.append("  Time was moved on, as the tasks had not blocked within --max-steps steps.")
    steps = story.steps
    if not every_step:
        room = 8 if failure.kind == "livelock" else max(14, _MOST_STEP_LINES + 2 - len(lines))
        steps = _steps_that_fit(story, deciding, room)
    switches = count(story.switches, "forced switch", "forced switches")
    faults = f" and {count(story.faults, 'fault or choice', 'faults or choices')}"
    size = f"{len(steps):,} of {count(story.length, 'step')}"
    if failure.kind != "livelock":
        size += f", with {switches}{faults if story.faults else ''}"
    lines += ["", f"{size}:", *_steps(story, steps, deciding, every_step)]
    lines += [*_sources(story, steps, deciding), ""]
    if trace.nearest is not None:
        lines.append(deciding_choice(story, trace.nearest))
    return lines + _trio_line(trace) + _replay_line(failure)


def _steps_that_fit(story: Story, deciding: int | None, room: int) -> list[Step]:
    ranked = Teller(story).steps_that_matter(deciding)[:room]
    while True:
        steps = sorted(ranked, key=lambda step: step.number)
        if len(ranked) <= 2 or len(_steps(story, steps, deciding, False)) <= room:
            return steps
        ranked.pop()


def _steps(story: Story, steps: list[Step], deciding: int | None, in_full: bool) -> list[str]:
    teller = Teller(story)
    names = {step.lane: shorten(story.name(step.lane), 22) for step in steps}
    name_width = max(map(len, names.values()), default=0)
    number_width = len(str(story.length))
    room = _WIDTH - name_width - number_width - 22
    rows = []
    for step in steps:
        phrases = (
            teller.phrases(step) if in_full else teller.phrases(step, room, _MOST_EVENTS_PER_STEP)
        )
        joined = "; ".join(phrases)
        first, *rest = [joined] if len(joined) <= room else phrases
        failing = story.end.failed and step.number == story.end.step
        mark = "!" if failing else "*" if step.number == deciding else " "
        lead = f"{mark} {step.number:>{number_width}}  {names[step.lane]:<{name_width}}"
        place = teller.place(step)
        rows.append((lead, first, "" if place is None else story.places[place].short))
        rows += [(" " * len(lead), phrase, "") for phrase in rest]
    width = min(room, max((len(text) for _, text, _ in rows), default=0))
    return [f"{lead}  {text:<{width}}  {where}" for lead, text, where in rows]


def _sources(story: Story, steps: list[Step], deciding: int | None) -> list[str]:
    teller = Teller(story)
    places: Counter[int] = Counter()
    for step in steps:
        if (place := teller.place(step)) is not None and place != story.end.place:
            places[place] += len(steps) if step.number == deciding else 1
    shown = [place for place, _ in places.most_common(_MOST_SOURCE_LINES)]
    shown.sort(key=lambda place: (story.places[place].file, story.places[place].line))
    return [""] * bool(shown) + [f"  {_source(story, place)}" for place in shown]


def _source(story: Story, place: int) -> str:
    return shorten(f"{story.places[place].short}  {story.places[place].code}", _WIDTH)


def _waits(story: Story) -> list[str]:
    def interest(index: int) -> tuple[bool, bool, bool]:
        wait = story.waits[index]
        return (
            wait.lane not in story.cycle,
            wait.waits_for == "its child tasks",
            bool(wait.waits_for),
        )

    lines = []
    for index in sorted(range(len(story.waits)), key=interest)[:_MOST_WAITS]:
        wait = story.waits[index]
        holders = shorten(", ".join(map(story.name, wait.holders)), 50)
        doing = f"waits for {wait.waits_for}" if wait.waits_for else "is still running"
        if holders:
            doing += (
                f" ({holders})" if wait.waits_for == "its child tasks" else f", held by {holders}"
            )
        where = "" if wait.place is None else f", at {_source(story, wait.place)}"
        lines.append(f"  {story.name(wait.lane)} {doing}{where}")
    if len(story.waits) > _MOST_WAITS:
        lines.append(f"  and {count(len(story.waits) - _MOST_WAITS, 'more task')}")
    if story.cycle:
        lines.append(f"  cycle: {' -> '.join(map(story.name, [*story.cycle, story.cycle[0]]))}")
    return lines


def deciding_choice(story: Story, nearest: Nearest) -> str:
    def step_of(told: Story) -> Step | None:
        return next((step for step in told.steps if step.number == nearest.parts_at), None)

    here, there = step_of(story), step_of(nearest.story)
    start = f"* The nearest passing run parts at step {nearest.parts_at}"
    if here is None or there is None:
        return f"{start}."
    if here.lane == there.lane:
        choices = [e for e in there.events if e.kind == "choose" and e not in here.events]
        choice = choices[0].text if choices else "otherwise"
        return f"{start}: there {story.name(here.lane)} chooses {choice}."
    return (
        f"{start}: there {nearest.story.name(there.lane)} goes next, not {story.name(here.lane)}."
    )


def _trio_line(trace: Trace) -> list[str]:
    if not trace.trio_runs:
        return []
    runs = count(trace.trio_runs, "run")
    if trace.trio_failures:
        return [f"Trio's own batches reach this too: in {trace.trio_failures} of {runs}."]
    return [f"Trio's own batches were not seen to reach this, in {runs}."]


def _replay_line(failure: Failure) -> list[str]:
    if failure.trace is None:
        return []
    path = shlex.quote(str(failure.trace))
    if failure.details.test:
        return [f"Replay: pytest --hocket-replay {path}"]
    if failure.details.reference is None:
        return [f"Replay: hocket.replay({str(failure.trace)!r}, {failure.details.target})"]
    return [f"Replay: hocket replay {path}"]
