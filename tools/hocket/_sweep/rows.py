"""A cell and its measurement as one flat row, and back."""

import json
import math
import shlex
from collections.abc import Iterable, Mapping
from contextlib import suppress
from statistics import NormalDist
from typing import Any

import attrs

from hocket._execute.settings import (
    DEFAULT_CUT_OFF,
    DEFAULT_MAX_STEPS,
    DEFAULT_SLACK,
    DEFAULT_STEP_SECONDS,
)
from hocket._sweep.grid import Cell
from hocket._sweep.measuring import Measurement
from hocket._sweep.provenance import digest, versions

Row = dict[str, Any]

VERSION = 1
PARAMETER, SOMETIMES = "set.", "sometimes."
NAMES = "column_names"
"""Lists the row's `set.` and `sometimes.` columns, whose headers a user may restyle or drop."""
COUNTS = ("runs", "failures", "first_failure", "steps", "proof_states")
TIMES = ("cpu_seconds", "cpu_seconds_to_failure")
RATES = ("failure_rate", "rate_low", "rate_high")
# `cell` comes last, so a row that has it was written whole.
_ORDER = (
    "target", "flaw", "strategy", PARAMETER, "seed", "verdict", "runs", "failures", *RATES,
    "first_failure", SOMETIMES, "steps", "proof_states", *TIMES, "message", "assumes", "max_runs",
    "max_seconds", "faults", "max_steps", "step_seconds", "keep_going", "code", "versions",
    "command", NAMES, "format_version", "cell",
)  # fmt: skip
_LONGEST_NAMES = 30_000  # A spreadsheet's cell holds little more.
_Z = NormalDist().inv_cdf(0.975)


def wilson(successes: float, trials: int) -> tuple[float, float]:
    """The 95% score interval, which unlike the normal one holds at rates of 0 and 1."""
    centre = successes + _Z**2 / 2
    spread = _Z * math.sqrt(successes * (trials - successes) / trials + _Z**2 / 4)
    low, high = ((centre + side * spread) / (trials + _Z**2) for side in (-1, 1))
    return (low if successes else 0.0), (high if successes < trials else 1.0)


def identity(cell: Cell) -> tuple[str, str]:
    """Digests of the cell's place in a grid, and of what else its result depends on.

    A spreadsheet may reformat the columns that say the same, but it leaves these alone.
    """
    target = cell.target
    place = target.name, target.flaw, sorted(target.parameters.items()), cell.strategy_name
    slack = {cell.budget.slack} - {DEFAULT_SLACK}  # It has no column, and is in the command.
    return digest(*place, cell.seed), digest(settings_of(cell), *slack, *{_loop_of(cell)} - {None})


def _loop_of(cell: Cell) -> str | None:
    """If the user named one."""
    return None if cell.target.loop_is_a_guess else cell.target.loop.name.lower()


def settings_of(cell: Cell) -> Row:
    budget = cell.budget
    return {
        "max_runs": budget.runs,
        "max_seconds": budget.seconds and float(budget.seconds),
        "faults": ",".join(budget.faults),
        "max_steps": budget.max_steps,
        "step_seconds": float(budget.step_seconds),
        "keep_going": bool(budget.keep_going),
        "code": f"sha-{cell.code}",
    }


def row_of(cell: Cell, measured: Measurement, made_with: str = "") -> Row:
    target, runs = cell.target, measured.runs
    rates: Iterable[float | None] = (None, None, None)
    if runs and cell.budget.keep_going:  # Stopping at a failure would overstate them.
        rates = (measured.failures / runs, *wilson(measured.failures, runs))
    row = {
        "target": target.name,
        "flaw": target.flaw,
        "strategy": cell.strategy_name,
        **{PARAMETER + name: value for name, value in target.parameters.items()},
        "seed": cell.seed,
        **attrs.asdict(measured, filter=attrs.filters.exclude("sometimes")),
        **dict(zip(RATES, map(_rounded, rates), strict=True)),
        **{SOMETIMES + name: _rounded(rate) for name, rate in measured.sometimes.items()},
        **settings_of(cell),
        "versions": made_with or versions(),
        "command": _command(cell),
        "format_version": VERSION,
        "cell": "cell-{}-{}".format(*identity(cell)),
    }
    if not cell.proves:
        del row["proof_states"]
    names = json.dumps(sorted(name for name in row if name.startswith((PARAMETER, SOMETIMES))))
    row[NAMES] = names if len(names) <= _LONGEST_NAMES else ""
    return {name: row[name] for name in in_order(row)}


def names_in(field: object) -> list[str]:
    """Empty unless it is as `row_of` wrote it."""
    with suppress(TypeError, ValueError, RecursionError):
        if isinstance(names := json.loads(field), list):  # type: ignore[arg-type]
            return [name for name in names if isinstance(name, str)]
    return []


def measurement_of(row: Mapping[str, Any]) -> Measurement:
    plain = {name: row.get(name) for name in attrs.fields_dict(Measurement) if name != "sometimes"}
    sometimes = {
        name.removeprefix(SOMETIMES): rate
        for name, rate in row.items()
        if name.startswith(SOMETIMES) and rate is not None
    }
    given: Row = {name: value for name, value in plain.items() if value is not None}
    return Measurement(**given, sometimes=sometimes)


def is_number(column: str) -> bool:
    """Of those that are read back. The other figures follow from them."""
    return column in (*COUNTS, *TIMES, "format_version") or column.startswith(SOMETIMES)


def rank(column: str) -> int | None:
    """None for a column that is not Hocket's."""
    kind = next((prefix for prefix in (PARAMETER, SOMETIMES) if column.startswith(prefix)), column)
    return _ORDER.index(kind) if kind in _ORDER else None


def in_order(columns: Iterable[str]) -> list[str]:
    return sorted(columns, key=lambda column: rank(column) or 0)


def _rounded(rate: float | None) -> float | None:
    return rate and float(f"{rate:.6g}")


def _command(cell: Cell) -> str:
    target, budget = cell.target, cell.budget
    if target.reference is None or not isinstance(cell.strategy, str):
        return ""
    usual_steps = DEFAULT_CUT_OFF if cell.proves else DEFAULT_MAX_STEPS
    options = {
        "flaw": target.flaw,
        "strategy": None if cell.proves else cell.strategy,
        "seed": cell.seed,
        "loop": _loop_of(cell),
        "runs": budget.runs,
        "seconds": budget.seconds,
        "faults": ",".join(budget.faults) or None,
        "slack": None if budget.slack == DEFAULT_SLACK else budget.slack,
        "max-steps": None if budget.max_steps == usual_steps else budget.max_steps,
        "step-seconds": None
        if budget.step_seconds == DEFAULT_STEP_SECONDS
        else budget.step_seconds,
    }
    words = ["hocket", *(cell.strategy.split() if cell.proves else ["run"]), target.reference]
    words += [f"--{name}={value}" for name, value in options.items() if value is not None]
    words += [f"--set={name}={value}" for name, value in target.parameters.items()]
    words += [f"--allow={entry}" for entry in budget.allow]
    return shlex.join(words + ["--keep-going"] * bool(budget.keep_going))
