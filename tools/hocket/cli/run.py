"""`hocket run`."""

from pathlib import Path
from typing import Annotated

import typer

from hocket._data.text import unknown
from hocket._execute.settings import (
    DEFAULT_MAX_STEPS,
    DEFAULT_OUT,
    DEFAULT_SLACK,
    DEFAULT_STEP_SECONDS,
)
from hocket._execute.targets import has_flaw, name_of_flaw, scenarios
from hocket._search.exploring import explore
from hocket.cli import options
from hocket.cli.output import refuse, search_targets
from hocket.strategies import STRATEGIES

app = options.command_app()


@app.command()
def run(
    targets: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[TARGET]...", help=f"{options.TARGET_HELP} Default: every scenario."
        ),
    ] = None,
    seed: options.Seed = None,
    runs: Annotated[
        int | None, typer.Option(help="Default: 1000, or no limit with --seconds.")
    ] = None,
    seconds: options.Seconds = None,
    strategy: Annotated[
        str, typer.Option(help=f"{', '.join(STRATEGIES)}, or your own as file.py:Class.")
    ] = "auto",
    flaw: options.Flaw = None,
    parameters: options.Parameters = None,
    loop: options.Loop = None,
    faults: options.Faults = None,
    slack: options.Slack = DEFAULT_SLACK,
    max_steps: options.MaxSteps = DEFAULT_MAX_STEPS,
    step_seconds: options.StepSeconds = DEFAULT_STEP_SECONDS,
    allow: options.Allow = None,
    keep_going: options.KeepGoing = False,
    shrink: options.Shrink = True,
    plain: options.Plain = True,
    save_passing: Annotated[
        bool, typer.Option("--save-passing", help="Save the trace of a passing run too.")
    ] = False,
    out: options.Out = Path(DEFAULT_OUT),
    workers: options.Workers = "1",
    cluster: options.Cluster = None,
    every_step: options.EveryStep = False,
    verbose: Annotated[
        bool,
        typer.Option("--verbose", "-v", help="With several targets, report each pass in full."),
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Sample schedules, and explain the first one that fails."""
    targets = targets or _scenarios_with(name_of_flaw(flaw), parameters, as_json)
    search_targets(explore, **locals())


def _scenarios_with(flaw: str | None, parameters: list[str] | None, as_json: bool) -> list[str]:
    """Those that have the flaws, and of them those that have the parameters, if any has."""
    known = scenarios()
    having = [name for name, scenario in known.items() if has_flaw(scenario, flaw)]
    if flaw is not None and not having:
        flaws = sorted({one.name for scenario in known.values() for one in scenario.flaws})
        strange = [unknown("flaw", part, flaws) for part in flaw.split("+") if part not in flaws]
        refuse("every scenario", [*strange, f"No scenario has all of {flaw}."][0], as_json)
    keys = {text.partition("=")[0] for text in parameters or ()}
    return [name for name in having if keys <= known[name].parameters.keys()] or having
