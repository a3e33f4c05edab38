"""A position of the game, as the data that the page draws."""

from typing import Any

from hocket._data.schedule import MAIN, parent_path
from hocket._data.story import REPLY
from hocket._explain.telling import Teller, abridged
from hocket.play.game import Game
from hocket.play.moves import Follow, IllegalMove, Milestone
from hocket.play.parsing import parse
from hocket.play.position import Position
from hocket.play.screen import blocked, next_actions
from hocket.play.variables import GLOBALS
from hocket.play.winning import is_won
from hocket.view.composing import unmarked
from hocket.view.drawing import draw
from hocket_playground.wording import ending

_MOST_LISTED = 100


def board(game: Game, file: str) -> dict[str, Any]:
    position = game.position
    story, question = position.story, position.question
    teller = Teller(story)
    states = (step.state for step in reversed(story.steps) if step.state is not None)
    end_place = story.end.place if story.end.failed else None
    return {
        "moves": game.moves,
        "steps": story.length,
        "since": game.steps_before_last_move,
        "schedule": position.schedule,
        "over": position.over,
        "failed": story.end.failed,
        "won": is_won(game),
        "ending": ending(story.end.kind, story.end.message),
        "line": _line(position, end_place, file),
        "question": question
        and {
            "text": f"{position.name(question.lane)} lets you choose: {question.name}",
            "answers": [
                position.answer(i) for i in range(min(len(question.options), _MOST_LISTED))
            ],
        },
        "tasks": [] if question else _tasks(position, teller, file),
        "state": {title: "; ".join(lines) or "none" for title, lines in next(states, {}).items()}
        | position.variables.get(GLOBALS, {}),
        "channels": _unread(teller),
        "drawing": draw(unmarked(story)),
    }


def stops(game: Game, name: str) -> list[dict[str, str]]:
    """What following the task would come to, in order."""
    follow = parse(f"follow {name}", game.position)
    if not isinstance(follow, Follow):
        raise IllegalMove("Answer the question first.")
    story = game.after(game.position, follow).story

    def told(stop: Milestone) -> str:
        who, what, to = story.name(stop.lane), abridged(stop.event), stop.event.to
        if stop.event.kind == "note":
            return f"{who} notes {what}"
        return f"{who} sends {what}" + (f" to {story.name(to)}" if to else "")

    found = [{"name": text, "told": told(stop)} for text, stop in follow.milestones.items()]
    return found[:_MOST_LISTED]


def _tasks(position: Position, teller: Teller, file: str) -> list[dict[str, Any]]:
    story = position.story
    waits, doing = {wait.lane: wait for wait in story.waits}, next_actions(position, teller)
    stuck = blocked(story) if story.end.kind in ("abandoned", "deadlock") else []
    doing |= {wait.lane: teller.waiting(wait.waits_for, wait.holders) for wait in stuck}
    stuck.sort(key=lambda wait: wait.lane == MAIN)
    parents = {parent_path(path) for path in waits}
    return [
        {
            "name": position.name(path),
            "doing": doing.get(path, ""),
            "ready": path in position.options,
            "isTask": path in waits,
            "leads": path in parents or (path in waits and waits[path].waits_for == REPLY),
            "idle": path in waits and not waits[path].holders and path not in parents,
            "line": _line(position, waits[path].place if path in waits else None, file),
            "variables": position.variables.get(path, {}),
        }
        for path in [*position.options, *(wait.lane for wait in stuck)][:_MOST_LISTED]
    ]


def _line(position: Position, index: int | None, file: str) -> int | None:
    place = None if index is None else position.story.places[index]
    return place.line if place and place.file == file else None


def _unread(teller: Teller) -> list[str]:
    name = teller.story.name
    return [
        f"{abridged(event)} from {name(step.lane)}" + (f" to {name(event.to)}" if event.to else "")
        for step in teller.story.steps
        for event in step.events
        if step.explored and event.kind == "send" and teller.message(event).received is None
    ][-_MOST_LISTED:]
