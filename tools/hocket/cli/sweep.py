"""`hocket sweep`."""

from collections import defaultdict
from collections.abc import Iterator
from math import inf
from pathlib import Path
from typing import Annotated, NoReturn

import typer
from rich.console import Console
from rich.table import Table

from hocket._data.errors import Refused
from hocket._data.text import count, describe, printable
from hocket._execute.settings import DEFAULT_MAX_STEPS, DEFAULT_SLACK, DEFAULT_STEP_SECONDS
from hocket._execute.targets import has_flaw, scenarios
from hocket._search.result import EXIT_CODES
from hocket._sweep.pooling import estimate, grouped, varying
from hocket._sweep.rows import PARAMETER, Row
from hocket._sweep.sweeping import Sweep
from hocket.cli import options
from hocket.cli.progress import progress_bar
from hocket.cli.ranges import expanded, listed

app = options.command_app()

_MOST_LINES, _MOST_PROBLEMS = 40, 3
_OF_SAMPLING = ("failure rate (95%)", "first failure")
_VALUES = "Values are a list (1,2,5) or a range (1..8, 0..1:0.25 or 1..64x2)."


@app.command()
def sweep(
    targets: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[TARGET]...",
            help=f"{options.TARGET_HELP} Default: every scenario that has one of the flaws.",
        ),
    ] = None,
    flaw: Annotated[
        list[str] | None, typer.Option(metavar="NAMES", help="Flawed designs, none, or all.")
    ] = None,
    strategy: Annotated[
        list[str] | None, typer.Option(metavar="NAMES", help="Strategies. Default: auto.")
    ] = None,
    seed: Annotated[
        list[str] | None, typer.Option(metavar="VALUES", help="Seeds, as in 0..9. Default: 0.")
    ] = None,
    parameters: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUES", help=_VALUES)
    ] = None,
    runs: Annotated[
        int | None, typer.Option(help="For each cell. Default: 1000, or no limit with --seconds.")
    ] = None,
    seconds: Annotated[float | None, typer.Option(help="Stop each cell after this long.")] = None,
    loop: options.Loop = None,
    faults: options.Faults = None,
    slack: options.Slack = DEFAULT_SLACK,
    max_steps: options.MaxSteps = DEFAULT_MAX_STEPS,
    step_seconds: options.StepSeconds = DEFAULT_STEP_SECONDS,
    allow: options.Allow = None,
    keep_going: Annotated[
        bool,
        typer.Option(
            "--keep-going/--stop-at-failure", help="Stopping is quicker, but gives no failure rate."
        ),
    ] = True,
    prove: Annotated[
        bool, typer.Option("--prove", help="Prove each cell, and give its states, runs and time.")
    ] = False,
    isolated: Annotated[bool, typer.Option("--isolated", help="As for hocket prove.")] = False,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="The rows, as .csv or .jsonl. Cells that it already has are not run again. "
            "Default: a file in .hocket/sweeps.",
        ),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the rows as .svg, .png or .pdf.")
    ] = None,
    x: Annotated[
        str | None, typer.Option(metavar="AXIS", help="Default: the first parameter that varies.")
    ] = None,
    y: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Default: failure_rate, or proof_states.")
    ] = None,
    workers: options.Workers = "1",
    cluster: options.Cluster = None,
) -> None:
    """Run a grid of searches, and get one row for each."""
    planned = None
    try:
        flaws = list(listed(flaw or ["none"]))
        planned = Sweep(
            targets or _scenarios_with(flaws),
            flaws,
            listed(strategy or ["auto"]),
            map(_seed, expanded(seed or ["0"])),
            _parameters(parameters or []),
            plot,
            x,
            y,
            loop=loop,
            runs=runs,
            seconds=seconds,
            faults=faults or (),
            max_steps=max_steps,
            slack=slack,
            step_seconds=step_seconds,
            allow=allow or (),
            keep_going=keep_going,
            prove=prove,
            isolated=isolated,
            workers=workers,
            cluster=cluster,
        )
        out = out or planned.default_file()
        size = count(len(planned.cells), "cell")
        if not targets:
            typer.echo(f"No target was named, so this sweeps the catalogue: {size}.", err=True)
        with progress_bar(size, True) as on_progress:
            rows = planned.run(out, on_progress)
    except Refused as refusal:
        _stop("refused", str(refusal), planned, out)
    except KeyboardInterrupt:
        _stop("incomplete", "Stopped by Ctrl-C.", planned, out)
    _summarize(rows)
    resumed = f", of which {planned.resumed:,} were there already" if planned.resumed else ""
    saved = len(rows) - planned.lost
    typer.echo(printable(f"{out} has {count(saved, 'row')} of this grid{resumed}."))
    if plot is not None:
        typer.echo(printable(f"Wrote {plot}"))
    verdicts = {row["verdict"] for row in rows}
    raise typer.Exit(
        next((EXIT_CODES[it] for it in ("refused", "incomplete") if it in verdicts), 0)
    )


def _scenarios_with(flaws: list[str]) -> list[str]:
    known = scenarios()
    having = [
        name
        for name, scenario in known.items()
        if any(
            it == "none" or (it == "all" and scenario.flaws) or has_flaw(scenario, it)
            for it in flaws
        )
    ]
    return having or list(known)


def _seed(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise Refused(f"A seed must be a whole number, not {describe(text)}. {_VALUES}") from None


def _parameters(given: list[str]) -> dict[str, Iterator[str]]:
    values = defaultdict(list)
    for text in given:
        ((key, value),) = options.parse_parameters([text]).items()
        values[key].append(value)
    return {key: expanded(texts) for key, texts in values.items()}


def _stop(verdict: str, message: str, planned: Sweep | None, out: Path | None) -> NoReturn:
    if planned is not None and planned.rows:
        kept = f"{len(planned.rows) - planned.lost:,} of {count(len(planned.cells), 'row')}"
        message += f"\n{out} keeps {kept}, and a sweep with that file goes on from them."
    lines = "\n  ".join(map(printable, message.splitlines()))
    typer.echo(f"{verdict}  {lines}", err=True)
    raise typer.Exit(EXIT_CODES["refused" if verdict == "refused" else "incomplete"])


def _summarize(rows: list[Row]) -> None:
    axes = varying(rows) or ["target"]
    names = [printable(name.removeprefix(PARAMETER)) for name in axes]
    columns = ("states", "CPU seconds") if "proof_states" in rows[0] else _OF_SAMPLING
    table = Table(*names, "verdict", "runs", *columns, box=None)
    groups = list(grouped(rows, axes).items())
    for key, group in groups[:_MOST_LINES]:
        table.add_row(
            *("" if value is None else describe(value, 40, str) for value in key),
            ", ".join(dict.fromkeys(row["verdict"] for row in group)),
            f"{sum(row['runs'] for row in group):,}",
            *_figures(group),
        )
    Console(width=250, markup=False, emoji=False, highlight=False).print(table)
    if len(groups) > _MOST_LINES:
        typer.echo(f" and {len(groups) - _MOST_LINES:,} more")
    problems = (row for row in rows if row["verdict"] in ("refused", "incomplete"))
    kinds = list(grouped(problems, ["verdict", "message"]).items())
    for (verdict, message), group in kinds[:_MOST_PROBLEMS]:
        typer.echo(f"{count(len(group), 'cell')} {verdict}: {describe(message, 600, str)}")


def _figures(group: list[Row]) -> tuple[str, str]:
    if "proof_states" in group[0]:
        states, seconds = estimate(group, "proof_states"), estimate(group, "cpu_seconds")
        return f"{states.value:,.0f}" if states else "", f"{seconds.value:.1f}" if seconds else ""
    rate, first = estimate(group, "failure_rate"), estimate(group, "first_failure")
    return (
        "{:.1%} ({:.1%} to {:.1%})".format(*rate) if rate else "",
        f"{first.value:,g}" if first and first.value < inf else "",
    )
