"""Tries a failing schedule again, on the same inputs or on others."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import product

import attrs

from hocket._data.schedule import Recording, parent_path
from hocket._execute.following import Diverged, follow
from hocket._execute.harness import Harness
from hocket._execute.settings import Settings
from hocket._execute.targets import Target
from hocket._explain.plans import Move, Plan, Trials, path_of
from hocket._search.result import Result, Verdict
from hocket._search.search import Search, run_search

_SHIFTS = (1, -1, 2, -2, 3, -3)
_MOST_STEPS, _MOST_SECONDS = 50_000, 2.0


def retry(target: Target, failing: Recording, settings: Settings) -> Result:
    options = attrs.asdict(settings, recurse=False)
    return run_search(lambda harness, _: _Retry(harness, failing), target, **options)


def retry_nearby(target: Target, failing: Recording, settings: Settings) -> Result:
    """For a program that has been edited, so that its tasks take a few steps more or fewer."""
    options = attrs.asdict(settings, recurse=False)
    return run_search(lambda harness, _: _Nearby(harness, failing), target, **options)


class _Retry(Search):
    def __init__(self, harness: Harness, failing: Recording) -> None:
        super().__init__(harness, None)
        self._failing = failing

    def search(self) -> Verdict:
        try:
            self.tally.count(follow(self.harness, self._failing))
        except Diverged:
            # Other inputs take other steps, so the schedule is followed only as far as it fits.
            trials = Trials(self.harness, self._failing, steps=0, seconds=0)
            _, nearest = trials.run(Plan.of(self._failing.schedule))
            with suppress(Diverged):
                self.tally.count(follow(self.harness, nearest))
        return "passed"


class _Nearby(_Retry):
    def search(self) -> Verdict:
        trials = Trials(self.harness, self._failing, _MOST_STEPS, _MOST_SECONDS)
        for plan in _shifted(Plan.of(self._failing.schedule)):
            recording = trials.run(plan)[1]
            if recording.kind not in ("returned", "abandoned") or trials.exhausted:
                with suppress(Diverged):
                    self.tally.count(follow(self.harness, recording))
                break
        return "passed"


def _shifted(plan: Plan) -> Iterator[Plan]:
    """Each strand alone, then each family of them, and then all."""
    yield plan
    paths = [path for path, steps in Counter(map(path_of, plan.order)).items() if steps > 1]
    families = [{it for it in paths if parent_path(it) == parent_path(path)} for path in paths]
    groups = dict.fromkeys(map(frozenset, [*({it} for it in paths), *families, paths]))
    for shift, group in product(_SHIFTS, groups):
        order: list[Move] = []
        for path, step in plan.order:
            if path not in group:
                order.append((path, step))
            else:  # Its first step stands for all those that have been added.
                order += [
                    (path, it) for it in range(step and step + shift, step + shift + 1) if it >= 0
                ]
        yield Plan(order, order, plan.choices)
