"""Searches from the player's position for a failure, and names a move that leads towards it."""

from hocket._data.clock import real_seconds
from hocket._data.schedule import Recording, Schedule
from hocket._data.text import count
from hocket._execute.sampler import Sampler
from hocket._explain.race import explain, find_race
from hocket._explain.shrinking import shrink
from hocket.play.game import Game
from hocket.play.moves import Advance, Finish, Follow, IllegalMove, Move
from hocket.play.position import after

_RUNS, _SECONDS = 1_000, 5.0


class Hinter:
    def __init__(self, game: Game) -> None:
        self._game = game
        # Kept while the player stays on it, so that one hint after another arrives.
        self._win: Recording | None = None
        self._aim, self._aim_step = "", 0

    def hint(self) -> str:
        game, played = self._game, self._game.position.schedule
        if after(game.from_here, Finish()).story.end.failed:
            return "The damage is done. Try: finish"
        if self._win is None or not _begins(self._win.schedule, played):
            runs, self._win = self._search()
            if self._win is None:
                advice = "Try: undo" if game.moves else "The program may be correct."
                return f"No failure in {count(runs, 'run')} from here. {advice}"
            self._take_aim(self._win)
        aim = f" One way: {self._aim}" if self._aim_step > game.position.story.length else ""
        return f"You can still win.{aim}\nTry: {self._next_move(self._win.schedule)}"

    def _take_aim(self, win: Recording) -> None:
        trace = self._game.trace(win)
        race, self._aim_step = find_race(trace.story, trace.nearest), 0
        if race is not None and trace.nearest is not None:
            self._aim = explain(race, trace.story, trace.nearest.story)
            self._aim_step = race.early.step.number

    def _search(self) -> tuple[int, Recording | None]:
        harness = self._game.from_here
        sampler, deadline, runs = Sampler(harness), real_seconds() + _SECONDS, 0
        while runs < _RUNS and real_seconds() < deadline:
            run = sampler.run(runs)
            runs += 1
            if run.ending is not None and run.ending.failed:
                return runs, shrink(harness, run.recording)
        return runs, None

    def _next_move(self, win: Schedule) -> str:
        """The longest move that stays on the winning schedule."""
        position = self._game.position
        entry = win[len(position.schedule)]
        if isinstance(entry, int):
            return str(entry + 1)
        name = position.name(entry)
        if position.story.lanes.get(entry) and position.story.lanes[entry].kind in (
            "task",
            "thread",
        ):
            moves = {f"run {name}": Advance(entry), f"follow {name}": Follow(entry, name)}
            reached = {text: self._length_after(move, win) for text, move in moves.items()}
            if reached[best := max(reached, key=reached.__getitem__)]:
                return best
        return f"step {name}"

    def _length_after(self, move: Move, win: Schedule) -> int:
        try:
            position = after(self._game.from_here, move)
        except IllegalMove:
            return 0
        return len(position.schedule) if _begins(win, position.schedule) else 0


def _begins(schedule: Schedule, prefix: Schedule) -> bool:
    return schedule[: len(prefix)] == prefix
