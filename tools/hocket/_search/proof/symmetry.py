"""Holds a program to its claim that some tasks are interchangeable, and draws the consequences.

Both are done by real runs in which the tasks have one another's steps.
"""

import re
from collections import Counter, deque
from collections.abc import Callable, Sequence
from functools import partial
from random import Random

import attrs

from hocket._data.errors import Refused
from hocket._data.schedule import Recording
from hocket._data.text import describe, printable
from hocket._engine import Permutation, Run, Symmetry, drive_through, symmetry_of
from hocket._execute.following import Diverged, Follower, follow
from hocket._execute.harness import Harness
from hocket._execute.sampler import Sampler
from hocket._search.proof.coverage import RANDOM_SEED, Coverage, outcome_of
from hocket._search.proof.isolation import without_address
from hocket._search.tally import MOST_OUTCOMES, Tally
from hocket._world.chance import PrivateRandom

_MOST_RUNS, _FEWEST_RUNS, _MOST_STEPS = 200, 20, 8_000
_STATES_IN_A_RUN = 3
_FEWEST_IMAGES, _RUNS_FOR_AN_IMAGE = 100, 20


def check_the_claim(harness: Harness, tally: Tally, is_late: Callable[[], bool]) -> None:
    """A run that fails on the way is counted as the failure that it is."""
    sampler, chance = Sampler(harness, random_seed=RANDOM_SEED), PrivateRandom(RANDOM_SEED)
    harness.states  # noqa: B018  All the runs must use the same names.
    runs = steps = 0
    while runs < _MOST_RUNS and (runs < _FEWEST_RUNS or steps < _MOST_STEPS) and not is_late():
        run = sampler.run(runs)
        runs, steps = runs + 1, steps + run.steps
        if run.groups and run.recording.kind != "livelock":
            _compare(harness, run, tally, chance)
        if tally.has_failed(harness.settings) or run.recording.kind in ("abandoned", "livelock"):
            return


def add_the_images(harness: Harness, coverage: Coverage) -> None:
    """Each outcome and failure that was found stands for those with the tasks in other parts."""
    tally, queue = coverage.tally, deque(coverage.ended_runs.values())
    outcomes, schedules = set(coverage.ended_runs), {(*it.schedule,) for it, _ in queue}
    spare = max(_FEWEST_IMAGES, tally.runs // _RUNS_FOR_AN_IMAGE)
    while queue and len(outcomes) < MOST_OUTCOMES and not tally.has_failed(harness.settings):
        recording, groups = queue.popleft()
        symmetry = symmetry_of(groups)
        for parts in symmetry.generators():
            if (key := (*(image := _image(recording, symmetry, parts)).schedule,)) in schedules:
                continue
            schedules.add(key)
            tally.count(run := _follow(harness, image, symmetry, parts))
            spare -= 1
            # More than is needed, for a last step that tells the tasks apart after all.
            if outcome_of(run) not in outcomes or spare > len(queue):
                queue.append((run.recording, groups))
            outcomes.add(outcome_of(run))


def _compare(harness: Harness, run: Run, tally: Tally, chance: Random) -> None:
    symmetry, parts = symmetry_of(run.groups), ()
    while parts in ((), symmetry.identity):
        parts = tuple(it for own in symmetry.ranges for it in chance.sample(own, len(own)))  # type: ignore[assignment]
    image = _image(run.recording, symmetry, parts)
    other = _follow(harness, image, symmetry, parts)
    for it in (run, other):
        if it.ending and it.ending.failed and it.ending.signature not in tally.failures:
            tally.count(it)
    if tally.has_failed(harness.settings):
        return
    ends = [Counter(re.findall(r"\w+", symmetry.masking[_end_of(it)])) for it in (run, other)]
    if ends[0] != ends[1]:
        raise _false(symmetry, parts, f"one run {_end_of(run)}, and the other {_end_of(other)}")
    steps = sorted(chance.sample(range(run.steps), min(run.steps, _STATES_IN_A_RUN)))
    held = [
        harness.apart(partial(_values_after, harness, it, steps, symmetry))
        for it in (run.recording, image)
    ]
    for step, one, another in zip(steps, *held, strict=True):
        if one != another:
            values = [[value for _, value in it] for it in (one - another, another - one)]
            shown = [describe(it[0], 60) for it in values if it and type(it[0]) is not bytes]
            what = f"holds {' and not '.join(shown)}" if shown else "stands at another line"
            raise _false(symmetry, parts, f"after step {step:,} one of the runs {what}")


def _image(recording: Recording, symmetry: Symmetry, parts: Permutation) -> Recording:
    moved = symmetry.moving(parts)
    return attrs.evolve(recording, schedule=[moved[it] for it in recording.schedule])


def _follow(harness: Harness, image: Recording, symmetry: Symmetry, parts: Permutation) -> Run:
    try:
        return follow(harness, image)
    except Diverged as difference:
        raise _false(symmetry, parts, str(difference)) from None


def _end_of(run: Run) -> str:
    recording = run.recording
    return f"returns {recording.message}" if recording.kind == "returned" else recording.signature


def _values_after(
    harness: Harness, recording: Recording, steps: Sequence[int], symmetry: Symmetry
) -> list[Counter[tuple[type, object]]]:
    """The numbers and texts in each of those states, in no order and with all the tasks alike."""
    follower, found = Follower(recording.schedule, {}), list[Counter[tuple[type, object]]]()
    with harness.begin(follower, recording.random_seed) as run:
        for step in steps:
            drive_through(run, follower, step)
            values = map(without_address, harness.states.values_in(run) if run.groups else ())
            found.append(Counter((type(it), symmetry.masking[it]) for it in values))
    return found


def _false(symmetry: Symmetry, parts: Permutation, difference: str) -> Refused:
    member = next(it for it in symmetry.identity if parts[it] != it)
    one, other = (symmetry.names[it] for it in (member, parts[member]))
    return Refused(
        printable(
            f"The tasks are not interchangeable: if {other!r} takes the steps of {one!r}, "
            f"{difference}. Give hocket.interchangeable all that goes with each, or leave it out."
        )
    )
