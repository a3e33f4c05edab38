"""`hocket list`."""

import json
import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer

from hocket._data.errors import Refused
from hocket._data.text import printable
from hocket._execute.loading import load_module
from hocket._execute.targets import scenarios
from hocket._program.scenario import Scenario
from hocket.cli.options import Json, command_app
from hocket.cli.output import refuse

app = command_app()


@app.command()
def list_scenarios(
    file: Annotated[
        str | None, typer.Argument(metavar="[FILE.py]", help="Your own, and not the catalogue's.")
    ] = None,
    as_json: Json = False,
) -> None:
    """List the scenarios, each with the flaws that it catches."""
    try:
        found = scenarios() if file is None else _scenarios_in(file)
    except Refused as refusal:
        refuse(str(file), str(refusal), as_json)
    for target, scenario in found.items():
        parameters = scenario.parameters
        if as_json:
            entry = {
                "name": scenario.name,
                "target": target,
                "summary": scenario.summary,
                "flaws": [flaw.name for flaw in scenario.flaws],
                "parameters": parameters,
                "sometimes": list(scenario.sometimes),
                "urls": {flaw.name: list(flaw.urls) for flaw in scenario.flaws},
            }
            typer.echo(json.dumps(entry))
            continue
        typer.echo(f"{typer.style(printable(target), bold=True)}: {printable(scenario.summary)}")
        if parameters:
            typer.echo("  " + " ".join(f"--set {key}={value}" for key, value in parameters.items()))
        for flaw in scenario.flaws:
            typer.echo(printable(f"  --flaw {flaw.name}: {flaw.summary}"))
            for url in flaw.urls:
                typer.echo(f"      {url}")


def _scenarios_in(file: str) -> dict[str, Scenario]:
    """By the target that names each."""
    with redirect_stdout(sys.stderr):
        names = vars(load_module(file))
    found = {f"{file}:{name}": it for name, it in names.items() if isinstance(it, Scenario)}
    if not found:
        raise Refused(f"{file} has no hocket.Scenario among its globals.")
    return found
