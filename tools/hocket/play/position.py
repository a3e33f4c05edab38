"""Makes one move: repeats the schedule so far, lets the move pick, and stops at the next choice."""

from collections.abc import Callable, Sequence

import attrs

from hocket.engine.ending import Ending
from hocket.engine.run import Run, Schedule
from hocket.engine.strand import CLOCK, HURRY, Scheduler, Strand
from hocket.explaining.calm import age
from hocket.play.moves import Move
from hocket.running.following import Recording
from hocket.running.resuming import Resumed
from hocket.text import describe
from hocket.traces.narrator import Narrator
from hocket.traces.story import Step, Story

_NAMES = {CLOCK: "clock", HURRY: "early clock"}


@attrs.frozen
class Question:
    """A `hocket.choose` that waits for the player, in the middle of a step."""

    lane: str
    name: str
    options: Sequence[object]


@attrs.frozen
class Position:
    schedule: Schedule
    story: Story
    options: list[str]  # The paths of the strands that can step.
    question: Question | None
    recording: Recording  # Up to the last whole step.

    @property
    def over(self) -> bool:
        return self.story.end.kind != "abandoned"

    def name(self, path: str) -> str:
        return _NAMES.get(path) or self.story.name(path)

    def answer(self, index: int) -> str:
        assert self.question is not None
        return describe(self.question.options[index], 60)


def after(stage: Resumed, move: Move) -> Position:
    """The position to which `move` leads from the stage's prefix."""
    player = _Player(move)
    repeated = sum(isinstance(entry, str) for entry in stage.prefix)
    watcher = _Watcher(lambda step: move.saw(step, step.number > repeated))
    with stage.begin(player, stage.random_seed, watcher) as run:
        player.start(run)
        stage.drive(run, player, stage.settings.max_steps)
        if run.ending is None:
            stage.finish_fairly(run, stage.settings.max_steps)
    story, recording = watcher.story, Recording.of(run)
    if player.asks:
        # The step went on with a made-up answer, so none of it counts.
        whole = max(i for i, entry in enumerate(run.schedule) if isinstance(entry, str))
        story = attrs.evolve(story, steps=story.steps[:-1])
        recording = attrs.evolve(recording, schedule=run.schedule[:whole])
        return Position(run.schedule[:-1], story, [], watcher.question, recording)
    if not story.end.failed:
        move.check(player.taken)
    return Position(run.schedule, story, player.options, None, recording)


class _Player(Scheduler):
    def __init__(self, move: Move) -> None:
        self._move = move
        self._moving = True
        self.taken = 0
        self.options: list[str] = []
        self.asks = False

    def start(self, run: Run) -> None:
        self._run = run

    def pick(self, woken: list[Strand]) -> Strand | None:
        run = self._run
        options = [*(sorted(run.ready(), key=age) or [run.clock]), *run.possible_faults()]
        strand = self._move.pick(options, self.taken) if self._moving else None
        self._moving = strand is not None
        self.taken += self._moving
        if strand is None and len(options) > 1:
            self.options = [option.path for option in options]
            run.end(Ending("abandoned"))
            return None
        strand = strand or options[0]
        return None if strand is run.clock else strand

    def choose(self, options: int) -> int:
        index = self._move.choose()
        if index is None:
            self.asks = True
            self._run.end(Ending("abandoned"))
        return index or 0


class _Watcher(Narrator):
    question: Question | None = None

    def __init__(self, on_step: Callable[[Step], None]) -> None:
        super().__init__()
        self._on_step = on_step

    def step_ends(self, strand: Strand) -> None:
        super().step_ends(strand)
        self._on_step(self._step)

    def chose(self, name: str, options: Sequence[object], index: int) -> None:
        super().chose(name, options, index)
        self.question = Question(self._step.lane, describe(name, 200, str), options)
