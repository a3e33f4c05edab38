"""`hocket view`."""

from pathlib import Path
from typing import Annotated

import typer

from hocket._data import trace as traces
from hocket._data.errors import Refused
from hocket._data.text import printable
from hocket._search.result import EXIT_CODES
from hocket.cli.plain import command_app
from hocket.view import Format, render

app = command_app()

_FORMATS: dict[str, Format] = {".html": "html", ".htm": "html", ".svg": "svg", ".mmd": "mermaid"}


@app.command()
def view(
    paths: Annotated[list[Path], typer.Argument(metavar="TRACE", help="A saved trace.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A page (.html), or a diagram (.svg, or .mmd for Mermaid). "
            "Default: a page beside the trace.",
        ),
    ] = None,
    every_step: Annotated[
        bool, typer.Option("--steps", help="Put every step in a diagram, not only the key ones.")
    ] = False,
) -> None:
    """Draw a trace, as a page that works offline. Runs none of the program."""
    try:
        if len(paths) > 1:
            raise Refused(f"Name one trace. Of these, the newest is {_newest(paths)}.")
        written = _write(paths[0], output, every_step)
    except Refused as refusal:
        typer.echo(f"refused  {printable(str(refusal))}", err=True)
        raise typer.Exit(EXIT_CODES["refused"]) from None
    typer.echo(f"Wrote {printable(str(written))}")


def _newest(paths: list[Path]) -> Path:
    return max(paths, key=lambda path: path.stat().st_mtime if path.exists() else 0)


def _write(path: Path, output: Path | None, every_step: bool) -> Path:
    trace = traces.read(path)
    output = output or path.with_suffix(".html")
    form = _FORMATS.get(output.suffix.lower())
    if form is None:
        raise Refused(f"The name {output} should end in .html, .svg or .mmd.")
    try:
        if output.exists() and output.samefile(path):
            raise Refused(f"{output} is the trace itself. Name another file with -o.")
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(render(trace, form, every_step), encoding="utf-8")
    except OSError as error:
        raise Refused(f"{output} cannot be written: {error.strerror}.") from None
    return output
