"""Searches each target, prints the results, and turns their verdicts into the exit code."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stderr, redirect_stdout
from json import dumps
from typing import Any, NoReturn

import attrs
import typer

from hocket._data.errors import Refused
from hocket._data.text import count
from hocket._search.result import Result
from hocket._search.search import OnProgress
from hocket.cli.options import parse_parameters
from hocket.cli.progress import progress_bar

_COLOURS = {"passed": "green", "proved": "green", "failed": "red"}
_WORST_FIRST = (1, 2, 3, 0)


def search_targets(
    search: Callable[..., Result],
    targets: list[str],
    as_json: bool,
    every_step: bool,
    verbose: bool = True,
    **given: Any,
) -> NoReturn:
    def search_one(target: str, on_progress: OnProgress | None) -> Result:
        read = {"parameters": parse_parameters(given["parameters"]), "on_progress": on_progress}
        lists = {name: given[name] or () for name in ("faults", "allow")}
        return search(target, **given | read | lists)

    search_each(targets, search_one, as_json, every_step, brief=len(targets) > 1 and not verbose)


def search_each(
    targets: Sequence[str],
    search: Callable[[str, OnProgress | None], Result],
    as_json: bool,
    every_step: bool = False,
    show_progress: bool = True,
    brief: bool = False,
) -> NoReturn:
    codes, verdicts, runs, unreached = {0}, Counter[str](), 0, 0
    for target in targets:
        with (
            redirect_stdout(sys.stdout),  # Whatever importing the target does to them.
            redirect_stderr(sys.stderr),
            _printing_to_stderr() if as_json else nullcontext(),
            progress_bar(target, show_progress) as on_progress,
        ):
            try:
                result = search(target, on_progress)
            except Refused as refusal:
                result = Result(target=target, verdict="refused", message=str(refusal))
            except KeyboardInterrupt:
                stopped = "Stopped by Ctrl-C."
                result = Result(
                    target=target, verdict="incomplete", message=stopped, interrupted=True
                )
        _print(result, as_json, every_step, brief)
        codes.add(result.exit_code)
        verdicts[result.verdict] += 1
        runs += result.runs
        unreached += len(result.unreached) if result.verdict == "passed" else 0
        if result.interrupted:
            verdicts["not begun"] = len(targets) - verdicts.total()
            break
    if len(targets) > 1 and not as_json:
        typer.echo(f"\n{_total(verdicts, runs, unreached)}")
        if brief and verdicts["passed"]:
            typer.echo("--verbose shows what each pass reached, and what it assumes.")
    raise typer.Exit(min(codes, key=_WORST_FIRST.index))


def _total(verdicts: Counter[str], runs: int, unreached: int) -> str:
    counts = ", ".join(f"{number} {verdict}" for verdict, number in (+verdicts).items())
    missed = f' {unreached} "sometimes" NEVER REACHED.' if unreached else ""
    return f"{counts}, in {count(runs, 'run')}.{missed}"


def refuse(target: str, message: str, as_json: bool) -> NoReturn:
    result = Result(target=target, verdict="refused", message=message)
    _print(result, as_json, every_step=False)
    raise typer.Exit(result.exit_code)


@contextmanager
def _printing_to_stderr() -> Iterator[None]:
    """What the program prints, even from C or a child process, must not mix with the JSON."""
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(stdout, 1)
        os.close(stdout)


def _print(result: Result, as_json: bool, every_step: bool, brief: bool = False) -> None:
    if as_json:
        typer.echo(dumps(result.to_json()))
        return
    if brief and result.verdict == "passed":
        unreached = dict.fromkeys(result.unreached, 0)
        result = attrs.evolve(result, message="", assumes=[], outcomes={}, sometimes=unreached)
    verdict, rest = result.report(every_step).split(" ", 1)
    styled = typer.style(verdict, fg=_COLOURS.get(verdict, "yellow"), bold=True)
    typer.echo(f"{styled} {rest}", err=result.verdict == "refused")
