"""`hocket mark`."""

import csv
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import attrs
import typer

from hocket._data.errors import Refused
from hocket._data.text import printable, shorten
from hocket._execute.settings import Settings
from hocket._search.result import EXIT_CODES
from hocket._sweep.checks import PASSING
from hocket._sweep.marking import Examiner, Mark, checks_in, set_aside
from hocket._sweep.spreadsheet import as_text
from hocket._sweep.submissions import TABLE, submissions_in
from hocket.cli import options

app = options.command_app()

_CHECKS_HELP = "A file that imports `student` and has async check… functions, or file.py:name."


@app.command()
def mark(
    checks: Annotated[str, typer.Argument(metavar="CHECKS", help=_CHECKS_HELP)],
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="A .py file, a folder or a zip per student.")
    ],
    file: Annotated[
        str | None, typer.Option(metavar="NAME", help="The file to check, if there are several.")
    ] = None,
    prove: Annotated[bool, typer.Option("--prove", help="Cover every schedule.")] = False,
    runs: Annotated[int | None, typer.Option(help="Schedules for each check.")] = None,
    faults: options.Faults = None,
    allow: options.Allow = None,
    seed: Annotated[int, typer.Option(help="The same for every student.")] = 0,
    seconds: Annotated[float, typer.Option(help="The limit for one check of one file.")] = 60,
    memory: Annotated[int, typer.Option(min=100, metavar="MB", help="Likewise.")] = 1_000,
    workers: options.Workers = "1",
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where the tables and the traces go.")
    ] = Path("marks"),
) -> None:
    """Run a teacher's checks against each student's work. This runs their code, as you."""
    # Imported here, so that the other commands do not wait for its libraries.
    from hocket._search.workers.local import workers_wanted

    try:
        path, found = checks_in(checks)
        settings = Settings(
            runs=runs,
            faults=[*found.faults, *(faults or ())],
            allow=allow or (),
            seconds=seconds,
            workers=workers,
            out=out,
        )
        files = submissions_in(folder, [path, path.parent, out])
        command = ["prove" if prove else "run", f"--seed={seed}"]
        command += [f"--faults={kind}" for kind in settings.faults]
        command += [f"--allow={entry}" for entry in settings.allow]
        command += [f"--runs={runs or 1_000}"] if runs or not prove else []
        command += ["--isolated"] if prove and found.isolated else []
        examiner = Examiner(path, found, file, command, seconds, memory, out)
        _write(examiner.marks(files, workers_wanted(settings)), out)
    except Refused as refusal:
        typer.echo(f"refused  {printable(str(refusal))}", err=True)
        raise typer.Exit(EXIT_CODES["refused"]) from None
    except KeyboardInterrupt:
        typer.echo("Stopped by Ctrl-C. The tables have the students who were finished.")
        raise typer.Exit(EXIT_CODES["incomplete"]) from None


def _write(students: Iterable[list[Mark]], out: Path) -> None:
    verdicts: Counter[str] = Counter()
    table, scores = out / TABLE, out / "scores.csv"
    try:
        out.mkdir(parents=True, exist_ok=True)
        with (
            _table(table, attrs.fields_dict(Mark)) as add_mark,
            _table(scores, ("student", "score", "out_of")) as add_score,
        ):
            for marks in students:
                for row in marks:
                    add_mark(attrs.astuple(row))
                    verdicts[row.verdict] += 1
                    reason = "" if row.verdict in PASSING else shorten(row.message, 100)
                    line = f"{row.verdict:<10}  {row.student}  {row.check}  {reason}"
                    typer.echo(printable(line.rstrip()))
                student, score = marks[0].student, sum(row.verdict in PASSING for row in marks)
                add_score((student, score, len(marks)))
                typer.echo(printable(f"{'score':<10}  {student}  {score} of {len(marks)}"))
    except OSError as error:
        raise Refused(f"{error.filename or out} cannot be written: {error.strerror}.") from None
    counts = ", ".join(f"{number:,} {verdict}" for verdict, number in verdicts.most_common())
    typer.echo(printable(f"Wrote {scores} and {table}: {counts}"))


@contextmanager
def _table(path: Path, columns: Iterable[str]) -> Iterator[Callable[[Iterable[object]], object]]:
    """Gives a function that adds a row."""
    if path.exists():
        typer.echo(printable(f"The earlier {path.name} is now {set_aside(path)}"))
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="", buffering=1) as file:
        rows = csv.writer(file)
        rows.writerow(columns)
        yield lambda row: rows.writerow(as_text(it) if isinstance(it, str) else it for it in row)
