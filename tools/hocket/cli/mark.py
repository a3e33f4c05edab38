"""`hocket mark`."""

import csv
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import attrs
import typer

from hocket._data.errors import Refused
from hocket._data.text import printable, shorten
from hocket._execute.settings import Settings
from hocket._search.result import EXIT_CODES
from hocket._sweep.marking import Examiner, Mark, checks_in, submissions_in
from hocket._sweep.spreadsheet import as_text
from hocket.cli import options

app = options.command_app()

_CHECKS_HELP = "A file that imports `student` and has async check… functions, or file.py:name."


@app.command()
def mark(
    checks: Annotated[str, typer.Argument(metavar="CHECKS", help=_CHECKS_HELP)],
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="One .py file per student.")],
    prove: Annotated[bool, typer.Option("--prove", help="Cover every schedule.")] = False,
    runs: Annotated[int | None, typer.Option(help="Schedules for each check.")] = None,
    faults: options.Faults = None,
    allow: options.Allow = None,
    seed: Annotated[int, typer.Option(help="The same for every student.")] = 0,
    seconds: Annotated[float, typer.Option(help="The limit for one check of one file.")] = 60,
    memory: Annotated[int, typer.Option(min=100, metavar="MB", help="Likewise.")] = 1_000,
    workers: options.Workers = "1",
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where marks.csv and the traces go.")
    ] = Path("marks"),
) -> None:
    """Run a teacher's checks against a folder of students' files. This runs their code, as you."""
    # Imported here, so that the other commands do not wait for its libraries.
    from hocket._search.workers.local import workers_wanted

    try:
        settings = Settings(
            runs=runs,
            faults=faults or (),
            allow=allow or (),
            seconds=seconds,
            workers=workers,
            out=out,
        )
        path, names = checks_in(checks)
        files = submissions_in(folder, path)
        command = ["prove" if prove else "run", f"--seed={seed}"]
        command += [f"--faults={kind}" for kind in settings.faults]
        command += [f"--allow={entry}" for entry in settings.allow]
        command += [f"--runs={runs or 1_000}"] if runs or not prove else []
        marker = Examiner(path, names, command, seconds, memory, out)
        marks = marker.marks(files, workers_wanted(settings))
        _write(marks, out / "marks.csv")
    except Refused as refusal:
        typer.echo(f"refused  {printable(str(refusal))}", err=True)
        raise typer.Exit(EXIT_CODES["refused"]) from None
    except KeyboardInterrupt:
        typer.echo("Stopped by Ctrl-C. The table has the rows that were finished.")
        raise typer.Exit(EXIT_CODES["incomplete"]) from None


def _write(marks: Iterable[Mark], table: Path) -> None:
    verdicts: Counter[str] = Counter()
    try:
        table.parent.mkdir(parents=True, exist_ok=True)
        if table.exists():  # The teacher may have written in it.
            names = (table.with_suffix(f".{number}.csv") for number in range(1, 10**6))
            kept = table.rename(next(name for name in names if not name.exists()))
            typer.echo(printable(f"The earlier table is now {kept}"))
        with table.open("w", encoding="utf-8-sig", newline="", buffering=1) as file:
            rows = csv.writer(file)
            rows.writerow(attrs.fields_dict(Mark))
            for row in marks:
                rows.writerow(as_text(v) if isinstance(v, str) else v for v in attrs.astuple(row))
                verdicts[row.verdict] += 1
                reason = "" if row.verdict in ("passed", "proved") else shorten(row.message, 100)
                line = f"{row.verdict:<10}  {row.student}  {row.check}  {reason}"
                typer.echo(printable(line.rstrip()))
    except OSError as error:
        raise Refused(f"{table} cannot be written: {error.strerror}.") from None
    counts = ", ".join(f"{number:,} {verdict}" for verdict, number in verdicts.most_common())
    typer.echo(printable(f"Wrote {table}: {counts}"))
