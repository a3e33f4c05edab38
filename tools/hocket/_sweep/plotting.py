"""Draws one column of a sweep's rows against one axis of its grid."""

import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from itertools import cycle
from math import inf, nan
from pathlib import Path
from typing import Any, Self

import attrs

from hocket._data.errors import Refused
from hocket._data.text import describe, shorten, unknown
from hocket._execute.settings import writable_folder
from hocket._sweep.pooling import estimate, grouped, is_rate, label, varying
from hocket._sweep.rows import PARAMETER, SOMETIMES, Row

_FORMATS = (".svg", ".png", ".pdf")
_MOST_CURVES, _MOST_NAMES = 30, 200
_MOST_TICKS = 12
_MEASURES = {
    "failure_rate": "Failure rate",
    "first_failure": "Runs to the first failure",
    "cpu_seconds_to_failure": "CPU seconds to the first failure",
    "cpu_seconds": "CPU seconds",
    "steps": "Steps",
    "runs": "Runs",
    "proof_states": "States",
}
# Users' text is not mathematics, and stays text in an SVG file.
_STYLE: Any = {"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "hocket"}


@attrs.frozen
class Plot:
    file: Path
    x: str
    y: str
    curves: list[str]  # The other axes.

    @classmethod
    def planned(cls, file: Path, grid: Sequence[Row], x: str | None, y: str | None) -> Self:
        """Refuses what can be known to be wrong from rows that have no results yet."""
        if file.suffix.lower() not in _FORMATS or file.is_dir():
            raise Refused(f"The plot {file} should be a file that ends in .svg, .png or .pdf.")
        if find_spec("matplotlib") is None:
            raise Refused("A plot needs Matplotlib: install Hocket's `plot` extra.")
        writable_folder(file.parent, "A plot")
        axes, keeps_going = varying(grid), grid[0]["keep_going"]
        parameters = {name: None for row in grid for name in row if name.startswith(PARAMETER)}
        known = {name.removeprefix(PARAMETER): name for name in parameters}
        known |= {name: name for name in ("target", "flaw", "strategy", "seed")}
        if x is not None and x not in known and x not in parameters:
            raise Refused(unknown("axis", x, known))
        x = known.get(x, x) if x else next((a for a in axes if a in parameters), None)
        x = x or (axes or ["strategy"])[0]
        y = y or ("failure_rate" if keeps_going else "first_failure")
        if y not in _MEASURES and not y.startswith(SOMETIMES):
            raise Refused(unknown("measure", y, [*_MEASURES, f"{SOMETIMES}NAME"]))
        if y == "failure_rate" and not keeps_going:
            raise Refused("A search that stops at its first failure gives no failure rate to plot.")
        plot = cls(file, x, y, [name for name in axes if name != x])
        if (curves := len(grouped(grid, plot.curves))) > _MOST_CURVES:
            raise Refused(f"The plot would have {curves:,} curves, and may have {_MOST_CURVES}.")
        if not plot._is_numeric(grid) and (names := len(grouped(grid, [x]))) > _MOST_NAMES:
            raise Refused(
                f"The plot's axis would have {names:,} names, and may have {_MOST_NAMES}."
            )
        return plot

    def draw(self, rows: Sequence[Row]) -> None:
        import matplotlib

        if self.y not in (columns := dict.fromkeys(name for row in rows for name in row)):
            known = [name for name in columns if name in _MEASURES or name.startswith(SOMETIMES)]
            raise Refused(unknown("measure", self.y, known))
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            # What an unfinished proof has taken so far is not what it takes.
            whole = [it for it in rows if "proof_states" not in it or it["verdict"] != "incomplete"]
            figure = self._figure([row for row in whole or rows if self.x in row])
            try:
                self.file.parent.mkdir(parents=True, exist_ok=True)
                figure.savefig(self.file, dpi=150)
            except OSError as error:
                raise Refused(f"{self.file} cannot be written: {error.strerror}.") from None

    def _is_numeric(self, rows: Sequence[Row]) -> bool:
        values = [row[self.x] for row in rows if self.x in row]
        return all(type(value) in (int, float) and abs(value) < 1e300 for value in values)

    def _figure(self, rows: Sequence[Row]) -> Any:
        from matplotlib.figure import Figure

        numeric = self._is_numeric(rows)
        values = list(dict.fromkeys(row[self.x] for row in rows))
        places = {value: value if numeric else index for index, value in enumerate(values)}
        figure = Figure(
            figsize=(max(8, 0 if numeric else len(values) / 4), 5), layout="constrained"
        )
        axes = figure.subplots()
        curves, handles = grouped(rows, self.curves), []
        for (number, curve), marker in zip(enumerate(curves.values()), cycle("osD^vPX")):
            # Side by side where the axis has names, so that no interval hides another.
            shift = 0 if numeric else 0.6 * ((number + 0.5) / len(curves) - 0.5)
            points = sorted(
                (places[value] + shift, *(nan if it == inf else it for it in found))
                for (value,), group in grouped(curve, [self.x]).items()
                if (found := estimate(group, self.y))
            )
            x, y, low, high = zip(*points, strict=True) if points else ((), (), (), ())
            (line,) = axes.plot(x, y, marker=marker, linestyle="-" if numeric else "")
            if numeric and len(x) > 1:
                axes.fill_between(x, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
            else:
                axes.vlines(x, low, high, color=line.get_color())
            handles.append(line)
        if self.curves:
            names = [_caption(self.curves, key) for key in curves]
            figure.legend(handles, names, loc="outside right center", frameon=False)
        self._label(axes, rows, places, numeric)
        return figure

    def _label(self, axes: Any, rows: Sequence[Row], places: dict[Any, Any], numeric: bool) -> None:
        from matplotlib.ticker import PercentFormatter

        if not numeric:
            names = [describe("no flaw" if it is None else it, 40, str) for it in places]
            axes.set_xticks(list(places.values()), names, rotation=30, ha="right")
            axes.set_xlim(-0.5, len(places) - 0.5)
        elif len(places) <= _MOST_TICKS:
            if 0 < 30 * min(places) < max(places):
                axes.set_xscale("log")
                axes.minorticks_off()
            axes.set_xticks(list(places), [f"{value:g}" for value in places])
        measure = _MEASURES.get(self.y) or describe(self.y.removeprefix(SOMETIMES), 50, str)
        spread = "95% interval" if is_rate(self.y) else "median and quartiles"
        axes.set_xlabel(describe(self.x.removeprefix(PARAMETER), 60, str))
        axes.set_ylabel(f"{measure} ({spread})")
        if "proof_states" in rows[0] and all(row.get(self.y) for row in rows):
            axes.set_yscale("log")  # A proof grows by a factor with each task.
        else:
            axes.set_ylim(bottom=0)
        if is_rate(self.y):
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        fixed = [name for name in ("target", "flaw") if name not in (self.x, *self.curves)]
        axes.set_title(_caption(fixed, [rows[0][name] for name in fixed]))
        axes.grid(alpha=0.3)


def _caption(columns: Sequence[str], values: Sequence[object]) -> str:
    labels = (label(column, value) for column, value in zip(columns, values, strict=True))
    return shorten(", ".join(describe(text, 50, str) for text in labels if text), 80)
