"""Holds a program to its claim that some tasks are interchangeable, and draws the consequences.

Both are done by real runs in which the tasks have one another's steps.
"""

import re
from collections import Counter, deque
from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest
from random import Random
from typing import Any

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
        is_long = run.recording.kind in ("abandoned", "livelock") and not run.was_stopped
        if is_long or tally.has_failed(harness.settings):
            return


def add_the_images(harness: Harness, coverage: Coverage, spare: int) -> None:
    """Each outcome and failure that was found stands for those with the tasks in other parts.

    It makes `spare` more runs than that takes, for a last step that tells them apart after all.
    """
    tally, queue = coverage.tally, deque(coverage.ended_runs.values())
    outcomes, schedules = set(coverage.ended_runs), {(*it.schedule,) for it, _ in queue}
    while queue and len(outcomes) < MOST_OUTCOMES and not tally.has_failed(harness.settings):
        recording, groups = queue.popleft()
        symmetry = symmetry_of(groups)
        for parts in symmetry.generators():
            if (key := (*(image := _image(recording, symmetry, parts)).schedule,)) in schedules:
                continue
            schedules.add(key)
            tally.count(run := _follow(harness, image, symmetry, parts))
            spare -= 1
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
    orders = {symmetry.identity: run.recording, parts: image}
    states = [
        harness.apart(partial(_states_after, harness, it, steps, by)) for by, it in orders.items()
    ]
    back = symmetry.renaming(tuple(map(parts.index, symmetry.identity)))
    for step, (one, is_in_order), (another, _) in zip(steps, *states, strict=True):
        if not is_in_order:
            one, another = (_in_no_order(it, symmetry) for it in (one, another))
        for own, its in zip_longest(one, another):
            # A constant may read like a task's name, and then only the image has had it changed.
            if own != its and not (type(own) in (str, bytes) and back[own] == its):
                is_plain = {type(own), type(its)} <= {int, str, bool}
                what = f"{describe(its, 60)} in place of {describe(own, 60)}" if is_plain else ""
                raise _false(
                    symmetry,
                    parts,
                    f"after step {step:,} the program holds {what or 'something else'}",
                )


def _in_no_order(tokens: list[Any], symmetry: Symmetry) -> list[Any]:
    """Its numbers and texts, with all the tasks alike."""
    return sorted(
        (symmetry.masking[it] for it in tokens if type(it) in (int, str, bytes, bool)), key=ascii
    )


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


def _states_after(
    harness: Harness, recording: Recording, steps: Sequence[int], order: Permutation
) -> list[tuple[list[Any], bool]]:
    follower, found = Follower(recording.schedule, {}), []
    with harness.begin(follower, recording.random_seed) as run:
        for step in steps:
            drive_through(run, follower, step)
            is_declared = sum(len(it.paths) for it in run.groups) == len(order)
            tokens, is_in_order = harness.states.recast(run, order) if is_declared else ([], True)
            found.append(([*map(without_address, tokens)], is_in_order))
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
