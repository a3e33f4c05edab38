"""Runs the search of one cell."""

import attrs

from hocket._core import Run
from hocket._data.clock import cpu_seconds
from hocket._execute.harness import Harness
from hocket._search.exploring import Exploration
from hocket._search.search import OnProgress, run_search
from hocket._search.tally import Tally
from hocket._sweep.grid import Cell


@attrs.frozen(kw_only=True)
class Measurement:
    verdict: str
    runs: int = 0
    failures: int = 0
    first_failure: int | None = None  # The runs up to and including the first that failed.
    sometimes: dict[str, float] = attrs.Factory(dict)
    steps: int = 0
    cpu_seconds: float = 0.0
    cpu_seconds_to_failure: float | None = None
    message: str = ""
    assumes: str = ""


@attrs.define
class _Counting(Tally):
    failed: int = 0  # `failures` keeps only so many kinds.
    first: tuple[int, float] | None = None

    def count(self, run: Run, repeat: bool = False) -> None:
        super().count(run, repeat)
        if run.ending is not None and run.ending.failed:
            self.failed += 1
            self.first = self.first or (self.runs, cpu_seconds())


def measure(cell: Cell, on_progress: OnProgress | None = None) -> Measurement:
    """Raises KeyboardInterrupt on Ctrl-C, since half a cell is no result."""
    tally = _Counting()

    def search(harness: Harness, on_progress: OnProgress | None) -> Exploration:
        nonlocal tally  # A search may start again.
        exploration = Exploration(harness, on_progress)
        exploration.stops_early = False  # Strategies are compared on their own runs.
        tally = exploration.tally = _Counting()
        return exploration

    options = attrs.asdict(cell.budget, recurse=False)
    options |= {"strategy": cell.strategy, "seed": cell.seed, "shrink": False, "out": None}
    began = cpu_seconds()
    result = run_search(search, cell.target, on_progress=on_progress, **options)
    seconds = cpu_seconds() - began
    if result.interrupted:
        raise KeyboardInterrupt
    if result.verdict == "refused":
        return Measurement(verdict="refused", message=result.message)
    failure, first = result.failure, tally.first if result.failures else None
    return Measurement(
        verdict=result.verdict,
        runs=result.runs,
        failures=tally.failed if failure else 0,
        first_failure=first[0] if first else None,
        sometimes={name: n / result.runs for name, n in result.sometimes.items() if result.runs},
        steps=result.steps,
        cpu_seconds=round(seconds, 6),
        cpu_seconds_to_failure=round(first[1] - began, 6) if first else None,
        message=f"{failure.kind}: {failure.message}" if failure else result.message,
        assumes=" | ".join(result.assumes),
    )
