"""`hocket prove`."""

from pathlib import Path
from typing import Annotated

import typer

from hocket._execute.settings import (
    DEFAULT_CUT_OFF,
    DEFAULT_MAX_STATES,
    DEFAULT_OUT,
    DEFAULT_SLACK,
    DEFAULT_STEP_SECONDS,
)
from hocket._search.proof import proving
from hocket.cli import options
from hocket.cli.output import search_targets

app = options.command_app()


@app.command()
def prove(
    targets: Annotated[list[str], typer.Argument(metavar="TARGET...", help=options.TARGET_HELP)],
    isolated: Annotated[
        bool,
        typer.Option(
            "--isolated",
            help="Tasks share only Trio's primitives and declared keys: run each behaviour once.",
        ),
    ] = False,
    runs: Annotated[int | None, typer.Option(help="Stop after this many runs.")] = None,
    seconds: options.Seconds = None,
    bound: Annotated[
        int | None, typer.Option(help="Allow only this many preemptions and other departures.")
    ] = None,
    seed: options.Seed = None,
    flaw: options.Flaw = None,
    parameters: options.Parameters = None,
    loop: options.Loop = None,
    faults: options.Faults = None,
    slack: options.Slack = DEFAULT_SLACK,
    max_steps: Annotated[
        int, typer.Option(help="Cut a run off after this many steps.")
    ] = DEFAULT_CUT_OFF,
    max_states: Annotated[
        int, typer.Option(help="Stop at this many states. Each takes about a kilobyte.")
    ] = DEFAULT_MAX_STATES,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with the proof that was stopped.")
    ] = False,
    graph: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the states as .dot or .json.")
    ] = None,
    unexercised: Annotated[
        bool, typer.Option("--unexercised", help="List the lines and properties that never ran.")
    ] = False,
    step_seconds: options.StepSeconds = DEFAULT_STEP_SECONDS,
    allow: options.Allow = None,
    keep_going: options.KeepGoing = False,
    shrink: options.Shrink = True,
    plain: options.Plain = True,
    workers: options.Workers = "1",
    cluster: options.Cluster = None,
    out: options.Out = Path(DEFAULT_OUT),
    every_step: options.EveryStep = False,
    as_json: options.Json = False,
) -> None:
    """Cover every schedule."""
    search_targets(proving.prove, **locals())
