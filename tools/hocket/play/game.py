"""The positions played so far, and the trace that they make."""

import attrs

from hocket._data.schedule import Recording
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
        self._random_seed = harness.settings.seed % 2**32
        self._positions = [after(Resumed.after(harness, [], self._random_seed), Move())]

    @property
    def position(self) -> Position:
        return self._positions[-1]

    @property
    def moves(self) -> int:
        return len(self._positions) - 1

    @property
    def steps_before_last_move(self) -> int:
        return self._positions[-2].story.length if self.moves else 0

    @property
    def from_here(self) -> Resumed:
        return Resumed.after(self.harness, self.position.schedule, self._random_seed)

    def make(self, move: Move) -> None:
        self._positions.append(after(self.from_here, move))

    def undo(self) -> None:
        if not self.moves:
            raise IllegalMove("There is no move to undo.")
        self._positions.pop()

    def trace(self, recording: Recording | None = None) -> Trace:
        """By default, of the run as it was played, with nothing shrunk away."""
        recording = recording or self.position.recording
        _, story = checked_story(self.harness, recording)
        nearest = find_nearest(self.harness, recording, story) if story.end.failed else None
        return attrs.evolve(trace_of(self.harness, recording, story), nearest=nearest)
