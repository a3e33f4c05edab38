"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from hocket._data.errors import Refused
from hocket._world import FAULT_KINDS
from hocket.cli.plain import command_app as command_app

TARGET_HELP = "A scenario's name, path/file.py:name or package.module:name."

Seed = Annotated[int | None, typer.Option(help="Default: a fresh one, which is printed.")]
Seconds = Annotated[float | None, typer.Option(help="Stop searching after this long.")]
Flaw = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Apply one of the scenario's flawed designs, or several."),
]
Parameters = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Set a parameter.")
]
Faults = Annotated[
    list[str] | None,
    typer.Option(
        metavar="KIND",
        help=f"Inject faults: {', '.join(FAULT_KINDS)}. network=N allows N in a run.",
    ),
]
Loop = Annotated[
    str | None,
    typer.Option(metavar="trio|asyncio", help="Default: the one that the program uses."),
]
Slack = Annotated[
    float, typer.Option(help="The seconds that a run's steps may take, so that timers fire early.")
]
MaxSteps = Annotated[
    int, typer.Option(help="The fair steps after which a run is a livelock or is cut off.")
]
StepSeconds = Annotated[float, typer.Option(help="The time after which one step is stuck.")]
Allow = Annotated[
    list[str] | None,
    typer.Option(
        metavar="PATH|COMMAND", help="Let every run change this real path, or start this command."
    ),
]
KeepGoing = Annotated[
    bool, typer.Option("--keep-going", help="Count each distinct failure instead of stopping.")
]
Shrink = Annotated[bool, typer.Option(help="Shrink and explain each failure.")]
Plain = Annotated[bool, typer.Option(help="Check the verdict with a few runs on the real loop.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="Where traces are saved.")]
Workers = Annotated[
    str, typer.Option(metavar="N|auto", help="Processes to search with; auto is one per core.")
]
Cluster = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Search on this Dask scheduler's workers.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object per line.")]
EveryStep = Annotated[
    bool, typer.Option("--steps", help="Print every step, not only the key ones.")
]


def parse_parameters(given: list[str] | None) -> dict[str, str]:
    for text in given or ():
        if "=" not in text:
            raise Refused(f"--set needs KEY=VALUE, not {text!r}.")
    return dict(text.split("=", 1) for text in given or ())
