"""`hocket list`."""

import json

import typer

from hocket._execute.targets import scenarios
from hocket.cli.options import Json, command_app

app = command_app()


@app.command()
def list_scenarios(as_json: Json = False) -> None:
    """List the scenarios, each with the flaws that it catches."""
    for scenario in scenarios().values():
        parameters = scenario.parameters
        if as_json:
            entry = {
                "name": scenario.name,
                "summary": scenario.summary,
                "flaws": [flaw.name for flaw in scenario.flaws],
                "parameters": parameters,
                "sometimes": list(scenario.sometimes),
                "urls": {flaw.name: list(flaw.urls) for flaw in scenario.flaws},
            }
            typer.echo(json.dumps(entry))
            continue
        typer.echo(f"{typer.style(scenario.name, bold=True)}: {scenario.summary}")
        if parameters:
            typer.echo("  " + " ".join(f"--set {key}={value}" for key, value in parameters.items()))
        for flaw in scenario.flaws:
            typer.echo(f"  --flaw {flaw.name}: {flaw.summary}")
            for url in flaw.urls:
                typer.echo(f"      {url}")
