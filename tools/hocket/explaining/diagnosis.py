"""Turns a failing run into a shrunk, explained and saved failure."""

import os
import time
from pathlib import Path

import attrs

from hocket.explaining.calm import calm_passing
from hocket.explaining.nearest import nearest_passing
from hocket.explaining.shrinking import shrink
from hocket.loading import is_file
from hocket.result import Failure
from hocket.running.determinism import check_rehearsal, check_repeats, checked_story
from hocket.running.following import Recording
from hocket.running.stage import Stage
from hocket.sampling.sampler import Sampler
from hocket.tally import Found
from hocket.traces import trace as traces
from hocket.traces.story import Story
from hocket.traces.trace import Nearest, Trace

_TRIO_RUNS, _TRIO_STEPS, _TRIO_SECONDS = 200, 100_000, 3.0


def diagnose(stage: Stage, found: Found, thorough: bool) -> Failure:
    recording = found.first
    check_rehearsal(stage)
    if thorough:
        check_repeats(stage, recording)
        recording = shrink(stage, recording)
    run, story = checked_story(stage, recording)
    trace = trace_of(stage, recording, story)
    if thorough:
        runs, failures = _try_trio_batches(stage, recording)
        nearest = find_nearest(stage, recording, story)
        trace = attrs.evolve(trace, trio_runs=runs, trio_failures=failures, nearest=nearest)
    end, error = story.end, run.error
    return Failure(end.kind, end.name, end.message, found.count, save(stage, trace), trace, error)


def trace_of(stage: Stage, recording: Recording, story: Story) -> Trace:
    target, settings = stage.target, stage.settings
    return Trace(
        target=target.name,
        reference=target.reference,
        flaw=target.flaw,
        parameters=dict(target.parameters),
        test=dict(target.test),
        faults=list(settings.faults),
        seed=settings.seed,
        random_seed=recording.random_seed,
        story=story,
    )


def save(stage: Stage, trace: Trace) -> Path | None:
    folder = stage.settings.out
    if folder is None:
        return None
    source, _, name = (trace.reference or "").rpartition(":")
    if is_file(source):
        relative = Path(os.path.relpath(Path(source).resolve(), folder.resolve())).as_posix()
        trace = attrs.evolve(trace, reference=f"{relative}:{name}")
    return traces.save(trace, folder)


def find_nearest(stage: Stage, failing: Recording, story: Story) -> Nearest | None:
    passing = nearest_passing(stage, failing, story.end.step) or calm_passing(stage, failing)
    if passing is None:
        return None
    step = 0
    for one, other in zip(failing.schedule, passing.schedule, strict=False):
        step += isinstance(one, str)
        if one != other:
            break
    return Nearest(step, checked_story(stage, passing)[1])


def _try_trio_batches(stage: Stage, failing: Recording) -> tuple[int, int]:
    sampler = Sampler(stage, "trio")
    deadline = time.monotonic() + _TRIO_SECONDS
    runs = failures = steps = 0
    while runs < _TRIO_RUNS and steps < _TRIO_STEPS and time.monotonic() < deadline:
        run = sampler.run(runs)
        runs, steps = runs + 1, steps + run.steps
        failures += Recording.of(run).signature == failing.signature
    return runs, failures
