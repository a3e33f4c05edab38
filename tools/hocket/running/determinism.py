"""Refuses a program that behaves differently under the same schedule."""

import threading

from hocket.engine.in_turn import InTurn
from hocket.engine.observer import Observer
from hocket.engine.run import Run
from hocket.errors import Refused
from hocket.running.following import Diverged, Recording, follow, narrate
from hocket.running.stage import Stage
from hocket.strategies.profile import extents_of
from hocket.text import printable, shorten
from hocket.traces.narrator import KEPT_STEPS, Narrator
from hocket.traces.story import Step, Story

_SECONDS_FOR_A_LATE_THREAD = 0.5


def not_deterministic(difference: object) -> Refused:
    return Refused(
        f"The program behaves differently under the same schedule: {difference}. "
        "It may keep state between runs, or read the real time, os.urandom or a set's order."
    )


def rehearse(stage: Stage) -> None:
    """Runs the fixed order twice and compares the lines, since only a first run fills caches."""
    narrator = Narrator()
    recording = Recording.of(run_in_fixed_order(stage, narrator))
    try:
        run, again = narrate(stage, recording)
        _check_lines(narrator.story, again)
        _check_ending(recording, run)
    except Diverged as difference:
        raise not_deterministic(difference) from None


def run_in_fixed_order(stage: Stage, observer: Observer | None = None) -> Run:
    """Finds the marker, and gives the strategies their first profile."""
    scheduler = InTurn()
    with stage.begin(scheduler, 0, observer) as run:
        stage.drive(run, scheduler, stage.settings.max_steps)
        stage.rehearsal_extents = extents_of(run, stage.marked)
    stage.focused = run.marked
    stage.rehearsal = Recording.of(run)
    return run


def check_rehearsal(stage: Stage) -> None:
    """State that builds up over runs can make a failure repeat here, and in no other process."""
    if stage.rehearsal is not None:
        check_repeats(stage, stage.rehearsal)


def check_repeats(stage: Stage, recording: Recording) -> None:
    try:
        _check_ending(recording, follow(stage, recording))
    except Diverged as difference:
        raise not_deterministic(difference) from None


def checked_story(stage: Stage, recording: Recording) -> tuple[Run, Story]:
    """Narrates a run, and checks that a second telling passes through the same source lines."""
    try:
        run, story = narrate(stage, recording)
        _check_ending(recording, run)
        if story.length <= KEPT_STEPS:
            second_run, second = narrate(stage, recording)
            _check_lines(story, second)
            _check_ending(recording, second_run)
    except Diverged as difference:
        raise not_deterministic(difference) from None
    if story.end.failed and run.runner.trio_token and threading.active_count() > 1:
        # A thread holding the token may be about to call in, which virtual time did not wait for.
        stage.control.refused.wait(_SECONDS_FOR_A_LATE_THREAD)
        stage.control.check()
    return run, story


def _check_ending(recording: Recording, run: Run) -> None:
    again = Recording.of(run)
    # The text of a failure may hold a time or a temporary path, so only its signature counts.
    returned = recording.kind == "returned"
    if again.signature != recording.signature or (returned and again.message != recording.message):
        raise Diverged(run.steps, f"one run {_ended(recording)}, and the next {_ended(again)}")


def _ended(recording: Recording) -> str:
    verb = "returned" if recording.kind == "returned" else "failed with"
    return f"{verb} {printable(shorten(recording.message, 200))}"


def _check_lines(first: Story, second: Story) -> None:
    for one, other in zip(first.steps, second.steps, strict=True):
        if (before := _summary(first, one)) != (after := _summary(second, other)):
            name = first.name(one.lane)
            raise Diverged(one.number, f"{name} {before} in one run, and {after} in the next")


def _summary(story: Story, step: Step) -> str:
    where = "" if step.place is None else f" at {story.places[step.place].short}"
    actions = [event.kind for event in step.events if event.kind in ("send", "receive", "spawn")]
    return f"{step.then}{where}" + (f" after {', '.join(actions)}" if actions else "")
