"""Refuses a program that behaves differently under the same schedule."""

import threading

from hocket._data.errors import Refused
from hocket._data.schedule import Recording, steps_in
from hocket._data.story import Story
from hocket._data.text import printable, shorten
from hocket._engine import Observer, RoundRobin, Run, Stuck
from hocket._execute.fairness import enough_steps
from hocket._execute.following import Diverged, follow
from hocket._execute.harness import Harness
from hocket._observe.narrator import KEPT_STEPS, Narrator
from hocket._observe.stops import Stops
from hocket.strategies.profile import Extents, extents_of

DIFFERED = "runs in one process differed under one schedule"  # A reason for forks.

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
    first = Stops()
    recording = run_in_fixed_order(harness, first).recording
    harness.leftovers.confirm()  # A change that is found later has all the runs made again.
    check_stops(harness, recording, first, Stops())


def run_in_fixed_order(harness: Harness, observer: Observer | None = None) -> Run:
    """Finds the marker, and gives the strategies their first profile."""

    def make_run() -> tuple[Run, Extents]:
        with harness.begin(scheduler := RoundRobin(), 0, observer) as run:
            run.enough_steps = enough_steps(harness.settings.max_steps)
            harness.drive(run, scheduler, harness.settings.max_steps)
            return run, extents_of(run.strands, harness.marked)

    run, harness.rehearsal_extents = harness.apart(make_run, observer)
    harness.focused = run.marker.owner is not None
    harness.rehearsal = run.recording
    return run


def check_rehearsal(harness: Harness) -> None:
    """State that builds up over runs can make a failure repeat here, and in no other process."""
    if harness.rehearsal is not None:
        check_repeats(harness, harness.rehearsal)


def check_repeats(harness: Harness, recording: Recording, observer: Observer | None = None) -> Run:
    try:
        _check_ending(recording, run := follow(harness, recording, observer))
    except Diverged as difference:
        raise not_deterministic(difference) from None
    return run


def checked_story(
    harness: Harness, recording: Recording, variables: bool = True
) -> tuple[Run, Story]:
    """Narrates a run, and checks that a second one passes through the same source lines."""
    story, first = None, Stops()
    if variables:
        run = check_repeats(harness, recording, first)
        story = _traced(harness, recording, first)
    if story is None:
        run = check_repeats(harness, recording, narrator := Narrator())
        story = narrator.story
        if story.length <= KEPT_STEPS:
            check_stops(harness, recording, narrator, Stops())
    if story.end.failed and run.took_calls and threading.active_count() > 1:
        # A thread holding the token may be about to call in, which virtual time did not wait for.
        harness.control.refused.wait(_SECONDS_FOR_A_LATE_THREAD)
        harness.control.check()
    return run, story


def check_twice(harness: Harness, recording: Recording) -> None:
    """As `checked_story` does, without the cost of narrating."""
    check_repeats(harness, recording, first := Stops())
    check_stops(harness, recording, first, Stops())


def check_stops(harness: Harness, recording: Recording, first: Stops, second: Stops) -> None:
    """`first` has watched the recorded run, and `second` watches it now."""
    check_repeats(harness, recording, second)
    for number, (one, other) in enumerate(zip(first.stops, second.stops, strict=False), 1):
        if one != other:
            reason = f"{one.function} {one} in one run, and {other} in the next"
            raise not_deterministic(Diverged(number, reason))


def _traced(harness: Harness, recording: Recording, first: Stops) -> Story | None:
    """None for a program that notices a tracer, which is no fault of the program's."""
    narrator = Narrator(harness.roots, steps_in(recording.schedule))
    try:
        check_stops(harness, recording, first, narrator)
    except (NotDeterministic, Stuck):
        harness.control.refusal = None
        return None
    return narrator.story


def _check_ending(recording: Recording, run: Run) -> None:
    again = run.recording
    # The text of a failure may hold a time or a temporary path, so only its signature counts.
    returned = recording.kind == "returned"
    if again.signature != recording.signature or (returned and again.message != recording.message):
        raise Diverged(run.steps, f"one run {_ended(recording)}, and the next {_ended(again)}")


def _ended(recording: Recording) -> str:
    verb = "returned" if recording.kind == "returned" else "failed with"
    return f"{verb} {printable(shorten(recording.message, 200))}"
