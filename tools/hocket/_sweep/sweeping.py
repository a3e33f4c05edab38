"""`hocket.sweep`: one search for each cell of a grid, and one row for each search."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from hocket._data.errors import Refused
from hocket._execute.settings import (
    DEFAULT_CUT_OFF,
    DEFAULT_MAX_STEPS,
    DEFAULT_OUT,
    DEFAULT_RUNS,
    DEFAULT_SLACK,
    DEFAULT_STEP_SECONDS,
    Allowed,
    Settings,
)
from hocket._execute.targets import TargetLike
from hocket._program.scenario import Parameter
from hocket._search.search import OnProgress, Progress
from hocket._sweep.grid import (
    PROVE,
    PROVE_ISOLATED,
    Cell,
    CellOptions,
    StrategyLike,
    axis,
    cells_of,
    probe,
)
from hocket._sweep.measuring import Measurement
from hocket._sweep.plotting import Plot
from hocket._sweep.provenance import digest, versions
from hocket._sweep.results import Results, open_results
from hocket._sweep.rows import Row, identity, row_of
from hocket._sweep.running import run_cells

FileLike = str | os.PathLike[str]


def sweep(
    targets: TargetLike | Iterable[TargetLike],
    *,
    flaws: str | Iterable[str | None] | None = None,
    strategies: StrategyLike | Iterable[StrategyLike] = "auto",
    seeds: int | Iterable[int] = 0,
    parameters: Mapping[str, Parameter | Iterable[Parameter]] | None = None,
    loop: str | None = None,
    runs: int | None = None,
    seconds: float | None = None,
    faults: str | Iterable[str] = (),
    slack: float = DEFAULT_SLACK,
    max_steps: int = DEFAULT_MAX_STEPS,
    step_seconds: float = DEFAULT_STEP_SECONDS,
    allow: Allowed = (),
    keep_going: bool = True,
    prove: bool = False,
    isolated: bool = False,
    workers: int | str = 1,
    cluster: str | None = None,
    out: FileLike | None = None,
    plot: FileLike | None = None,
    x: str | None = None,
    y: str | None = None,
    on_progress: OnProgress | None = None,
) -> list[dict[str, Any]]:
    """Samples schedules for every combination of the axes, each given as one value or many.

    Returns one flat dict for each cell. Each is written to `out` (.csv or .jsonl) as it is
    finished, and a cell that the file already has is not run again. A wrong grid raises `Refused`
    before any search. Ctrl-C raises `KeyboardInterrupt`. With `prove`, each cell is a proof.
    """
    given = dict(locals())
    del given["out"], given["on_progress"]
    return Sweep(**given).run(out, on_progress)


class Sweep:
    def __init__(
        self,
        targets: Any,
        flaws: Any,
        strategies: Any,
        seeds: Any,
        parameters: Mapping[str, Any] | None,
        plot: FileLike | None,
        x: str | None,
        y: str | None,
        loop: str | None = None,
        prove: bool = False,
        isolated: bool = False,
        **options: Any,
    ) -> None:
        if isolated and not prove:
            raise Refused("Only a proof can be isolated, so add prove.")
        if prove:
            if axis("strategies", strategies) != ["auto"]:
                raise Refused("A proof has no strategy, so leave that out.")
            strategies, options["keep_going"] = PROVE_ISOLATED if isolated else PROVE, False
            if options["max_steps"] == DEFAULT_MAX_STEPS:
                options["max_steps"] = DEFAULT_CUT_OFF
            y = y or (plot and "proof_states")  # type: ignore[assignment]
        elif options["runs"] is None and options["seconds"] is None:
            options["runs"] = DEFAULT_RUNS
        self._settings = Settings(**options, out=None)
        values = {key: axis(f"values of {key}", it) for key, it in (parameters or {}).items()}
        self._sets_parameters = bool(values)
        self.cells = cells_of(
            axis("targets", targets),
            axis("flaws", flaws),
            axis("strategies", strategies),
            axis("seeds", seeds),
            values,
            CellOptions.of(self._settings),
            loop,
        )
        if plot is None and (x or y):
            raise Refused("x and y are the axes of a plot, so name a file for the plot too.")
        self._plot = None
        if plot is not None:
            grid = [row_of(cell, Measurement(verdict="")) for cell in self.cells]
            self._plot = Plot.planned(Path(plot), grid, x, y)
        self.rows: dict[Cell, Row] = {}
        self.resumed = self.lost = 0

    def default_file(self) -> Path:
        """The same for the same grid, code and versions, so that a command goes on by itself."""
        name = re.sub(r"[^A-Za-z0-9_]+", "-", self.cells[0].target.name)[-60:].strip("-")
        grid = digest(versions(), *map(identity, self.cells))[:8]
        return Path(DEFAULT_OUT, "sweeps", f"{name or 'sweep'}-{grid}.csv")

    def run(self, out: FileLike | None, on_progress: OnProgress | None) -> list[Row]:
        with ExitStack() as stack:
            results = out is not None and stack.enter_context(open_results(Path(out), self.cells))
            self.rows = results.finished() if results else {}
            self.resumed = len(self.rows)
            lost = self._run_the_rest(results or None, on_progress or (lambda _: None))
            if results:
                results.sort()
        self.lost = len(lost)
        for cell, reason in lost.items():  # Not saved, so the next sweep tries them again.
            nothing = Measurement(verdict="incomplete", message=f"Not finished, as {reason}.")
            self.rows[cell] = row_of(cell, nothing)
        rows = [self.rows[cell] for cell in self.cells]
        if self._plot is not None:
            self._plot.draw(rows)
        return rows

    def _run_the_rest(self, results: Results | None, on_progress: OnProgress) -> dict[Cell, str]:
        left, runs = [cell for cell in self.cells if cell not in self.rows], 0

        def progress(within: Progress) -> None:
            done = len(self.rows) - self.resumed + min(within.fraction, 1.0)
            on_progress(Progress(runs + within.runs, done / len(left)))

        def keep(cell: Cell, measured: Measurement) -> None:
            nonlocal runs
            row = row_of(cell, measured)
            if results is not None:
                results.add(cell, row)
            self.rows[cell] = row
            runs += measured.runs
            progress(Progress(0, 0.0))

        if self._sets_parameters:
            probe(left)
        return run_cells(left, self._settings, keep, progress)
