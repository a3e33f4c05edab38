"""`python -m benchmarks`: measures Hocket and its peers side by side."""

import os
import platform
from collections.abc import Callable, Iterable, Iterator
from enum import StrEnum, auto
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from benchmarks import against_frontrun, figures, finding, rates, scale, sockets, starting
from benchmarks.figures import Figure
from hocket import Refused
from hocket._execute.targets import portfolio, resolve
from hocket.strategies import STRATEGIES


class Section(StrEnum):
    rates = auto()
    commands = auto()
    threads = auto()
    share = auto()
    steps = auto()
    network = auto()
    programs = auto()
    asyncio = auto()
    reports = auto()
    flaws = auto()
    crowds = auto()
    memory = auto()
    states = auto()
    workers = auto()


app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


@app.command()
def main(
    sections: Annotated[list[Section] | None, typer.Argument(help="Default: all.")] = None,
    strategy: Annotated[
        list[str] | None,
        typer.Option(help="Compare auto with only these: names, or your own as file.py:Class."),
    ] = None,
    target: Annotated[
        list[str] | None,
        typer.Option(help="In `programs`, search these failing targets instead of the suite."),
    ] = None,
    peers: Annotated[bool, typer.Option(help="In `programs`, run the other tools too.")] = True,
    seeds: Annotated[int, typer.Option(min=1, help="Searches per program and tool.")] = 30,
    runs: Annotated[int, typer.Option(min=1, help="The budget of each search.")] = 1_000,
    patience: Annotated[
        float, typer.Option(min=0, help="CPU seconds for a tool in a section; then 3 seeds do.")
    ] = 7,
    rounds: Annotated[int, typer.Option(min=1, help="Rounds of each timing.")] = 7,
    out: Annotated[
        Path, typer.Option(file_okay=False, help="Where the CSV, JSON and plots go.")
    ] = Path(".hocket/benchmarks"),
) -> None:
    """Print each figure as a median with its quartiles, and save them all."""
    strategies = list(
        dict.fromkeys(["auto", *(strategy or [it for it in STRATEGIES if it != "asyncio"])])
    )

    def find(
        what: str, cases: Iterable[finding.Case], tools: dict[str, finding.Tool]
    ) -> Iterator[Figure]:
        from benchmarks.plot import plot  # Only the `bench` extra installs its library.

        cases = list(cases)
        trials = finding.try_all(cases, tools, finding.Budget(seeds, runs, patience / len(cases)))
        plot(trials, out / f"{what}.svg")
        return finding.figures(trials, what)

    own = [finding.Case(name, name) for name in target or ()]
    ours = finding.strategy_tools(strategies)
    on_trio = ours | (finding.PEERS if peers and not own else {})
    on_asyncio = {"auto": ours["auto"], "detangle": finding.detangle_trial}
    measure: dict[Section, Callable[[], Iterable[Figure]]] = {
        Section.rates: lambda: rates.rates(rounds),
        Section.commands: lambda: starting.commands(rounds),
        Section.threads: lambda: [*rates.threads(rounds), *against_frontrun.times(rounds)],
        Section.share: lambda: rates.shares(rounds),
        Section.steps: lambda: rates.step_costs(rounds),
        Section.network: lambda: [*sockets.echo_rates(rounds), *sockets.host_costs(rounds)],
        Section.programs: lambda: find("programs", own or finding.programs(), on_trio),
        Section.asyncio: lambda: [
            *rates.asyncio_rates(rounds),
            *find("asyncio", finding.programs("asyncio"), on_asyncio),
        ],
        Section.reports: lambda: finding.reports(list(finding.programs("asyncio")), seeds, runs),
        Section.flaws: lambda: find("flaws", finding.flaws(), ours),
        Section.crowds: lambda: scale.crowds(min(rounds, 5)),
        Section.memory: scale.memory,
        Section.states: scale.states,
        Section.workers: lambda: scale.workers(max(1, rounds // 5)),
    }
    try:
        for name in strategies:
            portfolio(name)
        for case in own:
            resolve(case.target)
        out.mkdir(parents=True, exist_ok=True)
        typer.echo(f"{_machine()}\n")
        so_far: list[Figure] = []
        for section in sections or Section:
            measured = list(measure[section]())
            figures.show(measured)
            so_far += measured
            figures.save(so_far, _machine(), out)
    except Refused as refusal:
        raise typer.BadParameter(str(refusal)) from None
    typer.echo(f"Saved in {out}")


def _machine() -> str:
    python = f"{platform.python_implementation()} {platform.python_version()}"
    system = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    return f"{system}, {python}, Trio {version('trio')}"


if __name__ == "__main__":
    app(prog_name="python -m benchmarks")
