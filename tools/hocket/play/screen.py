"""Shows a position in a terminal's width and height."""

from hocket._data.schedule import CLOCK, EARLY_CLOCK
from hocket._data.story import CHILDREN, Step, Story, Wait
from hocket._data.text import columns, count, padded, shorten
from hocket._explain.highlights import steps_that_matter
from hocket._explain.telling import Teller, abridged, squeezed
from hocket.play.game import Game
from hocket.play.position import Position

_NAME_WIDTH = 36
_LINES_FOR_A_MESSAGE_AND_THE_PROMPT = 3
_ACTIONS = {
    "wire": "delivers",
    CLOCK: "moves on, as every task is blocked",
    EARLY_CLOCK: "fault: the next timer fires now",
    "cancel": "fault: cancels the scope",
    "timer": "is due",
    "shutdown": "cancels the system tasks",
    "thread": "hands over its result",
}

HELP = """\
NAME or NUMBER          take one step of that task; a part of the name will do
run NAME                step it until it blocks
follow NAME             run it with the tasks that it starts or asks
follow NAME until TEXT  the same, up to a message or note that contains TEXT
finish                  let the program end, the oldest task first
undo, undo N, restart   take back the last move, N moves or all
hint                    name a move that leads to a win
save                    write the run so far as a trace
quit"""


def screen(game: Game, width: int, height: int) -> list[str]:
    position = game.position
    teller = Teller(position.story)
    sections = {
        "menu": _question(position) if position.question else _menu(position, teller),
        "steps": ["What happened"],
        "state": _state(position),
        "waits": [] if position.question or position.over else _waits(position, teller),
    }
    since = game.steps_before_last_move
    new = [step for step in position.story.steps if step.number > since and step.explored]
    wanted = {name: len(lines) for name, lines in sections.items()}
    wanted["steps"] = len(new) + bool(new)
    room = _shared(wanted, height - 1 - _LINES_FOR_A_MESSAGE_AND_THE_PROMPT)
    sections["steps"] = _steps(teller, new, room["steps"] - 1, width) if new else []
    title = f"── {count(game.moves, 'move')}, {count(position.story.length, 'step')} "
    lines = [title.ljust(width - 1, "─")]
    for name in ("steps", "state", "waits", "menu"):
        lines += _cut(sections[name], room[name])
    return [shorten(line, width - 1) for line in lines]


def _shared(wanted: dict[str, int], lines: int) -> dict[str, int]:
    """Hands out lines in rounds, the first sections first, so that none crowds the rest out."""
    room = dict.fromkeys(wanted, 0)
    rounds = [("menu", 8), ("steps", 4), ("state", 7), ("waits", 3), ("steps", 8)]
    for name, most in [*rounds, *wanted.items()]:
        more = max(0, min(min(most, wanted[name]) - room[name], lines))
        room[name], lines = room[name] + more, lines - more
    return room


def _cut(lines: list[str], room: int) -> list[str]:
    if len(lines) <= room:
        return lines
    return [*lines[: room - 1], f"  and {len(lines) - room + 1:,} more"] if room > 2 else []


def _steps(teller: Teller, new: list[Step], room: int, width: int) -> list[str]:
    shown = new
    if len(new) > room:
        ranked = [step for step in steps_that_matter(teller) if step.number >= new[0].number]
        numbers = list(dict.fromkeys(step.number for step in [new[-1], *ranked, *reversed(new)]))
        shown = [step for step in new if step.number in numbers[: max(room, 0)]]
    names = [squeezed(teller.story.name(step.lane), _NAME_WIDTH) for step in shown]
    pad, digits = max(map(columns, names), default=0), len(str(new[-1].number))
    lines = ["What happened" + (f" ({len(shown)} of {len(new):,} steps)" * (shown != new))]
    for step, name in zip(shown, names, strict=True):
        lead = f"  {step.number:>{digits}} {padded(name, pad)}  "
        for most in (3, 2, 1):
            told = "; ".join(teller.phrases(step, width - len(lead) - 1, most))
            if len(lead + told) < width:
                break
        lines.append(lead + told)
    return lines


def _state(position: Position) -> list[str]:
    states = (step.state for step in reversed(position.story.steps) if step.state is not None)
    state = next(states, {})
    pad = max(map(len, state), default=0)
    lines = [f"  {title:<{pad}}  {'; '.join(values) or '-'}" for title, values in state.items()]
    return ["State", *lines] if lines else []


def blocked(story: Story) -> list[Wait]:
    """Those that wait for someone in particular first, then the latest to block."""
    blocked_at = {step.lane: step.number for step in story.steps if step.explored}

    def interest(wait: Wait) -> tuple[bool, bool, int]:
        return wait.waits_for == CHILDREN, not wait.holders, -blocked_at[wait.lane]

    return sorted((w for w in story.waits if w.waits_for and w.lane in blocked_at), key=interest)


def _waits(position: Position, teller: Teller) -> list[str]:
    story = position.story
    waits = blocked(story)
    lines = [f"  {story.name(w.lane)} {teller.waiting(w.waits_for, w.holders)}" for w in waits]
    return ["Blocked", *lines] if lines else []


def _menu(position: Position, teller: Teller) -> list[str]:
    if position.over:
        return [f"Nothing broke: the program returned {position.story.end.message}."]
    names = [squeezed(position.name(path), _NAME_WIDTH) for path in position.options]
    pad, doing = max(map(columns, names)), next_actions(position, teller)
    return ["Who goes next?"] + [
        f" {number:>2} {padded(name, pad)}  {doing.get(path, '')}".rstrip()
        for number, (path, name) in enumerate(zip(position.options, names, strict=True), 1)
    ]


def next_actions(position: Position, teller: Teller) -> dict[str, str]:
    """For each strand, the first message that waits for it, or else its source line."""
    story = position.story
    actions = {
        path: _ACTIONS.get(lane.kind, "fault: strikes now")
        for path, lane in story.lanes.items()
        if lane.kind != "task"
    }
    begun = {step.lane for step in story.steps}
    for wait in story.waits:
        if wait.lane not in begun:
            actions[wait.lane] = "has not begun"
        elif wait.place is not None:
            place = story.places[wait.place]
            actions[wait.lane] = f"{place.short}  {place.code}"
    for step in reversed(story.steps):
        for event in reversed(step.events):
            if event.kind == "send" and event.to and teller.message(event).received is None:
                actions[event.to] = (
                    f"has {shorten(abridged(event), 30)} from {story.name(step.lane)}"
                )
    return actions | _ACTIONS


def _question(position: Position) -> list[str]:
    question = position.question
    assert question is not None
    size = len(question.options)
    about = f": {question.name}" if question.name else ""
    return [f"{position.name(question.lane)} lets you choose one of {size:,}{about}"] + [
        f" {index + 1:>2} {position.answer(index)}" for index in range(min(size, 100))
    ]
