"""Turns a failing run into a shrunk, explained and saved failure."""

import os
from contextlib import suppress
from pathlib import Path

import attrs

from hocket._boundary import ask
from hocket._data import trace as traces
from hocket._data.clock import real_seconds
from hocket._data.schedule import Recording, steps_in
from hocket._data.story import Story
from hocket._data.trace import Nearest, Trace
from hocket._engine import Stuck
from hocket._execute.determinism import check_rehearsal, check_repeats, checked_story
from hocket._execute.following import Diverged, follow
from hocket._execute.harness import Harness
from hocket._execute.loading import is_file
from hocket._execute.sampler import Sampler
from hocket._explain.failure import Failure
from hocket._explain.nearest import nearest_passing, passing_by_chance
from hocket._explain.oldest_first import passing_in_order_of_age
from hocket._explain.report import replay_line
from hocket._explain.shrinking import shrink
from hocket._explain.swapping import with_the_race_swapped
from hocket._observe.narrator import Narrator

_OWN_RUNS, _OWN_STEPS, _OWN_SECONDS = 200, 100_000, 3.0
_OWN_FAILURES = 20  # Enough to tell how common it is.


def diagnose(harness: Harness, recording: Recording, count: int, thorough: bool) -> Failure:
    if recording != harness.rehearsal:  # Or else it is repeated below.
        check_rehearsal(harness)
    if thorough:
        check_repeats(harness, recording)
        recording = shrink(harness, recording)
    # A search that neither shrinks nor saves, such as a sweep's, is after the verdict alone.
    run, story = checked_story(harness, recording, thorough or harness.settings.out is not None)
    trace = trace_of(harness, recording, story)
    if thorough:
        runs, failures = (0, 0) if trace.is_plain else _try_the_own_order(harness, recording)
        nearest = find_nearest(harness, recording, story)
        trace = attrs.evolve(trace, trio_runs=runs, trio_failures=failures, nearest=nearest)
    end, error = story.end, run.error
    path, allowed = save(harness, trace), harness.settings.allow
    return Failure(end.kind, end.name, end.message, count, path, trace, error, allowed)


def trace_of(harness: Harness, recording: Recording, story: Story) -> Trace:
    target, settings = harness.target, harness.settings
    # Left out unless it matters, so that one seed gives one file.
    date = settings.model.wall_clock if "date" in harness.control.assumes else 0.0
    collects = harness.control.has_collected
    return Trace(
        target=target.name,
        reference=target.reference,
        loop=target.loop.name.lower(),
        is_plain=target.is_plain,
        flaw=target.flaw,
        parameters=dict(target.parameters),
        test=dict(target.test),
        faults=list(settings.faults),
        slack=settings.slack,
        seed=settings.seed,
        random_seed=recording.random_seed,
        model=attrs.evolve(settings.model, monotonic=0.0, wall_clock=date, collects=collects),
        story=story,
    )


def trace_of_stuck(harness: Harness, recording: Recording) -> str:
    """Saves the run up to a step that did not end, and returns a line that says where."""
    control, narrator = harness.control, Narrator()
    control.refusal, control.watchdog.suspect_step = None, steps_in(recording.schedule)
    with suppress(Stuck, Diverged):
        follow(harness, recording, narrator)
    control.refusal = control.watchdog.suspect_step = None
    trace = trace_of(harness, recording, narrator.story)
    lines = replay_line(trace, save(harness, trace), harness.settings.allow)
    return "".join(f"\n{line}" for line in lines)


def save(harness: Harness, trace: Trace) -> Path | None:
    folder = harness.settings.out
    if folder is None:
        return None
    source, _, name = (trace.reference or "").rpartition(":")
    if is_file(source):
        relative = Path(os.path.relpath(Path(source).resolve(), folder.resolve())).as_posix()
        trace = attrs.evolve(trace, reference=f"{relative}:{name}")
    return ask(traces.save, trace, folder)


def find_nearest(harness: Harness, failing: Recording, story: Story) -> Nearest | None:
    passing = (
        nearest_passing(harness, failing, story.end.step)
        or passing_in_order_of_age(harness, failing)
        or passing_by_chance(harness, failing)
    )
    return with_the_race_swapped(harness, failing, story, passing) if passing else None


def _try_the_own_order(harness: Harness, failing: Recording) -> tuple[int, int]:
    sampler = Sampler(harness, harness.loop.own_order)
    deadline = real_seconds() + _OWN_SECONDS
    runs = failures = steps = 0
    while runs < _OWN_RUNS and steps < _OWN_STEPS and real_seconds() < deadline:
        run = sampler.run(runs)
        runs, steps = runs + 1, steps + run.steps
        failures += run.recording.signature == failing.signature
        if failures == _OWN_FAILURES:
            break
    return runs, failures
