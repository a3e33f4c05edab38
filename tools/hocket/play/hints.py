"""Names a move that leads to a failure: onwards if one is known from here, and otherwise back."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

import attrs

from hocket._data.clock import real_seconds
from hocket._data.schedule import Recording, Schedule, parent_path, steps_in
from hocket._data.text import count
from hocket._execute.resuming import Resumed
from hocket._execute.sampler import Sampler
from hocket._explain.race import explain, find_race
from hocket._explain.shrinking import shrink
from hocket.play.game import Game
from hocket.play.moves import Finish, Follow, IllegalMove
from hocket.play.parsing import parse
from hocket.play.position import Position

_RUNS, _SECONDS, _SECONDS_ON_THE_WAY_BACK = 1_000, 5.0, 1.0


@attrs.frozen
class Hint:
    reason: str
    move: str = ""  # As the player would type it.


class Hinter:
    def __init__(self, game: Game, solution: Sequence[Hint] = ()) -> None:
        """A `solution` wins from the start, in strides that a teacher chose."""
        self._game = game
        self._solution = solution
        # Kept while the player stays on it, so that one hint after another arrives.
        self._win: Recording | None = None
        self._aim, self._aim_step = "", 0

    def hint(self) -> Hint:
        game, here = self._game, self._game.position
        if not here.over and game.after(here, Finish()).story.end.failed:
            return Hint("The damage is done.", "finish")
        for back, position in enumerate(reversed(game.positions)):
            if hint := self._from_solution(position):
                return _undo(back, "The lesson's way to win lies behind you.") if back else hint
        for back, position in enumerate(reversed(game.positions)):
            # Searching every position of a long game would take too long.
            searched = back & (back - 1) == 0 or back == game.moves
            seconds = _SECONDS if back in (0, game.moves) else _SECONDS_ON_THE_WAY_BACK
            if win := self._win_from(position, seconds * searched):
                if back:
                    return _undo(back, "No failure was found from here, but there was one earlier.")
                aim = f" One way: {self._aim}" if self._aim_step > here.story.length else ""
                return Hint(f"You can still win.{aim}", self._next_move(win.schedule))
        return Hint(f"No failure in up to {count(_RUNS, 'run')}. The program may be correct.")

    def _from_solution(self, start: Position) -> Hint | None:
        """Its next move for a player who is on it, or else its shortest ending that wins."""
        if hint := self._along_solution.get(tuple(start.schedule)):
            return hint
        for first in reversed(range(len(self._solution))):
            position = start
            try:
                for hint in self._solution[first:]:
                    position = self._game.after(position, parse(hint.move, position))
                    if position.story.end.failed:
                        return self._solution[first]
            except IllegalMove:
                continue
        return None

    @cached_property
    def _along_solution(self) -> dict[tuple[str | int, ...], Hint]:
        """By the schedule before each move. Empty if, after an edit, they do not win."""
        position, hints = self._game.positions[0], {}
        with suppress(IllegalMove):
            for hint in self._solution:
                hints[tuple(position.schedule)] = hint
                position = self._game.after(position, parse(hint.move, position))
                if position.story.end.failed:
                    return hints
        return {}

    def _win_from(self, position: Position, seconds: float) -> Recording | None:
        if position.over:
            return None
        if self._win is not None and _begins(self._win.schedule, position.schedule):
            return self._win
        harness = Resumed.after(self._game.harness, position.schedule, self._game.random_seed)
        harness.deviates = False  # A player is not offered splits or planned faults.
        sampler, deadline = Sampler(harness), real_seconds() + seconds
        for number in range(_RUNS):
            if real_seconds() >= deadline:
                break
            run = sampler.run(number)
            if run.ending is not None and run.ending.failed:
                self._win = shrink(harness, run.recording)
                self._take_aim(self._win)
                return self._win
        return None

    def _take_aim(self, win: Recording) -> None:
        trace = self._game.trace(win)
        race, self._aim_step = find_race(trace.story, trace.nearest), 0
        if race is not None and trace.nearest is not None:
            aim = explain(race, trace.story, trace.nearest.story)
            self._aim = f"{aim} It may take more than that, so ask again after each move."
            self._aim_step = race.early.step.number

    def _next_move(self, win: Schedule) -> str:
        """The longest move that stays on the winning schedule."""
        position = self._game.position
        entry = win[len(position.schedule)]
        if isinstance(entry, int):
            return str(entry + 1)
        moves = [*self._strides(entry, win), f"step {position.name(entry)}"]
        reached = {move: self._length_after(move, win) for move in moves}
        best = max(reached, key=reached.__getitem__)
        return best if reached[best] else str(position.options.index(entry) + 1)

    def _strides(self, lane: str, win: Schedule) -> Iterator[str]:
        position = self._game.position
        lanes = position.story.lanes
        if lane not in lanes or lanes[lane].kind not in ("task", "thread"):
            return
        yield f"run {position.name(lane)}"
        clients = [wait.lane for wait in position.story.waits if lane in wait.holders]
        leaders: dict[str, None] = {}
        for path in (lane, *clients):
            while path in lanes and path not in leaders:
                leaders[path] = None
                path = parent_path(path) or ""
        for path in leaders:
            name = position.name(path)
            follow = Follow(path, name)
            try:
                reached = self._game.after(position, follow).schedule
            except IllegalMove:
                continue
            yield f"follow {name}"
            pairs = enumerate(zip(reached, win, strict=False))
            shared = steps_in(win[: next((i for i, (a, b) in pairs if a != b), len(win))])
            if texts := [text for text, stop in follow.milestones.items() if stop.step <= shared]:
                yield f"follow {name} until {texts[-1]}"

    def _length_after(self, move: str, win: Schedule) -> int:
        here = self._game.position
        try:
            position = self._game.after(here, parse(move, here))
        except IllegalMove:
            return 0
        return len(position.schedule) if _begins(win, position.schedule) else 0


def _undo(moves: int, reason: str) -> Hint:
    return Hint(reason, "undo" if moves == 1 else f"undo {moves}")


def _begins(schedule: Schedule, prefix: Schedule) -> bool:
    return schedule[: len(prefix)] == prefix
