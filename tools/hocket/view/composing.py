"""Chooses the rows, marks and lanes of a trace's diagrams."""

from collections import Counter, defaultdict
from hashlib import sha256
from itertools import permutations

import attrs

from hocket._data.schedule import CLOCK, EARLY_CLOCK, MAIN, is_fault, parent_path
from hocket._data.story import Step, Story
from hocket._data.text import count
from hocket._data.trace import Trace, file_stem
from hocket._explain.parting import deciding_choice, instead
from hocket._explain.race import explain, find_race, race_title, told_around
from hocket._explain.report import mishap_lines
from hocket._explain.telling import Teller
from hocket.view.diagram import Arrow, Banner, Diagram, Item, Label, Lifeline, Mark, Row
from hocket.view.items import every_item, stuck_waits
from hocket.view.selecting import key_steps
from hocket.view.sheets import MOST_LANES

_MOST_STEPS_IN_PLAY = 1_000
_COLUMNS_IN_PLAY = 24  # A player must find a task in the column where it was.

Callouts = dict[int, list[tuple[Mark, str]]]


@attrs.frozen
class Composition:
    """One run, in brief and in full."""

    teller: Teller
    key: Diagram
    full: Diagram
    opens_at: int


@attrs.frozen
class Composed:
    stem: str  # For the names of files. It differs from one trace to the next.
    title: str
    verdict: str
    detail: str
    cause: str
    run: Composition
    passing: Composition | None


def compose(trace: Trace) -> Composed:
    story, nearest = trace.story, trace.nearest
    flaw = [f"--flaw {trace.flaw}"] if trace.flaw else []
    settings = [f"--set {key}={value}" for key, value in trace.parameters.items()]
    title = " ".join([trace.target.rpartition("/")[2], *flaw, *settings])
    digest = sha256(repr((title, trace.random_seed, story.schedule)).encode()).hexdigest()
    stem = f"{file_stem(trace.target, trace.flaw)}-{digest[:8]}"
    ending = _ending(story)
    verdict, detail = ending.title, "; ".join(ending.lines)
    if nearest is None:
        run = _composition(told_around(None, story), {})
        return Composed(stem, title, verdict, detail, " ".join(mishap_lines(trace)), run, None)

    race, other = find_race(story, nearest), instead(story, nearest)
    here: Callouts = defaultdict(list)
    there: Callouts = defaultdict(list)
    choice = f"Deciding choice. In the passing run, {other}." if other else "Deciding choice."
    here[nearest.parts_at].append(("deciding", choice))
    there[nearest.parts_at].append(("deciding", "The two runs part here."))
    cause = " ".join(mishap_lines(trace)) or deciding_choice(story, nearest)
    if race is not None:
        cause = f"{race_title(nearest)}: {explain(race, story, nearest.story)}"
        texts = [f"{race_title(nearest)}: this comes too {when}" for when in ("early", "late")]
        for number, text in zip(race.steps, texts, strict=False):
            here[number].append(("race", text))
        texts = ["Here this comes first", "Here this comes second"]
        for number, text in zip(race.passing_steps, texts, strict=False):
            there[number].append(("race", text))
    run = _composition(told_around(race, story), here)
    passing = told_around(race, nearest.story, is_passing=True)
    return Composed(stem, title, verdict, detail, cause, run, _composition(passing, there, run))


def unmarked(story: Story) -> Diagram:
    """The latest explored steps of a run that is still being played."""
    teller = Teller(story)
    steps = [step for step in story.steps if step.explored][-_MOST_STEPS_IN_PLAY:]
    rows = _on_one_wire(story, [_row(step, every_item(teller, step), {}) for step in steps])
    lanes = list(dict.fromkeys(lane for row in rows for lane in row.lanes))
    ending = [] if story.end.kind == "abandoned" else [_ending(story)]
    return Diagram(_lifelines(story, lanes), [*rows, *ending], own_columns=_COLUMNS_IN_PLAY)


def _composition(story: Story, callouts: Callouts, like: Composition | None = None) -> Composition:
    story = story.without_bookkeeping()
    teller = Teller(story)
    callouts = defaultdict(list, callouts)
    for step in story.steps:
        if is_fault(step.lane):
            callouts[step.number].append(("fault", "Injected fault"))
        callouts[step.number] += [("fault", _sentence(event.text)) for event in step.mishaps]
    callouts = defaultdict(list, {number: marks for number, marks in callouts.items() if marks})
    racing = [n for n, marks in callouts.items() if any(mark == "race" for mark, _ in marks)]
    beside = list(like.key.lifelines) if like else []
    chosen = key_steps(teller, callouts, beside, like.teller.story.end.message if like else None)
    kept = {*callouts, story.end.step}
    key = [
        attrs.evolve(_row(step, items, callouts), rank=0 if step.number in kept else rank)
        for rank, (step, items) in enumerate(chosen, 1)
    ]
    key.sort(key=lambda row: row.number)
    full = [_row(step, every_item(teller, step), callouts) for step in story.steps]
    key, full = _on_one_wire(story, key), _on_one_wire(story, full)
    lanes = _arranged(key, beside)
    appearing = list(dict.fromkeys([*lanes, *(lane for row in full for lane in row.lanes)]))
    opens_at = min(racing or callouts, default=story.end.step)
    return Composition(
        teller,
        Diagram(_lifelines(story, lanes), _with_banners(story, key, fold_set_up=True)),
        Diagram(_lifelines(story, appearing), _with_banners(story, full, fold_set_up=False)),
        opens_at,
    )


def _row(step: Step, items: list[Item], callouts: Callouts) -> Row:
    return Row(step.number, step.lane, items, callouts.get(step.number, []))


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def _on_one_wire(story: Story, rows: list[Row]) -> list[Row]:
    """Each connection has wires of its own, which would crowd out the tasks."""
    wires = [path for path, lane in story.lanes.items() if lane.kind == "wire"]

    def moved(row: Row) -> Row:
        labels = [item for item in row.items if isinstance(item, Label)]
        return attrs.evolve(row, items=[attrs.evolve(label, lane=wires[0]) for label in labels])

    return [moved(row) if story.lanes[row.lane].kind == "wire" else row for row in rows]


def _arranged(rows: list[Row], like: list[str]) -> list[str]:
    """Orders the lanes so that arrows are short, or else as in the diagram beside this one."""
    lanes = list(dict.fromkeys(lane for row in rows for lane in row.lanes))
    if like:
        return sorted(lanes, key=[*like, *lanes].index)
    if len(lanes) > MOST_LANES:
        return lanes
    arrows = Counter(
        (item.source, item.target) for row in rows for item in row.items if isinstance(item, Arrow)
    )

    def length(order: tuple[str, ...]) -> int:
        return sum(n * abs(order.index(a) - order.index(b)) for (a, b), n in arrows.items())

    return list(min(permutations(lanes), key=length))


def _lifelines(story: Story, lanes: list[str]) -> dict[str, Lifeline]:
    born: dict[str, Step] = {}
    died: dict[str, int] = {}
    for step in story.steps:
        for lane in (step.lane, *step.woke):
            born.setdefault(lane, step)
        if step.then == "ends" and step.lane not in (CLOCK, EARLY_CLOCK):
            died[step.lane] = step.number
        died.update(dict.fromkeys(step.withdrew, step.number))
    if story.end.failed:  # A task that ends later does so because of the failure.
        died = {lane: number for lane, number in died.items() if number < story.end.step}

    def lifeline(lane: str) -> Lifeline:
        if story.lanes[lane].kind == "wire":
            return Lifeline("network", "", None)
        birth, parent = born.get(lane), parent_path(lane)
        is_task = story.lanes[lane].kind == "task"
        helper = is_task and birth and birth.explored and parent != MAIN and parent in story.lanes
        host = story.lanes[lane].host
        caption = f"for {story.name(_client(story, lane))}" if helper and not host else ""
        return Lifeline(story.name(lane), caption, died.get(lane), host)

    groups: defaultdict[object, list[str]] = defaultdict(list)
    for lane in lanes:
        groups[story.lanes[lane].host or (lane,)].append(lane)
    return {lane: lifeline(lane) for group in groups.values() for lane in group}


def _client(story: Story, lane: str) -> str:
    """The ancestor that the main task started."""
    while (parent := parent_path(lane)) and parent != MAIN and parent in story.lanes:
        lane = parent
    return lane


def _with_banners(story: Story, rows: list[Row], fold_set_up: bool) -> list[Row | Banner]:
    banners = [_ending(story)]
    explored = next((step.number for step in story.steps if step.explored), 1)
    if fold_set_up and explored > 1:
        title = f"{count(explored - 1, 'step')} of set-up"
        banners.append(Banner("fold", 1, title, rank=len(rows) + 1))
    for before, step in zip(story.steps, story.steps[1:], strict=False):
        if (gap := step.number - before.number - 1) > 0:
            banners.append(Banner("fold", before.number + 1, f"{count(gap, 'step')} not recorded"))
    everything: list[Row | Banner] = [*rows, *banners]
    return sorted(everything, key=lambda row: row.number)


def _ending(story: Story) -> Banner:
    end = story.end
    if end.kind == "returned":
        return Banner("success", story.length, "The run passes", [f"It returns {end.message}"])
    if end.kind == "abandoned":
        return Banner("fold", story.length, "The trace stops before the program does")
    if end.kind == "invariant":
        detail = end.message.removeprefix(end.name).removeprefix(": ")
        return Banner(
            "failure", end.step, f"Invariant broken: {end.name}", [detail][: bool(detail)]
        )
    if end.kind == "exception":
        place = None if end.place is None else story.places[end.place]
        lines = [f"{place.short}  {place.code}"] if place else []
        return Banner("failure", end.step, end.message, lines)
    teller, waits = Teller(story), stuck_waits(story)
    lines = [
        f"{story.name(w.lane)} {teller.waiting(w.waits_for, w.holders)}"
        + ("" if w.place is None else f", at {story.places[w.place].short}")
        for w in waits
    ]
    return Banner("failure", end.step, end.kind.capitalize(), lines or [end.message])
