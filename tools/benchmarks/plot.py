"""Draws failures found against budget."""

from math import inf
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.finding import Trials


def plot(trials: Trials, file: Path) -> None:
    """A curve is the number of programs that one search of each is expected to fail."""
    figure = Figure(figsize=(11, 4.5), layout="constrained")
    by_runs, by_time = figure.subplots(1, 2, sharey=True)
    for axes, field, label in ((by_runs, "runs", "runs"), (by_time, "seconds", "CPU seconds")):
        costs: dict[str, list[tuple[float, float]]] = {tool: [] for _, tool in trials}
        for (_, tool), taken in trials.items():
            costs[tool] += [(getattr(trial, field), 1 / len(taken)) for trial in taken]
        paid = [cost for pairs in costs.values() for cost, _ in pairs if cost < inf] or [1]
        for tool, pairs in costs.items():
            budgets, found = [min(paid)], [0.0]
            for cost, weight in sorted(pair for pair in pairs if pair[0] < inf):
                budgets.append(cost)
                found.append(found[-1] + weight)
            width = 3 if tool == "auto" else 1.3
            axes.step(
                [*budgets, max(paid)], [*found, found[-1]], where="post", label=tool, lw=width
            )
        axes.set(xscale="log", xlabel=f"Budget per program, in {label}")
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    by_runs.set_ylabel(f"Failures found, of {len({case for case, _ in trials})}")
    figure.legend(*by_runs.get_legend_handles_labels(), loc="outside right center")
    figure.savefig(file)
