"""Tries a failing schedule again, on the same inputs or on others."""

from contextlib import suppress

from hocket.errors import Refused
from hocket.explaining.plans import Plan, Trials
from hocket.result import Result, Verdict
from hocket.running.following import Diverged, Recording, follow
from hocket.running.stage import Stage, open_stage
from hocket.search import Search
from hocket.settings import Settings
from hocket.targets import Target


def retry(target: Target, failing: Recording, settings: Settings) -> Result:
    try:
        with open_stage(target, settings) as stage:
            return _Retry(stage, failing).result()
    except Refused as refusal:
        return Result(target=target.name, verdict="refused", message=str(refusal))


class _Retry(Search):
    def __init__(self, stage: Stage, failing: Recording) -> None:
        super().__init__(stage, None)
        self._failing = failing

    def search(self) -> Verdict:
        try:
            self.tally.count(follow(self.stage, self._failing))
        except Diverged:
            # Other inputs take other steps, so the schedule is followed only as far as it fits.
            trials = Trials(self.stage, self._failing, steps=0, seconds=0)
            _, nearest = trials.run(Plan.of(self._failing.schedule))
            with suppress(Diverged):
                self.tally.count(follow(self.stage, nearest))
        return "passed"
