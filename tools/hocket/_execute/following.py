"""Runs a recorded schedule again, exactly or not at all."""

from collections.abc import Mapping

from hocket._data.schedule import CLOCK, EARLY_CLOCK, Recording, Schedule, steps_in
from hocket._data.story import Lane, Story
from hocket._data.text import describe
from hocket._engine import Ending, Observer, Opportunity, Run, Scheduler, Strand, drive_through
from hocket._execute.harness import Harness
from hocket._observe.narrator import Narrator


class Diverged(Exception):
    def __init__(self, step: int, reason: str) -> None:
        super().__init__(f"at step {step:,}, {reason}")


class Follower(Scheduler):
    """Takes the steps of `schedule`. Choices that come after its end are left to `then`."""

    findings = ("diverged",)

    def __init__(
        self,
        schedule: Schedule,
        lanes: Mapping[str, Lane],
        then: Scheduler | None = None,
        deviates: bool = True,
    ) -> None:
        self._schedule, self._lanes, self._then, self._deviates = schedule, lanes, then, deviates
        self.diverged: Diverged | None = None

    @property
    def _next(self) -> str | int | None:
        position = len(self.strands.schedule)
        return self._schedule[position] if position < len(self._schedule) else None

    def pick(self, woken: list[Strand]) -> Strand | None:
        strands, path = self.strands, self._next
        if not isinstance(path, str):
            self._diverge(strands.steps, "the program makes fewer choices than it did")
        elif path == CLOCK:
            if strands.busy():
                name = self._name(strands.ready()[0].path)
                self._diverge(strands.steps + 1, f"every task should be blocked, but {name} is not")
        elif path == EARLY_CLOCK:
            if strands.busy():
                return strands.find(path)
            self._diverge(strands.steps + 1, "a timer should fire early, but none can")
        elif problem := self._problem(path, strand := strands.named.get(path)):
            self._diverge(strands.steps + 1, f"{self._name(path)} should step, but {problem}")
        else:
            return strand
        return None

    def choose(self, options: int) -> int:
        if (index := self._next) is None and self._then is not None:
            return self._then.choose(options)
        if isinstance(index, int) and 0 <= index < options:
            return index
        self._diverge(self.strands.steps, "the program offers a choice that it did not")
        return 0

    def deviate(self, opportunity: Opportunity) -> int:
        if self._next is None and self._then is not None:
            return self._then.deviate(opportunity) if self._deviates else 0
        return self.choose(opportunity.options)

    def overtime(self) -> Scheduler | None:
        return self._then

    def _problem(self, path: str, strand: Strand | None) -> str | None:
        lane = self._lanes.get(path)
        if strand is None:
            return "it does not exist"
        if lane is not None and lane.function != strand.function:
            return f"that task now runs {strand.function}, not {lane.function}"
        if not self.strands.can_step(strand):
            return "it is blocked" if strand.task or strand.threaded else "it has ended"
        return None

    def _name(self, path: str) -> str:
        if path in self._lanes:
            return self._lanes[path].name
        strand = self.strands.find(path)
        return f"{strand.function} (task {path})" if strand else f"task {describe(path, 60, str)}"

    def _diverge(self, step: int, reason: str) -> None:
        self.diverged = self.diverged or Diverged(step, reason)
        self.strands.abandon()


def follow(
    harness: Harness,
    recording: Recording,
    observer: Observer | None = None,
    lanes: Mapping[str, Lane] | None = None,
) -> Run:
    """Raises `Diverged` unless the program takes just the recorded steps. It may end otherwise."""
    follower = Follower(recording.schedule, lanes or {})
    steps = steps_in(recording.schedule)

    def make_run() -> tuple[Run, bool]:
        with harness.begin(follower, recording.random_seed, observer) as run:
            drive_through(run, follower, steps)
            cut_short = run.ending is None
            if recording.kind == "livelock":
                run.end(Ending("livelock", recording.message, loop_from=recording.loop_from))
        return run, cut_short

    run, cut_short = harness.apart(make_run, follower, observer)
    if follower.diverged is not None:
        raise follower.diverged
    if len(run.strands.schedule) < len(recording.schedule):
        assert run.ending is not None
        how = f" ({run.ending.message})" if run.ending.failed else ""
        raise Diverged(run.steps, f"the program ends{how}, but it took {steps:,} steps before")
    if cut_short and recording.kind not in ("livelock", "abandoned"):
        raise Diverged(steps + 1, f"the program goes on, but it ended before ({recording.message})")
    return run


def narrate(
    harness: Harness,
    recording: Recording,
    lanes: Mapping[str, Lane] | None = None,
    variables: bool = False,
) -> tuple[Run, Story]:
    narrator = Narrator(harness.roots if variables else (), steps_in(recording.schedule))
    run = follow(harness, recording, narrator, lanes)
    return run, narrator.story
