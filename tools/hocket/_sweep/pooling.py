"""Rows that differ only in their seed, taken together. Plots and summaries show these."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import inf
from statistics import median
from typing import NamedTuple

from hocket._sweep.rows import PARAMETER, SOMETIMES, Row, wilson


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def varying(rows: Sequence[Row]) -> list[str]:
    """The axes of the grid that have several values, the seed apart."""
    columns = dict.fromkeys(name for row in rows for name in row if name.startswith(PARAMETER))
    return [
        name
        for name in ("target", "flaw", "strategy", *columns)
        if len({row[name] for row in rows if name in row}) > 1
    ]


def grouped(rows: Iterable[Row], columns: Sequence[str]) -> dict[tuple[object, ...], list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row.get(name) for name in columns)].append(row)
    return groups


def is_rate(column: str) -> bool:
    return column == "failure_rate" or column.startswith(SOMETIMES)


def estimate(rows: Iterable[Row], column: str) -> Estimate | None:
    """A rate over all the runs, with its interval. Otherwise the median, with the quartiles."""
    rows = [row for row in rows if row["runs"]]
    if not rows:
        return None
    if is_rate(column):
        if rows[0]["failure_rate"] is None and column == "failure_rate":
            return None
        runs = sum(row["runs"] for row in rows)
        hits = sum(round((row.get(column) or 0) * row["runs"]) for row in rows)
        return Estimate(hits / runs, *wilson(hits, runs))
    # A search that found no failure took longer than any that did.
    return quartiles(inf if row[column] is None else row[column] for row in rows)


def quartiles(samples: Iterable[float]) -> Estimate:
    ordered = sorted(samples)
    quarter = len(ordered) // 4
    return Estimate(median(ordered), ordered[quarter], ordered[-1 - quarter])


def label(column: str, value: object) -> str:
    if column.startswith(PARAMETER):
        return "" if value is None else f"{column.removeprefix(PARAMETER)}={value}"
    return "no flaw" if value is None else str(value)
