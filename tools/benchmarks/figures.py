"""Measurements: how they are taken, summed up, shown and saved."""

import csv
import gc
import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Self

import attrs
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from hocket._data.clock import cpu_seconds_with_children
from hocket._sweep.pooling import quartiles

FORMAT_VERSION = 1


@attrs.frozen
class Figure:
    """The median and quartiles of some samples. A failure that was never found is infinite."""

    measure: str
    program: str
    tool: str
    median: float
    low: float
    high: float
    samples: int

    @classmethod
    def of(cls, measure: str, program: str, tool: str, samples: Iterable[float]) -> Self:
        taken = list(samples)
        return cls(measure, program, tool, *quartiles(taken), len(taken))

    def __str__(self) -> str:
        if self.low == self.high:
            return _number(self.median)
        return f"{_number(self.median)} ({_number(self.low)}-{_number(self.high)})"


def _number(value: float) -> str:
    if value == math.inf:
        return "miss"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def cpu_seconds(work: Callable[[], object]) -> float:
    gc.collect()  # So that no tool pays for the garbage of the one before.
    started = cpu_seconds_with_children()
    work()
    return cpu_seconds_with_children() - started


def interleaved(tools: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    """Gives each tool a turn in every round, so that all suffer alike when the machine is busy."""
    samples: dict[str, list[float]] = {name: [] for name in tools}
    for _ in range(1 + rounds):
        for name, measure in tools.items():
            samples[name].append(measure())
    return {name: taken[1:] for name, taken in samples.items()}  # The first round fills caches.


def ratios(above: Sequence[float], below: Sequence[float]) -> list[float]:
    return [one / other for one, other in zip(above, below, strict=True)]


def show(figures: Sequence[Figure]) -> None:
    """One table per measure."""
    for measure in dict.fromkeys(figure.measure for figure in figures):
        shown = [figure for figure in figures if figure.measure == measure]
        most = max(figure.samples for figure in shown)
        cells = {
            (it.program, it.tool): f"{it}" if it.samples == most else f"{it} n={it.samples}"
            for it in shown
        }
        tools = list(dict.fromkeys(tool for _, tool in cells))
        table = Table("", *map(str, tools), box=box.MARKDOWN)
        for program in dict.fromkeys(program for program, _ in cells):
            table.add_row(Text(program), *(cells.get((program, tool), "") for tool in tools))
        console = Console(width=250, markup=False, highlight=False)
        console.print(measure, table, sep="\n")


def save(figures: Sequence[Figure], machine: str, folder: Path) -> None:
    rows = [
        {name: None if value == math.inf else value for name, value in attrs.asdict(it).items()}
        for it in figures
    ]
    document = {"version": FORMAT_VERSION, "machine": machine, "figures": rows}
    (folder / "figures.json").write_text(json.dumps(document, indent=1), encoding="utf-8")
    with (folder / "figures.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, ["version", *attrs.fields_dict(Figure)])
        writer.writeheader()
        writer.writerows({"version": FORMAT_VERSION, **row} for row in rows)
