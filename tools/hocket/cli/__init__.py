"""The `hocket` command. A command's module is imported only when it is used."""

from importlib import import_module
from importlib.metadata import entry_points
from typing import Any

import typer
from typer.core import TyperGroup

_COMMANDS = {
    "list": "hocket.cli.listing",
    "run": "hocket.cli.run",
    "prove": "hocket.cli.prove",
    "replay": "hocket.cli.replay",
    "view": "hocket.cli.view",
    "play": "hocket.cli.play",
}


class _LazyGroup(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return [*_COMMANDS, *sorted(entry_points(group="hocket.commands").names)]

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name in _COMMANDS:
            app = import_module(_COMMANDS[cmd_name]).app
        elif points := entry_points(group="hocket.commands", name=cmd_name):
            app = points[cmd_name].load()
        else:
            return None
        command = typer.main.get_command(app)
        command.name = cmd_name
        return command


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
