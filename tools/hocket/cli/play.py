"""`hocket play`."""

from pathlib import Path
from typing import Annotated

import typer

from hocket._data.errors import Refused
from hocket._data.text import printable
from hocket._execute.confining import confined
from hocket._execute.settings import DEFAULT_MAX_STEPS, DEFAULT_OUT, DEFAULT_SLACK, Settings
from hocket._execute.targets import resolve
from hocket._search.result import EXIT_CODES
from hocket.cli import options
from hocket.play import console

app = options.command_app()


@app.command()
def play(
    target: Annotated[str, typer.Argument(metavar="TARGET", help=options.TARGET_HELP)],
    seed: Annotated[int, typer.Option(help="For hints, and the program's `random`.")] = 0,
    flaw: options.Flaw = None,
    parameters: options.Parameters = None,
    loop: options.Loop = None,
    faults: options.Faults = None,
    slack: options.Slack = DEFAULT_SLACK,
    max_steps: options.MaxSteps = DEFAULT_MAX_STEPS,
    allow: options.Allow = None,
    out: options.Out = Path(DEFAULT_OUT),
) -> None:
    """Be the scheduler, and try to break the program. Moves can be piped in, one to a line."""
    try:
        settings = Settings(
            seed=seed,
            faults=faults or (),
            slack=slack,
            max_steps=max_steps,
            allow=allow or (),
            forks="a game cannot start again",
            out=out,
        )
        program = resolve(target, flaw, options.parse_parameters(parameters), loop)
        won = confined(program, settings, console.play)
    except Refused as refusal:
        reasons = "".join(f"\n  {printable(line)}" for line in str(refusal).splitlines())
        typer.echo(f"refused  {printable(target)}{reasons}", err=True)
        raise typer.Exit(EXIT_CODES["refused"]) from None
    except KeyboardInterrupt:
        typer.echo("\nStopped by Ctrl-C.")
        raise typer.Exit(EXIT_CODES["incomplete"]) from None
    raise typer.Exit(EXIT_CODES["failed" if won else "passed"])
