"""`hocket replay`."""

from pdb import post_mortem
from typing import Annotated

import typer

from hocket._core import first_cause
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
    every_step: options.EveryStep = False,
    as_json: options.Json = False,
) -> None:
    """Run a saved schedule again."""

    def search(trace: str, _: object) -> Result:
        result = replaying.replay(trace, target)
        if pdb and result.failure and result.failure.error:
            post_mortem(first_cause(result.failure.error).__traceback__)
        return result

    search_each(traces, search, as_json, every_step, show_progress=False)
