"""The positions played so far, and the trace that they make."""

import attrs

from hocket._data.schedule import Recording, Schedule
from hocket._data.trace import Trace
from hocket._execute.determinism import checked_story, rehearse
from hocket._execute.harness import Harness
from hocket._execute.resuming import Resumed
from hocket._explain.diagnosis import find_nearest, trace_of
from hocket.play.moves import IllegalMove, Move
from hocket.play.position import Position, after


class Game:
    def __init__(self, harness: Harness) -> None:
        rehearse(harness)
        self.harness = harness
        self.random_seed = harness.settings.seed % 2**32
        self.positions = [self._after([], Move())]

    @property
    def position(self) -> Position:
        return self.positions[-1]

    @property
    def moves(self) -> int:
        return len(self.positions) - 1

    @property
    def steps_before_last_move(self) -> int:
        return self.positions[-2].story.length if self.moves else 0

    def after(self, position: Position, move: Move) -> Position:
        """Where the move would lead. It is not made."""
        return self._after(position.schedule, move)

    def _after(self, schedule: Schedule, move: Move) -> Position:
        return after(Resumed.after(self.harness, schedule, self.random_seed), move)

    def make(self, move: Move) -> None:
        self.positions.append(self.after(self.position, move))

    def jump(self, schedule: Schedule) -> None:
        """Goes to the end of a schedule, in one move."""
        self.positions.append(self._after(schedule, Move()))

    def undo(self, moves: int = 1) -> None:
        if not self.moves:
            raise IllegalMove("There is no move to undo.")
        del self.positions[max(1, len(self.positions) - moves) :]

    def trace(self, recording: Recording | None = None) -> Trace:
        """By default, of the run as it was played, with nothing shrunk away."""
        recording = recording or self.position.recording
        _, story = checked_story(self.harness, recording)
        nearest = find_nearest(self.harness, recording, story) if story.end.failed else None
        return attrs.evolve(trace_of(self.harness, recording, story), nearest=nearest)
