"""`hocket replay`."""

from pdb import post_mortem
from typing import Annotated

import typer

from hocket._engine import first_cause
from hocket._search import replaying
from hocket._search.result import Result
from hocket.cli import options
from hocket.cli.output import search_each

app = options.command_app()


@app.command()
def replay(
    traces: Annotated[list[str], typer.Argument(metavar="TRACE...", help="A saved trace.")],
    target: Annotated[
        str | None, typer.Option(help="The program, if it is no longer where the trace says.")
    ] = None,
    pdb: Annotated[
        bool, typer.Option("--pdb", help="Open the debugger where an exception was raised.")
    ] = False,
    allow: options.Allow = None,
    every_step: options.EveryStep = False,
    as_json: options.Json = False,
) -> None:
    """Run a saved schedule again."""

    def debug(error: BaseException) -> None:
        if pdb:
            post_mortem(first_cause(error).__traceback__)

    def search(trace: str, _: object) -> Result:
        return replaying.replay_then(debug, trace, target, allow or ())

    search_each(traces, search, as_json, every_step, show_progress=False)
