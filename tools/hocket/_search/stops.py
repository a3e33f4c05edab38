"""Checks that a passing run stops at the same lines each time, without the cost of narrating it."""

from hocket._core import Line, Observer, Run, Strand, awaiting, user_line
from hocket._data.schedule import Recording
from hocket._execute.determinism import check_repeats, not_deterministic
from hocket._execute.harness import Harness


class _Stops(Observer):
    def __init__(self) -> None:
        self.steps: list[tuple[str, Line | None, list[str]]] = []

    def run_begins(self, run: Run) -> None:
        self._run = run

    def step_ends(self, strand: Strand) -> None:
        threads = self._run.threads
        parked = threads.parked.get(strand) if threads else None
        frames = parked.frames() if parked else awaiting(strand.task) if strand.task else ()
        woken = sorted(other.path for other in self._run.strands.woken)
        self.steps.append((strand.function, user_line(frames), woken))


def check_stops(harness: Harness, recording: Recording) -> None:
    first, second = _Stops(), _Stops()
    for stops in (first, second):
        check_repeats(harness, recording, stops)
    for number, (one, other) in enumerate(zip(first.steps, second.steps, strict=True), 1):
        if one != other:
            before, after = (_stopped(line, woken) for _, line, woken in (one, other))
            raise not_deterministic(
                f"at step {number:,}, {one[0]} {before} in one run, and {after} in the next"
            )


def _stopped(line: Line | None, woken: list[str]) -> str:
    where = f"stops at {line.short}" if line else "stops"
    return f"{where} with {', '.join(woken) or 'no task'} made ready"
