"""Runs the search of one cell."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import attrs

from hocket._boundary import Crashed, Service
from hocket._data.clock import cpu_seconds_with_children as cpu_seconds
from hocket._engine import Run
from hocket._execute.harness import Harness
from hocket._search.exploring import Exploration
from hocket._search.proof.proving import Proof
from hocket._search.result import Result
from hocket._search.search import OnProgress, run_search
from hocket._search.tally import Tally
from hocket._sweep.grid import PROVE, Cell


@attrs.frozen(kw_only=True)
class Measurement:
    verdict: str
    runs: int = 0
    failures: int = 0
    first_failure: int | None = None  # The runs up to and including the first that failed.
    sometimes: dict[str, float] = attrs.Factory(dict)
    steps: int = 0
    proof_states: int | None = None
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


class _Counts(NamedTuple):
    failed: int = 0
    first_failure: int | None = None
    seconds_since: float = 0.0  # Of CPU time, from that failure to the end of the search.


class _Measured(Exploration):
    stops_early = False  # Strategies are compared on their own runs.
    tally: _Counting

    def __init__(
        self, tell: Callable[[_Counts], None], harness: Harness, on_progress: OnProgress | None
    ) -> None:
        super().__init__(harness, on_progress)
        self.tally, self._tell = _Counting(), tell

    def result(self) -> Result:
        result = super().result()
        if (first := self.tally.first) is not None:
            self._tell(_Counts(self.tally.failed, first[0], cpu_seconds() - first[1]))
        return result


def measure(cell: Cell, on_progress: OnProgress | None = None) -> Measurement:
    """Raises KeyboardInterrupt on Ctrl-C, and `Crashed`, since half a cell is no result."""
    told = [_Counts()]
    search: Any = Proof if cell.proves else partial(_Measured, Service(told.append))
    options = attrs.asdict(cell.budget, recurse=False)
    options |= {"seed": cell.seed, "shrink": False, "out": None}
    options |= {"isolated": cell.strategy != PROVE} if cell.proves else {"strategy": cell.strategy}
    began = cpu_seconds()
    result = run_search(search, cell.target, on_progress=on_progress, **options)
    seconds = cpu_seconds() - began
    if result.interrupted:
        raise KeyboardInterrupt
    if result.crashed:
        raise Crashed(result.message)
    if result.verdict == "refused":
        return Measurement(verdict="refused", message=result.message)
    failure, counts = result.failure, told[-1 if result.failures else 0]
    if cell.proves and failure:
        counts = _Counts(1, result.runs)
    # Most runs of a proof stop early, so they give no rate.
    reached = {
        it: float(n > 0) if cell.proves else n / (result.runs or 1)
        for it, n in result.sometimes.items()
    }
    return Measurement(
        verdict=result.verdict,
        runs=result.runs,
        failures=counts.failed,
        first_failure=counts.first_failure,
        sometimes=reached if result.runs else {},
        steps=result.steps,
        proof_states=result.states if cell.proves else None,
        cpu_seconds=round(seconds, 6),
        cpu_seconds_to_failure=round(seconds - counts.seconds_since, 6) if counts.failed else None,
        message=f"{failure.kind}: {failure.message}"
        if failure
        else result.message.replace("\n", " "),
        assumes=" | ".join(result.assumes),
    )
