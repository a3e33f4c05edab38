"""What a search has seen so far. Tallies of consecutive parts of a search add up."""

from collections import Counter
from collections.abc import Mapping

import attrs

from hocket._data.schedule import Recording
from hocket._engine import Run, Timeout
from hocket._execute.settings import Settings

MOST_OUTCOMES = 10_000
MOST_FAILURES = 100


@attrs.define
class Found:
    """One distinct failure."""

    first: Recording
    count: int = 0


@attrs.define
class Tally:
    runs: int = 0
    steps: int = 0
    repeats: int = 0  # Runs that showed nothing new, and count only in `runs` and `steps`.
    cut_off: int = 0  # Sampled runs that were still making progress at `max_steps`.
    outcomes: Counter[str] = attrs.Factory(Counter)
    sometimes: Counter[str] = attrs.Factory(Counter)
    failures: dict[str, Found] = attrs.Factory(dict)
    timeouts: dict[str, Timeout] = attrs.Factory(dict)  # By place, the nearest that each came.
    longest: float = 0.0  # The virtual time of a run.
    last_pass: Run | Recording | None = None

    def count(self, run: Run, repeat: bool = False) -> None:
        ending = run.ending
        assert ending is not None
        self.runs += 1
        self.steps += run.steps
        if run.duration or run.timeouts:
            self._count_times(run.timeouts, run.duration)
        if repeat:
            self.repeats += 1
            return
        for name, reached in run.sometimes.items():
            self.sometimes[name] += reached
        if ending.kind == "returned":
            self._count_outcome(ending.message, 1)
            self.last_pass = run
        elif ending.failed:
            self._count_failure(Found(run.recording, 1))

    def add(self, later: "Tally") -> None:
        self.runs += later.runs
        self.steps += later.steps
        self.repeats += later.repeats
        self.cut_off += later.cut_off
        self._count_times(later.timeouts, later.longest)
        for name, times in later.sometimes.items():
            self.sometimes[name] += times
        for outcome, times in later.outcomes.items():
            self._count_outcome(outcome, times)
        for found in later.failures.values():
            self._count_failure(found)
        self.last_pass = later.last_pass or self.last_pass

    def start_over(self) -> None:
        self.repeats, self.last_pass = self.runs, None
        for seen in (self.outcomes, self.sometimes, self.failures):
            seen.clear()

    def has_failed(self, settings: Settings) -> bool:
        return bool(self.failures) and not settings.keep_going

    def stops(self, settings: Settings) -> bool:
        """Whether sampling ends here. Runs that are cut off are too slow to go on with unasked."""
        return self.has_failed(settings) or (self.cut_off > 0 and not settings.seconds)

    def passing(self) -> Recording | None:
        """The last run that passed. Calling this also makes the tally fit to be pickled."""
        if isinstance(self.last_pass, Run):
            self.last_pass = self.last_pass.recording
        return self.last_pass

    def _count_times(self, timeouts: Mapping[str, Timeout], seconds: float) -> None:
        self.longest = max(self.longest, seconds)
        for place, near in timeouts.items():
            self.timeouts[place] = min(near, self.timeouts.get(place, near))

    def _count_outcome(self, outcome: str, times: int) -> None:
        if len(self.outcomes) < MOST_OUTCOMES or outcome in self.outcomes:
            self.outcomes[outcome] += times

    def _count_failure(self, found: Found) -> None:
        signature = found.first.signature
        if len(self.failures) < MOST_FAILURES or signature in self.failures:
            self.failures.setdefault(signature, Found(found.first)).count += found.count
