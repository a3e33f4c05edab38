"""The frame that `explore` and `prove` share: budget, progress, refusal, Ctrl-C and the result."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from hocket.errors import Refused
from hocket.explaining.diagnosis import diagnose, save, trace_of
from hocket.result import Failure, Result, Verdict
from hocket.running.determinism import checked_story, rehearse
from hocket.running.stage import Stage, open_stage
from hocket.settings import Settings
from hocket.tally import Found, Tally
from hocket.targets import Parameter, Target, TargetLike, name_of, resolve
from hocket.text import count

_MOST_SHRUNK_FAILURES = 10
_MOST_STEPS_CHECKED_BY_LINE = 20_000
_SECONDS_BETWEEN_PROGRESS = 0.1


class Progress(NamedTuple):
    runs: int
    fraction: float  # Of the whole search. For `prove` it is an estimate.


OnProgress = Callable[[Progress], None]


class Search:
    """Subclasses write `search`, and count each run in `self.tally`."""

    def __init__(self, stage: Stage, on_progress: OnProgress | None) -> None:
        self.stage = stage
        self.settings = stage.settings
        self.tally = Tally()
        self.notes: list[str] = []
        self.started = self._next_progress = time.monotonic()
        self.seconds: float | None = None
        self.seconds_apart = 0.0  # Spent on cross-checks, which are not the search's own time.
        self._on_progress = on_progress

    def rehearse(self) -> None:
        rehearse(self.stage)

    def search(self) -> Verdict:
        """Returns the verdict that holds if the tally has no failure."""
        raise NotImplementedError

    def fraction(self) -> float:
        raise NotImplementedError

    def covered(self) -> str:
        return f"{count(self.tally.runs, 'run')} had no failure."

    @property
    def deadline(self) -> float:
        return self.started + (self.settings.seconds or inf)

    def progress(self) -> None:
        if self._on_progress is not None and (now := time.monotonic()) >= self._next_progress:
            self._next_progress = now + _SECONDS_BETWEEN_PROGRESS
            self._on_progress(Progress(self.tally.runs, self.fraction()))

    def stop_clock(self) -> None:
        if self.seconds is None:
            self.seconds = time.monotonic() - self.started - self.seconds_apart

    def result(self) -> Result:
        stage, tally = self.stage, self.tally
        passing_trace, interrupted = None, False
        try:
            self.rehearse()
            self.started = time.monotonic()
            verdict = self.search()
            self.stop_clock()
            passing_trace = self._check_a_pass()
        except KeyboardInterrupt:
            self.stop_clock()
            verdict, interrupted, stage.control.interrupted = "incomplete", True, False
            self.notes.append(
                "Stopped by Ctrl-C." + ("" if tally.failures else f" {self.covered()}")
            )
        failures = [
            self._diagnose(found, not interrupted and rank < _MOST_SHRUNK_FAILURES)
            for rank, found in enumerate(tally.failures.values())
        ]
        if stage.focused:
            self.notes.append("Set-up and teardown ran in one fixed order and were not explored.")
        return Result(
            target=stage.target.name,
            verdict="failed" if failures else verdict,
            seed=self.settings.seed,
            flaw=stage.target.flaw,
            runs=tally.runs,
            repeats=tally.repeats,
            steps=tally.steps,
            seconds=self.seconds or 0.0,
            extra_runs=max(0, stage.executions - tally.runs),
            outcomes=dict(tally.outcomes),
            sometimes=dict.fromkeys(stage.target.sometimes, 0) | dict(tally.sometimes),
            failures=failures,
            message=" ".join(self.notes),
            passing_trace=passing_trace,
            interrupted=interrupted,
        )

    def _check_a_pass(self) -> Path | None:
        passing, wanted = self.tally.passing(), self.settings.save_passing
        if passing is None:
            return None
        if wanted or (
            not self.tally.failures and len(passing.schedule) < _MOST_STEPS_CHECKED_BY_LINE
        ):
            _, story = checked_story(self.stage, passing)
            return save(self.stage, trace_of(self.stage, passing, story)) if wanted else None
        return None

    def _diagnose(self, found: Found, thorough: bool) -> Failure:
        if thorough and self.settings.shrink:
            with suppress(KeyboardInterrupt):  # The failure is still worth having as it is.
                return diagnose(self.stage, found, thorough=True)
            self.stage.control.interrupted = False
        return diagnose(self.stage, found, thorough=False)


def run_search(
    kind: type[Search],
    target: TargetLike | Target,
    flaw: str | None,
    parameters: Mapping[str, Parameter] | None,
    on_progress: OnProgress | None,
    options: Mapping[str, Any],
) -> Result:
    name = target.name if isinstance(target, Target) else name_of(target)
    refused = Result(target=name, verdict="refused", flaw=flaw)
    try:
        settings = Settings(**options)
        refused = attrs.evolve(refused, seed=settings.seed)
        if not isinstance(target, Target):
            target = resolve(target, flaw, parameters)
        with open_stage(target, settings) as stage:
            return kind(stage, on_progress).result()
    except Refused as refusal:
        return attrs.evolve(refused, message=str(refusal))
