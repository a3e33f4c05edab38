"""Tries a failing schedule again, on the same inputs or on others."""

from contextlib import suppress

import attrs

from hocket._data.schedule import Recording
from hocket._execute.following import Diverged, follow
from hocket._execute.harness import Harness
from hocket._execute.settings import Settings
from hocket._execute.targets import Target
from hocket._explain.plans import Plan, Trials
from hocket._search.result import Result, Verdict
from hocket._search.search import Search, run_search


def retry(target: Target, failing: Recording, settings: Settings) -> Result:
    options = attrs.asdict(settings, recurse=False)
    return run_search(lambda harness, _: _Retry(harness, failing), target, **options)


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
