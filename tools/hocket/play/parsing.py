"""Reads a move from a line that the player typed."""

from hocket._data.text import describe, shorten, unknown
from hocket.play.game import Game
from hocket.play.moves import Advance, Answer, Finish, Follow, IllegalMove, Move
from hocket.play.position import Position

_MOST_ANSWERS_BY_NAME = 1_000


def obey(line: str, game: Game) -> None:
    """Makes the move, or takes moves back."""
    verb, _, rest = line.partition(" ")
    if verb == "undo":
        if not (moves := _number(rest or "1")):
            raise IllegalMove("Say how many moves to take back, as in: undo 3")
        game.undo(moves)
    elif line == "restart":
        game.undo(game.moves)
    else:
        game.make(parse(line, game.position))


def parse(line: str, position: Position) -> Move:
    verb, _, rest = line.partition(" ")
    if position.over:
        raise IllegalMove("The program has ended. You can undo, save or quit.")
    if line == "finish":
        return Finish()
    if position.question is not None:
        return Answer(_answer(rest if verb == "choose" else line, position))
    if verb == "follow" and rest:
        name, _, until = rest.partition(" until ")
        path = _task(name, position)
        return Follow(path, position.name(path), until.strip())
    if verb == "run" and rest:
        return Advance(_option(rest, position))
    return Advance(_option(rest if verb == "step" and rest else line, position), steps=1)


def _answer(text: str, position: Position) -> int:
    assert position.question is not None
    size = len(position.question.options)
    if (number := _number(text)) is not None and 1 <= number <= size:
        return number - 1
    answers = [position.answer(index) for index in range(min(size, _MOST_ANSWERS_BY_NAME))]
    for index, answer in enumerate(answers):
        if text in (answer, answer.strip("'")):
            return index
    raise IllegalMove(f"{describe(text, 40)} is not an option. Answer with 1 to {size:,}.")


def _option(text: str, position: Position) -> str:
    path = _task(text, position)
    if path not in position.options:
        name = position.name(path)
        raise IllegalMove(f"{name} is blocked. To run those it waits for: follow {name}")
    return path


def _task(text: str, position: Position) -> str:
    """By its number in the menu, its name, or a part of the name that no other has."""
    text = text.strip()
    if (number := _number(text)) is not None:
        if not 1 <= number <= len(position.options):
            raise IllegalMove(f"There is no task {number}. Pick 1 to {len(position.options)}.")
        return position.options[number - 1]
    alive = [*position.options, *(wait.lane for wait in position.story.waits)]
    paths = {position.name(path): path for path in alive}
    if text in paths:
        return paths[text]
    part = text.casefold()
    matches = [name for name in paths if name.casefold().startswith(part)]
    matches = matches or [name for name in paths if part in name.casefold()]
    if len(matches) > 1:
        raise IllegalMove(f"{describe(text, 40)} could be: {shorten(', '.join(matches), 200)}.")
    if not matches:
        raise IllegalMove(unknown("task", shorten(text, 40), paths))
    return paths[matches[0]]


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 10 else None
