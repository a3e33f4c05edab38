"""The commands. A command's module is imported only when it is used."""

from importlib import import_module
from types import ModuleType
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from hocket._data.text import unknown
from hocket.cli.plain import PlainCommand

# Each command's module, and its line in `hocket --help`.
COMMANDS = {
    "list": ("listing", "List the scenarios, each with the flaws that it catches."),
    "run": ("run", "Sample schedules, and explain the first one that fails."),
    "prove": ("prove", "Cover every schedule."),
    "sweep": ("sweep", "Run a grid of searches, and get one row for each."),
    "replay": ("replay", "Run a saved schedule again."),
    "view": ("view", "Draw a trace as a page or a diagram."),
    "play": ("play", "Be the scheduler, and try to break the program."),
    "mark": ("mark", "Run a teacher's checks against a folder of students' files."),
}


_READING = "hocket.reading_a_command"


def module_of(command: str) -> ModuleType:
    return import_module(f"hocket.cli.{COMMANDS[command][0]}")


def _added(**selection: Any) -> Any:
    from importlib.metadata import entry_points

    return entry_points(group="hocket.commands", **selection)


class _LazyGroup(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        """Reading even an absent option loads what `PlainCommand` does without."""
        return [] if ctx.meta.get(_READING) else super().get_params(ctx)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta[_READING] = bool(args) and args[0] in COMMANDS
        try:
            return super().parse_args(ctx, args)
        finally:
            del ctx.meta[_READING]

    def list_commands(self, ctx: Any) -> list[str]:
        return [*COMMANDS, *sorted(_added().names)]

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name in COMMANDS:
            app = module_of(cmd_name).app
            app.registered_commands[0].cls = PlainCommand
        elif points := _added(name=cmd_name):
            app = points[cmd_name].load()
        else:
            ctx.fail(unknown("command", cmd_name, self.list_commands(ctx)))
        command = typer.main.get_command(app)
        command.name = cmd_name
        return command

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        rows = [
            (name, COMMANDS[name][1] if name in COMMANDS else self.get_command(ctx, name).help)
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
        from importlib.metadata import version

        typer.echo(f"hocket {version('hocket')}")
        raise typer.Exit


@app.callback()
def hocket(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Find, shrink, replay and explain races in asyncio and Trio programs."""
