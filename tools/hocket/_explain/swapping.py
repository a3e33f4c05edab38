"""Finds the pair of operations whose order decides a failure, by running both orders.

A failing and a passing run differ in the order of many pairs, of which most are harmless. Bisecting
between them (Choi and Zeller, ISSTA 2002) gives two runs that differ in a single decision, of which
one still fails and one passes. The race is a pair that this decision swaps. If it swaps several,
each is put back in the passing run, and is cleared if the run still passes.
"""

from collections.abc import Callable
from itertools import islice

import attrs

from hocket._data.schedule import Recording, Schedule, steps_in
from hocket._data.story import Story
from hocket._data.trace import Nearest
from hocket._execute.determinism import checked_story
from hocket._execute.harness import Harness
from hocket._explain.oldest_first import in_order_of_age
from hocket._explain.pairs import Race, swapped_pairs
from hocket._explain.parting import spared_fault
from hocket._explain.plans import Move, Plan, Trials, path_of

_STEPS, _SECONDS = 600_000, 10.0  # Only a very long run or very slow steps come near these.
_MOST_PUT_BACK = 6

Test = Callable[[Recording], bool]
Bound = tuple[int, Recording]


def with_the_race_swapped(
    harness: Harness, failing: Recording, story: Story, passing: Recording
) -> Nearest:
    """The run that passes because the race goes the other way. With no race, `passing` itself."""
    swapper = _Swapper(harness, failing, story)
    if found := swapper.between(passing):
        return found
    # The nearest may pass by a fluke, far from the failing run's race. So try one in which no
    # task overtakes another.
    serial = in_order_of_age(harness, failing, 0).recording
    is_new = _passes(serial) and serial != passing
    nearest = swapper.nearest(passing)
    return (is_new and not spared_fault(story, nearest) and swapper.between(serial)) or nearest


class _Swapper:
    def __init__(self, harness: Harness, failing: Recording, story: Story) -> None:
        self._harness, self._failing = harness, failing
        self._trials = Trials(harness, failing, _STEPS, _SECONDS)
        self._stories = {tuple(failing.schedule): story}

    def _ends_otherwise(self, recording: Recording) -> bool:
        return recording.signature != self._failing.signature

    def nearest(self, passing: Recording) -> Nearest:
        return Nearest(_parts_at(self._failing, passing), self._story(passing), [])

    def between(self, passing: Recording) -> Nearest | None:
        # Another failure may lie between this one and a pass. Then its edge is the next best.
        for is_spared in (_passes, self._ends_otherwise):
            failing, spared = self._neighbours(passing, is_spared)
            if not self._ends_otherwise(failing) and not self._trials.exhausted:
                nearest = self.nearest(spared if _passes(spared) else passing)
                race = self._race(failing, spared, nearest)
                return attrs.evolve(nearest, race=list(race.address)) if race else None
        return None

    def _neighbours(self, passing: Recording, is_spared: Test) -> tuple[Recording, Recording]:
        """A run that is not spared and one that is, in which two steps have changed places."""
        # Which step of the passing run is the first that spares it?
        taken, failing, spared = self._bisect(
            lambda steps: _continued(_start(passing.schedule, steps), self._failing.schedule),
            is_spared,
            (_parts_at(self._failing, passing) - 1, self._failing),
            (steps_in(passing.schedule), passing),
        )
        base, order = failing.schedule, Plan.of(failing.schedule).order
        move = Plan.of(passing.schedule).order[min(taken, steps_in(passing.schedule) - 1)]
        # And how long can that step be put off?
        _, spared, failing = self._bisect(
            lambda steps: _continued([*_start(base, steps), path_of(move)], base),
            lambda recording: not is_spared(recording),
            (taken, spared),
            (order.index(move) if move in order else len(order), failing),
        )
        return failing, spared

    def _bisect(
        self, plan: Callable[[int], Plan], is_high: Test, low: Bound, high: Bound
    ) -> tuple[int, Recording, Recording]:
        """A number whose plan gives a run like the low one, while the next does not. And both."""
        while high[0] - low[0] > 1 and not self._trials.exhausted:
            middle = (low[0] + high[0]) // 2
            _, recording = self._trials.run(plan(middle))
            if is_high(recording):
                high = middle, recording
            else:
                low = middle, recording
        return *low, high[1]

    def _race(self, failing: Recording, spared: Recording, nearest: Nearest) -> Race | None:
        """Of the pairs that the two neighbours swap, and that the reported runs swap too."""
        story = self._story(self._failing)
        if spared_fault(story, nearest):
            return None
        swapped, step = self._swapped(failing, spared), _parts_at(failing, spared)
        here, there = (Plan.of(it.schedule).order[step - 1 : step] for it in (failing, spared))
        pairs = (it for it in swapped_pairs(story, nearest) if it.identity in swapped)
        inseparable = []  # Such as two uses of a variable under a lock, or within asyncio's queue.
        for race in islice(pairs, _MOST_PUT_BACK):
            pair = swapped[race.identity]
            if (back := self._put_back(pair, spared, failing)) is None:
                # If the decision is a `choose`, it may matter for any other reason.
                if here != there and (pair.passing_second or pair.early.begins_at == step):
                    inseparable.append(race)
            elif not self._ends_otherwise(back):
                # What is done under a lock says more than the taking of it.
                is_a_lock = race.early.event.kind == "acquire"
                return inseparable[0] if inseparable and is_a_lock else race
        return inseparable[0] if inseparable else None

    def _put_back(self, race: Race, spared: Recording, failing: Recording) -> Recording | None:
        """The spared run with the pair in the failing order. None if it cannot change by itself."""
        if race.passing_second is None:
            return None
        start, end = race.passing_first.begins_at - 1, race.passing_second.begins_at
        plan = _continued(_start(spared.schedule, end), failing.schedule)
        if not 0 <= start < end - 1:
            return None
        first, second = plan.order[start], plan.order[end - 1]
        between = sorted(plan.order[start:end], key=lambda move: path_of(move) == path_of(first))
        order = [*plan.order[:start], *between, *plan.order[end:]]
        guide, back = self._trials.run(attrs.evolve(plan, order=order))
        if not _comes_before(second, first, guide.done.order):
            return None
        # To send two messages in the other order is not yet to have them arrive in it.
        is_restored = not self._ends_otherwise(back) or race.identity in self._swapped(back, spared)
        return back if is_restored else None

    def _swapped(self, one: Recording, other: Recording) -> dict[object, Race]:
        nearest = Nearest(_parts_at(one, other), self._story(other))
        return {race.identity: race for race in swapped_pairs(self._story(one), nearest)}

    def _story(self, recording: Recording) -> Story:
        if (key := tuple(recording.schedule)) not in self._stories:
            self._stories[key] = checked_story(self._harness, recording)[1]
        return self._stories[key]


def _passes(recording: Recording) -> bool:
    return recording.kind == "returned"


def _comes_before(one: Move, other: Move, order: list[Move]) -> bool:
    return next((move for move in order if move in (one, other)), None) == one


def _parts_at(one: Recording, other: Recording) -> int:
    step = 0
    for here, there in zip(one.schedule, other.schedule, strict=False):
        step += isinstance(here, str)
        if here != there:
            break
    return step


def _start(schedule: Schedule, steps: int) -> Schedule:
    """So many steps, with their choices."""
    starts = (index for index, entry in enumerate(schedule) if isinstance(entry, str))
    return schedule[: next(islice(starts, steps, None), None)]


def _continued(start: Schedule, rest: Schedule) -> Plan:
    """Plays `start`, and then keeps to the order of `rest` as far as it can."""
    first, then = Plan.of(start), Plan.of(rest)
    order = list(dict.fromkeys([*first.order, *then.order]))
    pauses = [*order, *((path, number + 1) for path, number in first.order[-1:])]
    return Plan(order, pauses, then.choices | first.choices)
