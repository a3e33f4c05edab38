"""The dialogue with the player, at a terminal or through a pipe."""

import io
import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from textwrap import wrap

import typer

from hocket._data.errors import Refused
from hocket._data.text import count, printable
from hocket._execute.harness import Harness
from hocket._explain.diagnosis import save
from hocket._explain.failure import Failure
from hocket._explain.report import failure_lines
from hocket.play.game import Game
from hocket.play.hints import Hinter
from hocket.play.moves import IllegalMove
from hocket.play.parsing import obey
from hocket.play.screen import HELP, screen
from hocket.play.winning import NO_RACE, is_won

_PROMPT = "> "
_WELCOME = "You are the scheduler: break the program to win. Type a number, or help."


def play(harness: Harness) -> bool:
    """Returns whether the player broke the program."""
    return _Console(harness).play()


class _Console:
    def __init__(self, harness: Harness) -> None:
        self._interactive = sys.stdin.isatty()
        with _quiet():
            self._game = Game(harness)
        self._hinter = Hinter(self._game)

    def play(self) -> bool:
        game = self._game
        if not game.position.story.end.failed:
            self._show()
            if not game.position.over:
                self._say(_WELCOME)
            for number, line in self._lines():
                if line in ("quit", "exit"):
                    break
                try:
                    self._obey(line)
                except IllegalMove as problem:
                    if not self._interactive:  # The rest of a script would make no sense.
                        raise Refused(f"Line {number} of the moves: {problem}") from None
                    self._say(str(problem))
                if game.position.story.end.failed:
                    break
        if won := game.position.story.end.failed:
            self._announce_failure()
        return won

    def _lines(self) -> Iterator[tuple[int, str]]:
        source = _typed() if self._interactive else _piped()
        for number, text in enumerate(source, 1):
            line = text.strip()
            if line and not self._interactive:
                typer.echo(_PROMPT + printable(line))
            if line and not line.startswith("#"):
                yield number, line

    def _obey(self, line: str) -> None:
        game = self._game
        if line in ("help", "?"):
            typer.echo(HELP)
        elif line == "hint":
            with _quiet():
                hint = self._hinter.hint()
            self._say(hint.reason)
            if hint.move:
                typer.echo(printable(f"Try: {hint.move}"))
        elif line == "save":
            with _quiet():
                path = save(game.harness, game.trace())
            typer.echo(printable(f"Saved {path}"))
        else:
            with _quiet():
                obey(line, game)
            if not game.position.story.end.failed:
                self._show()

    def _show(self) -> None:
        for line in screen(self._game, *_size()):
            typer.secho(printable(line), bold=not line.startswith(" "))

    def _say(self, text: str) -> None:
        typer.echo("\n".join(wrap(printable(text), _size()[0] - 1)))

    def _announce_failure(self) -> None:
        game = self._game
        with _quiet():
            trace, is_a_race = game.trace(), is_won(game)
        end, path = trace.story.end, save(game.harness, trace)
        failure = Failure(end.kind, end.name, end.message, 1, None, trace)
        width, height = _size()
        if is_a_race:
            typer.secho(f"You win, in {count(game.moves, 'move')}.", bold=True, fg="green")
        else:
            typer.secho(NO_RACE, bold=True, fg="red")
        lines = failure_lines(failure, width=width - 1, height=height - 4)
        lines.append(f"See it: hocket view {shlex.quote(str(path))}")
        typer.echo("\n".join(printable(line).rstrip() for line in lines))


def _size() -> tuple[int, int]:
    width, height = shutil.get_terminal_size()
    return max(40, min(width, 120)), max(16, height)


def _typed() -> Iterator[str]:
    with suppress(ImportError):
        import readline  # noqa: F401  (gives `input` editing and history)
    with suppress(EOFError):
        while True:
            yield input(_PROMPT)


def _piped() -> Iterator[str]:
    return iter(io.TextIOWrapper(sys.stdin.buffer, encoding="utf-8-sig", errors="replace"))


@contextmanager
def _quiet() -> Iterator[None]:
    """The program runs again for each move, and would print everything again."""
    with (
        open(os.devnull, "w", errors="replace") as nowhere,
        redirect_stdout(nowhere),
        redirect_stderr(nowhere),
    ):
        yield
