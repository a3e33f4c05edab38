"""Makes one move: repeats the schedule so far, lets the move pick, and stops at the next choice."""

from collections.abc import Sequence
from functools import partial

import attrs

from hocket._boundary import Shown
from hocket._data.schedule import CLOCK, EARLY_CLOCK, Recording, Schedule, steps_in
from hocket._data.story import Step, Story
from hocket._data.text import describe
from hocket._engine import Opportunity, Scheduler, Strand
from hocket._execute.fairness import finish_fairly
from hocket._execute.resuming import Resumed
from hocket._explain.oldest_first import age
from hocket._explain.variables import with_variables
from hocket._observe.narrator import Narrator
from hocket.play.moves import Move
from hocket.play.variables import Variables, variables_of

_STEPS_IN_A_MOVE = 200  # A guess, by which the tracer shares out its budget.
_NAMES = {CLOCK: "clock", EARLY_CLOCK: "early clock"}


@attrs.frozen
class Question:
    """A `hocket.choose` that waits for the player, in the middle of a step."""

    lane: str
    name: str
    options: Sequence[object]

    def __reduce__(self) -> tuple[object, ...]:
        """The options may be objects that stay in the run's own process."""
        shown = self.options if type(self.options) is range else list(map(Shown.of, self.options))
        return Question, (self.lane, self.name, shown)


@attrs.frozen
class Position:
    schedule: Schedule
    story: Story
    options: list[str]  # The paths of the strands that can step.
    question: Question | None
    recording: Recording  # Up to the last whole step.
    variables: Variables

    @property
    def over(self) -> bool:
        return self.story.end.kind != "abandoned"

    def name(self, path: str) -> str:
        return _NAMES.get(path) or self.story.name(path)

    def answer(self, index: int) -> str:
        assert self.question is not None
        return describe(self.question.options[index], 60)


def after(harness: Resumed, move: Move) -> Position:
    """The position to which `move` leads from the harness's prefix."""
    return harness.apart(partial(_after, harness, move), move)


def _after(harness: Resumed, move: Move) -> Position:
    player = _Player(move)
    watcher = _Watcher(harness, move)
    with harness.begin(player, harness.random_seed, watcher) as run:
        harness.drive(run, player, harness.settings.max_steps)
        if run.ending is None:
            finish_fairly(harness, run, harness.settings.max_steps)
    story, recording = with_variables(watcher.story.without_bookkeeping()), run.recording
    if player.asks:
        # The step went on with a made-up answer, so none of it counts.
        whole = max(i for i, entry in enumerate(run.strands.schedule) if isinstance(entry, str))
        story = attrs.evolve(story, steps=story.steps[:-1])
        recording = attrs.evolve(recording, schedule=run.strands.schedule[:whole])
        return Position(run.strands.schedule[:-1], story, [], watcher.question, recording, {})
    if not story.end.failed:
        move.check(player.taken)
    return Position(run.strands.schedule, story, player.options, None, recording, watcher.variables)


class _Player(Scheduler):
    def __init__(self, move: Move) -> None:
        self._move = move
        self._moving = True
        self.taken = 0
        self.options: list[str] = []
        self.asks = False

    def pick(self, woken: list[Strand]) -> Strand | None:
        strands = self.strands
        options = [*(sorted(strands.ready(), key=age) or [strands.clock]), *strands.faults()]
        strand = self._move.pick(options, self.taken) if self._moving else None
        self._moving = strand is not None
        self.taken += self._moving
        if strand is None and len(options) > 1:
            self.options = [option.path for option in options]
            strands.abandon()
            return None
        strand = strand or options[0]
        return None if strand is strands.clock else strand

    def choose(self, options: int) -> int:
        index = self._move.choose()
        if index is None:
            self.asks = True
            self.strands.abandon()
        return index or 0

    def deviate(self, opportunity: Opportunity) -> int:
        """To ask at every receive and every send would drown the game."""
        return 0


class _Watcher(Narrator):
    question: Question | None = None

    def __init__(self, harness: Resumed, move: Move) -> None:
        self._harness, self._move, self._repeated = harness, move, steps_in(harness.prefix)
        super().__init__(harness.roots, self._repeated + _STEPS_IN_A_MOVE)

    # Each move repeats all the steps before it, so little is done for those that are not shown.

    def _wants_variables(self, step: Step) -> bool:
        return step.explored or not self._harness.focused

    def _note_state(self) -> None:
        if self._step.number >= self._repeated - 1:  # A question takes back the last step.
            super()._note_state()

    def step_ends(self, strand: Strand) -> None:
        super().step_ends(strand)
        self._move.saw(self._step, self._step.number > self._repeated)

    def run_ends(self) -> None:
        super().run_ends()
        self.variables = variables_of(self.run, self._harness.roots)

    def chose(self, name: str, options: Sequence[object], index: int) -> None:
        super().chose(name, options, index)
        self.question = Question(self._step.lane, describe(name, 200, str), options)
