"""`hocket replay`."""

import subprocess
import sys
from contextlib import suppress
from pdb import Pdb, post_mortem
from typing import Annotated

import typer

from hocket._data.errors import Refused
from hocket._data.trace import read
from hocket._engine import first_cause
from hocket._execute.stopping import Stop
from hocket._search import replaying
from hocket._search.result import EXIT_CODES, Result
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
    step: Annotated[
        int | None, typer.Option("--break", metavar="STEP", help="Open the debugger at this step.")
    ] = None,
    allow: options.Allow = None,
    every_step: options.EveryStep = False,
    as_json: options.Json = False,
) -> None:
    """Run a saved schedule again."""

    def debug(error: BaseException) -> None:
        if pdb:
            post_mortem(first_cause(error).__traceback__)

    def search(trace: str, _: object) -> Result:
        stop = None if step is None else Stop(step, Pdb)
        return replaying.replay_then(debug, trace, target, allow or (), stop)

    of_tests = [] if target or as_json else list(filter(_is_of_a_test, traces))
    asked = ["--pdb"] * pdb + ["--hocket-steps"] * every_step
    asked += [f"--hocket-break={step}"] * (step is not None)
    asked += ["-o", "hocket_allow=" + "\n".join(allow)] if allow else []
    codes = [_with_pytest(trace, asked) for trace in of_tests]
    try:
        if others := [trace for trace in traces if trace not in of_tests]:
            search_each(others, search, as_json, every_step, show_progress=False)
    except typer.Exit as end:
        codes.append(end.exit_code)
    raise typer.Exit(max(codes, default=0))


def _is_of_a_test(trace: str) -> bool:
    with suppress(Refused):  # Its replay will say why.
        return bool(read(trace).test)
    return False


def _with_pytest(trace: str, options: list[str]) -> int:
    """Only pytest can set up the test's fixtures."""
    command = [sys.executable, "-m", "pytest", "-q", f"--hocket-replay={trace}", *options]
    return min(abs(subprocess.call(command)), EXIT_CODES["refused"])
