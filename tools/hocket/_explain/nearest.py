"""Finds the last moment at which one different decision would have let a failing run pass."""

from collections.abc import Iterator

from hocket._data.schedule import Recording, is_fault
from hocket._execute.harness import Harness
from hocket._execute.resuming import Resumed
from hocket._execute.sampler import Sampler
from hocket._explain.plans import MOST_ALTERNATIVES, Guide, Move, Plan, Trials, path_of

_STEPS, _SECONDS = 300_000, 5.0
_RUNS_BY_CHANCE = 32


def nearest_passing(harness: Harness, failing: Recording, last_step: int) -> Recording | None:
    if failing.kind == "livelock":
        return None
    trials = Trials(harness, failing, _STEPS, _SECONDS)
    guide, _ = trials.run(Plan.of(failing.schedule), notes_others=True)
    for plan in _variations(guide, last_step):
        if trials.exhausted:
            break
        _, recording = trials.run(plan)
        if recording.kind == "returned":
            return recording
    return None


def _variations(guide: Guide, last_step: int) -> Iterator[Plan]:
    """Plans that differ in one decision, the latest first. A fault comes before all others."""
    done = guide.done
    for move in reversed(guide.deviations):
        yield Plan(done.order, done.pauses, {**done.choices, move: 0})
    picks = {step: (position, others) for step, position, others in guide.other_picks}
    choices: dict[int, list[tuple[Move, int]]] = {}
    for step, move, options in guide.other_choices:
        choices.setdefault(step, []).append((move, options))
    for step in range(last_step, 0, -1):
        for move, options in reversed(choices.get(step, [])):
            for index in range(min(options, MOST_ALTERNATIVES)):
                if index != done.choices.get(move, 0):
                    yield Plan(done.order, done.pauses, {**done.choices, move: index})
        position, others = picks.get(step, (0, []))
        for other in others:
            replaced = done.order[position]
            skipped = (other, replaced) if is_fault(path_of(replaced)) else (other,)
            rest = [move for move in done.order[position:] if move not in skipped]
            order = [*done.order[:position], other, *rest]
            yield Plan(order, [*done.pauses, replaced], done.choices)


def passing_by_chance(harness: Harness, failing: Recording) -> Recording | None:
    """For where a timer must fire in mid-work. It keeps to the failing run as long as it can."""
    trials = Trials(harness, failing, _STEPS, _SECONDS)
    shortest, longest, found = 0, len(failing.schedule), None
    while longest - shortest > 1 and failing.kind != "livelock":
        length = (shortest + longest) // 2 if found else 0
        while length and not isinstance(failing.schedule[length], str):
            length -= 1  # A step keeps its choices.
        if found and length <= shortest:
            break
        sampler = Sampler(
            Resumed.after(harness, failing.schedule[:length], failing.random_seed), "auto"
        )
        for number in range(_RUNS_BY_CHANCE):
            trials.charge(run := sampler.run(number))
            if (recording := run.recording).kind == "returned" or trials.exhausted:
                break
        if recording.kind == "returned":
            found, shortest = recording, length
        elif found is None or trials.exhausted:
            break
        else:
            longest = length
    return found
