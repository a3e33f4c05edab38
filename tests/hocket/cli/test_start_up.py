"""A command loads only what it needs, and reads its line just as Typer would."""

import io
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from typer.core import TyperCommand

from hocket.cli import progress
from hocket.cli.commands import COMMANDS, app

LATE_PATHS = tuple(map(int, typer.__version__.split(".")[:2])) < (0, 35)


def read(command, line, how):
    context = typer.Context(command)
    try:
        how(command, context, line)
    except Exception as error:
        return type(error), str(error)
    # Typer gives an absent list as an empty one, or as None, according to its version.
    given = {name: value for name, value in context.params.items() if value not in (None, (), [])}
    return {name: list(it) if type(it) is tuple else it for name, it in given.items()}


def with_paths(typers, ours):
    """Some versions of Typer make a Path of a string only when they call the command."""
    if isinstance(ours, dict) and isinstance(typers, dict):
        return {name: with_paths(it, ours.get(name)) for name, it in typers.items()}
    if isinstance(ours, list) and isinstance(typers, list) and ours:
        return [with_paths(it, ours[0]) for it in typers]
    return Path(typers) if isinstance(ours, Path) and LATE_PATHS else typers


@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.parametrize(
    "line",
    [
        "", "a", "a b", "a --json", "a --steps --steps", "a --no-shrink", "a --no-shrink --shrink",
        "a --seed 7", "a --seed=-7", "a --seed 007", "a --seed 1 --seed 2", "a --seed 1.5",
        "a --seed ٣", "a --seed", "a --seconds 2", "a --seconds 0.5", "a --seconds 1e3",
        "a --seconds x", "a --set k=1 --set j=2", "a --faults timers", "a --workers auto",
        "a --out traces/new", "a -o page.html", "a --flaw=", "-- --json", "a --unknown", "a --help",
    ],
)  # fmt: skip
def test_a_line_is_read_as_typer_reads_it(name, line):
    group = typer.main.get_command(app)
    command = group.get_command(typer.Context(group), name)
    ours = read(command, line.split(), type(command).parse_args)
    assert ours == with_paths(read(command, line.split(), TyperCommand.parse_args), ours)


def test_a_passing_search_imports_no_slow_library(tmp_path):
    script = "import atexit, sys, hocket.cli; atexit.register(lambda: print(*sys.modules)); "
    script += "sys.argv[1:] = 'run', 'trivial.py:main', '--runs', '3'; hocket.cli.main()"
    (tmp_path / "trivial.py").write_text("async def main(): pass")
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert done.stdout.startswith("passed")
    slow = {"pydantic", "pytest", "rich", "jinja2", "importlib.metadata"}
    assert slow.isdisjoint(done.stdout.split())


@pytest.mark.parametrize(("seconds", "shown"), [(0, True), (1_000, False)])
def test_only_a_long_search_has_a_progress_bar(monkeypatch, seconds, shown):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr(progress, "_SECONDS_WITHOUT_A_BAR", seconds)
    with progress.progress_bar("target", wanted=True) as update:
        update(progress.Progress(1_234, 0.5))
    assert ("1,234 runs" in terminal.getvalue()) == shown
