"""`hocket store`. The commands import the runtime when they run, to keep `hocket --help` quick."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from hocket_actors.errors import AgentError

EXIT_CODES = {"passed": 0, "repaired": 0, "copied": 0, "failed": 1, "refused": 2, "incomplete": 3}

Folder = Annotated[Path, typer.Argument(help="The folder that was given to open_runtime.")]
Readable = Annotated[Path, typer.Argument(help="A runtime's folder, or a Codex home.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object per line.")]

app = typer.Typer(
    help="Inspect, repair and back up a runtime's folder.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
)


@app.command()
def show(folder: Readable, as_json: AsJson = False) -> None:
    """Print the tree of agents. Writes nothing."""
    import attrs

    from hocket_actors.inspection import listing, reading

    with _refusing(as_json):
        found = reading.read(folder)
    rows = list(found.rows())
    for line in (json.dumps(attrs.asdict(row)) for row in rows) if as_json else listing.table(rows):
        _say(line)
    for reason in filter(None, (*found.unavailable, found.left_out)):
        _say(f"warning: {reason}", err=True)
    if found.changed:
        _say("warning: the folder changed while it was read", err=True)


@app.command()
def check(folder: Readable, as_json: AsJson = False) -> None:
    """Check the stores against each other. Writes nothing."""
    import attrs

    from hocket_actors.inspection import reading

    with _refusing(as_json):
        found = reading.read(folder)
    if found.changed:
        message = "the folder changed while it was read; check it when its runtime is idle"
        _conclude("incomplete", message, as_json, findings=[])
    findings = found.check()
    if not as_json:
        for one in findings:
            subject = f"{one.kind} {one.thread}" if one.thread else one.kind
            _say(f"{'problem' if one.problem else 'note'}: {subject}: {one.message}")
    problems = sum(finding.problem for finding in findings)
    counts = f"rollouts: {found.rollouts:,}, problems: {problems:,}"
    _conclude(
        "failed" if problems else "incomplete" if found.left_out else "passed",
        f"{counts}; {found.left_out}" if found.left_out else counts,
        as_json,
        findings=[attrs.asdict(finding) for finding in findings],
    )


@app.command()
def reindex(folder: Folder, as_json: AsJson = False) -> None:
    """Rebuild the index from the rollouts."""
    import trio

    from hocket_actors.inspection import repairs

    with _refusing(as_json):
        indexed, errors = trio.run(repairs.reindex, folder)
    unreadable = {thread: str(error) for thread, error in errors.items()}
    if not as_json:
        for reason in unreadable.values():
            _say(f"problem: {reason}")
    _conclude(
        "failed" if unreadable else "repaired",
        f"rollouts indexed: {indexed:,}, unreadable: {len(unreadable):,}",
        as_json,
        indexed=indexed,
        unreadable=unreadable,
    )


@app.command()
def adopt(
    folder: Folder,
    threads: Annotated[list[str], typer.Argument(help="The orphans' ThreadIds, such as t1-2.")],
    closed: Annotated[bool, typer.Option("--closed", help="Add Closed edges.")] = False,
    as_json: AsJson = False,
) -> None:
    """Give orphans an edge from the parent that they name."""
    import attrs
    import trio

    from hocket_actors.inspection import repairs
    from hocket_actors.stores.storage import EdgeStatus

    status = EdgeStatus.CLOSED if closed else EdgeStatus.OPEN
    with _refusing(as_json):
        edges = trio.run(repairs.adopt, folder, threads, status)
    message = "added " + ", ".join(f"{edge.parent} -> {edge.child} ({status})" for edge in edges)
    _conclude("repaired", message, as_json, edges=[attrs.asdict(edge) for edge in edges])


@app.command()
def recreate(folder: Folder, as_json: AsJson = False) -> None:
    """Start another graph or mail database, if one is missing."""
    import trio

    from hocket_actors.inspection import repairs

    with _refusing(as_json):
        created = trio.run(repairs.recreate, folder)
    if not created:
        _conclude("refused", "no database is missing; move a damaged one away first", as_json)
    _conclude("repaired", f"created {' and '.join(created)}", as_json, created=created)


@app.command()
def backup(
    folder: Folder,
    to: Annotated[Path, typer.Argument(help="A new or empty folder.")],
    as_json: AsJson = False,
) -> None:
    """Copy a folder that no runtime has open, even after a crash."""
    from hocket_actors.inspection import backups

    with _refusing(as_json):
        rollouts = backups.back_up(folder, to)
    _conclude("copied", f"rollouts: {rollouts:,}, to {to}", as_json, rollouts=rollouts)


@app.command()
def restore(
    folder: Folder,
    backup: Annotated[Path, typer.Argument(help="A folder that `hocket store backup` wrote.")],
    as_json: AsJson = False,
) -> None:
    """Put back from a backup what is missing or damaged. Nothing else is changed."""
    from hocket_actors.inspection import backups

    with _refusing(as_json):
        restored = backups.restore(folder, backup)
    files, aside = restored.files, restored.set_aside
    if not files:
        advice = "to go back to the backup, restore it into a new folder"
        _conclude("refused", f"nothing in the backup is missing or damaged; {advice}", as_json)
    message = f"restored {', '.join(files) if len(files) <= 5 else f'{len(files):,} files'}"
    message += f"; what they replace is in {aside}" if aside else ""
    message += "; now run `hocket store check`"
    _conclude("repaired", message, as_json, files=files, set_aside=aside and str(aside))


@contextlib.contextmanager
def _refusing(as_json: bool) -> Iterator[None]:
    try:
        yield
    except (AgentError, OSError) as error:
        _conclude("refused", str(error), as_json)
    except KeyboardInterrupt:
        _conclude("incomplete", "stopped by Ctrl-C", as_json)


def _conclude(verdict: str, message: str, as_json: bool, **details: object) -> None:
    if as_json:
        _say(json.dumps({"verdict": verdict, "message": message, **details}))
    else:
        _say(f"{verdict}: {message}", err=verdict == "refused")
    raise typer.Exit(EXIT_CODES[verdict])


def _say(line: str, *, err: bool = False) -> None:
    """Spells out control characters, so that nothing in a folder can drive the terminal."""
    typer.echo("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line), err=err)
