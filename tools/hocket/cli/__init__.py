"""The `hocket` command. A command's module is imported only when it is used."""

import os
import subprocess
import sys
from importlib import import_module
from importlib.metadata import entry_points, version
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from hocket._data.text import unknown

# Each command's module, and its line in `hocket --help`.
_COMMANDS = {
    "list": ("listing", "List the scenarios, each with the flaws that it catches."),
    "run": ("run", "Sample schedules, and explain the first one that fails."),
    "prove": ("prove", "Cover every schedule."),
    "sweep": ("sweep", "Run a grid of searches, and get one row for each."),
    "replay": ("replay", "Run a saved schedule again."),
    "view": ("view", "Draw a trace as a page or a diagram."),
    "play": ("play", "Be the scheduler, and try to break the program."),
    "mark": ("mark", "Run a teacher's checks against a folder of students' files."),
}


class _LazyGroup(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return [*_COMMANDS, *sorted(entry_points(group="hocket.commands").names)]

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name in _COMMANDS:
            app = import_module(f"{__name__}.{_COMMANDS[cmd_name][0]}").app
        elif points := entry_points(group="hocket.commands", name=cmd_name):
            app = points[cmd_name].load()
        else:
            ctx.fail(unknown("command", cmd_name, self.list_commands(ctx)))
        command = typer.main.get_command(app)
        command.name = cmd_name
        return command

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        rows = [
            (name, _COMMANDS[name][1] if name in _COMMANDS else self.get_command(ctx, name).help)
            for name in self.list_commands(ctx)
        ]
        with formatter.section("Commands"):
            formatter.write_dl(rows)


app = typer.Typer(
    cls=_LazyGroup,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"hocket {version('hocket')}")
        raise typer.Exit


@app.callback()
def hocket(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Find, shrink, replay and explain races in Trio programs."""


def _fix_string_hashes() -> None:
    """Starts again if need be, since a program that uses the hashes of strings must replay."""
    chosen = "PYTHONHASHSEED" in os.environ
    if (chosen and not sys.flags.ignore_environment) or "bdb" in sys.modules:
        return  # A debugger would start again too.
    command = [sys.executable, *sys.orig_argv[1:]]
    if sys.flags.ignore_environment:
        if command[1] != "-E":  # As pipx starts its scripts.
            return
        del command[1]
        for name in [name for name in os.environ if name.startswith("PYTHON")]:
            if name != "PYTHONHASHSEED":
                del os.environ[name]
    os.environ.setdefault("PYTHONHASHSEED", "0")
    if os.name == "posix":
        os.execv(sys.executable, command)
    sys.exit(subprocess.call(command))


def main() -> None:
    if {"run", "prove", "sweep", "replay", "play"} & set(sys.argv[1:2]):
        _fix_string_hashes()
    app(prog_name="hocket")
