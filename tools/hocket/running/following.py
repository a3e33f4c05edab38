"""Runs a recorded schedule again, exactly or not at all."""

from collections.abc import Mapping
from typing import Self

import attrs

from hocket.engine.ending import Ending
from hocket.engine.observer import Observer
from hocket.engine.run import Run, Schedule
from hocket.engine.strand import CLOCK, HURRY, Scheduler, Strand
from hocket.running.stage import Stage, livelock
from hocket.text import describe
from hocket.traces.narrator import Narrator
from hocket.traces.story import Lane, Story


@attrs.frozen
class Recording:
    """All that it takes to repeat a run, and how the run ended."""

    schedule: Schedule
    random_seed: int
    kind: str
    signature: str
    message: str

    @classmethod
    def of(cls, run: Run) -> Self:
        ending = run.ending
        assert ending is not None
        return cls(run.schedule, run.random_seed, ending.kind, ending.signature, ending.message)


class Diverged(Exception):
    def __init__(self, step: int, reason: str) -> None:
        super().__init__(f"at step {step:,}, {reason}")


class Follower(Scheduler):
    def __init__(self, schedule: Schedule, lanes: Mapping[str, Lane]) -> None:
        self._remaining = schedule[::-1]
        self._lanes = lanes
        self.diverged: Diverged | None = None

    @property
    def finished(self) -> bool:
        return not self._remaining

    def start(self, run: Run) -> None:
        self._run = run

    def pick(self, woken: list[Strand]) -> Strand | None:
        run = self._run
        path = self._remaining.pop()
        if not isinstance(path, str):
            self._diverge(run.steps, "the program makes fewer choices than it did")
        elif path == CLOCK:
            if run.busy():
                name = self._name(run.ready()[0].path)
                self._diverge(run.steps + 1, f"every task should be blocked, but {name} is not")
        elif path == HURRY:
            if run.busy():
                return run.hurry
            self._diverge(run.steps + 1, "a timer should fire early, but none can")
        elif problem := self._problem(path):
            self._diverge(run.steps + 1, f"{self._name(path)} should step, but {problem}")
        else:
            return run.strands[path]
        return None

    def choose(self, options: int) -> int:
        index = self._remaining.pop() if self._remaining else None
        if isinstance(index, int) and 0 <= index < options:
            return index
        self._diverge(self._run.steps, "the program offers a choice that it did not")
        return 0

    def _problem(self, path: str) -> str | None:
        strand, lane = self._run.strands.get(path), self._lanes.get(path)
        if strand is None:
            return "it does not exist"
        if lane is not None and lane.function != strand.function:
            return f"that task now runs {strand.function}, not {lane.function}"
        if not strand.ready:
            return "it is blocked" if strand.task else "it has ended"
        return None

    def _name(self, path: str) -> str:
        if path in self._lanes:
            return self._lanes[path].name
        strand = self._run.strands.get(path)
        return f"{strand.function} (task {path})" if strand else f"task {describe(path, 60, str)}"

    def _diverge(self, step: int, reason: str) -> None:
        self.diverged = self.diverged or Diverged(step, reason)
        self._run.end(Ending("abandoned"))


def follow(
    stage: Stage,
    recording: Recording,
    observer: Observer | None = None,
    lanes: Mapping[str, Lane] | None = None,
) -> Run:
    """Raises `Diverged` unless the program takes just the recorded steps. It may end otherwise."""
    follower = Follower(recording.schedule, lanes or {})
    steps = sum(isinstance(entry, str) for entry in recording.schedule)
    with stage.begin(follower, recording.random_seed, observer) as run:
        while run.ending is None and run.steps < steps:
            run.drive(follower, steps)
        cut_short = run.ending is None
        if recording.kind == "livelock":
            run.end(attrs.evolve(livelock(steps), message=recording.message))
    if follower.diverged is not None:
        raise follower.diverged
    if not follower.finished:
        assert run.ending is not None
        how = f" ({run.ending.message})" if run.ending.failed else ""
        raise Diverged(run.steps, f"the program ends{how}, but it took {steps:,} steps before")
    if cut_short and recording.kind not in ("livelock", "abandoned"):
        raise Diverged(steps + 1, f"the program goes on, but it ended before ({recording.message})")
    return run


def narrate(
    stage: Stage, recording: Recording, lanes: Mapping[str, Lane] | None = None
) -> tuple[Run, Story]:
    narrator = Narrator()
    run = follow(stage, recording, narrator, lanes)
    return run, narrator.story
