"""The `hocket` command. A command's module is imported only when it is used."""

from importlib import import_module
from importlib.metadata import entry_points
from typing import Any

import typer
from typer.core import TyperGroup

from hocket.text import unknown

# Each command's module, and its line in `hocket --help`.
_COMMANDS = {
    "list": ("listing", "List the scenarios, each with the flaws that it catches."),
    "run": ("run", "Sample schedules, and explain the first one that fails."),
    "prove": ("prove", "Cover every schedule."),
    "replay": ("replay", "Run a saved schedule again."),
    "view": ("view", "Draw a trace as a page or a diagram."),
    "play": ("play", "Be the scheduler, and try to break the program."),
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


@app.callback()
def hocket() -> None:
    """Find, shrink, replay and explain races in Trio programs."""


def main() -> None:
    app(prog_name="hocket")
