"""Refuses a program that behaves differently under the same schedule."""

import threading

from hocket._core import Observer, RoundRobin, Run, Stuck
from hocket._data.errors import Refused
from hocket._data.schedule import Recording
from hocket._data.story import Step, Story
from hocket._data.text import printable, shorten
from hocket._execute.following import Diverged, follow, narrate
from hocket._execute.harness import Harness
from hocket._observe.narrator import KEPT_STEPS, Narrator
from hocket.strategies.profile import extents_of

_SECONDS_FOR_A_LATE_THREAD = 0.5


class NotDeterministic(Refused):
    pass


def not_deterministic(difference: object) -> Refused:
    return NotDeterministic(
        f"The program behaves differently under the same schedule: {difference}. "
        "It may keep state that Hocket cannot see, or depend on a memory address or a device."
    )


def rehearse(harness: Harness) -> None:
    """Runs the fixed order twice and compares the lines, since only a first run fills caches."""
    narrator = Narrator()
    recording = run_in_fixed_order(harness, narrator).recording
    try:
        _repeat(harness, recording, narrator.story)
    except Diverged as difference:
        raise not_deterministic(difference) from None


def run_in_fixed_order(harness: Harness, observer: Observer | None = None) -> Run:
    """Finds the marker, and gives the strategies their first profile."""
    scheduler = RoundRobin()
    with harness.begin(scheduler, 0, observer) as run:
        harness.drive(run, scheduler, harness.settings.max_steps)
        harness.rehearsal_extents = extents_of(run.strands, harness.marked)
    harness.focused = run.marker.owner is not None
    harness.rehearsal = run.recording
    return run


def check_rehearsal(harness: Harness) -> None:
    """State that builds up over runs can make a failure repeat here, and in no other process."""
    if harness.rehearsal is not None:
        check_repeats(harness, harness.rehearsal)


def check_repeats(harness: Harness, recording: Recording) -> None:
    try:
        _check_ending(recording, follow(harness, recording))
    except Diverged as difference:
        raise not_deterministic(difference) from None


def checked_story(
    harness: Harness, recording: Recording, variables: bool = True
) -> tuple[Run, Story]:
    """Narrates a run, and checks that a second telling passes through the same source lines."""
    try:
        run, story = narrate(harness, recording)
        _check_ending(recording, run)
        if variables and (traced := _traced(harness, recording, story)):
            story = traced
        elif story.length <= KEPT_STEPS:
            _repeat(harness, recording, story)
    except Diverged as difference:
        raise not_deterministic(difference) from None
    if story.end.failed and run.runner.trio_token and threading.active_count() > 1:
        # A thread holding the token may be about to call in, which virtual time did not wait for.
        harness.control.refused.wait(_SECONDS_FOR_A_LATE_THREAD)
        harness.control.check()
    return run, story


def _repeat(harness: Harness, recording: Recording, story: Story, variables: bool = False) -> Story:
    run, again = narrate(harness, recording, variables=variables)
    _check_lines(story, again)
    _check_ending(recording, run)
    return again


def _traced(harness: Harness, recording: Recording, story: Story) -> Story | None:
    """None for a program that notices a tracer, which is no fault of the program's."""
    try:
        return _repeat(harness, recording, story, variables=True)
    except (Diverged, Stuck):
        harness.control.refusal = None
        return None


def _check_ending(recording: Recording, run: Run) -> None:
    again = run.recording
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
