"""A search's progress, as a bar on a terminal."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TextIO

from hocket._data.clock import real_seconds
from hocket._data.text import printable
from hocket._search.search import OnProgress, Progress

_SECONDS_WITHOUT_A_BAR = 0.3


@contextmanager
def progress_bar(target: str, wanted: bool) -> Iterator[OnProgress | None]:
    """It appears only once a search has lasted longer than its library takes to import."""
    if not (wanted and sys.stderr.isatty()):
        yield None
        return
    due, terminal = real_seconds() + _SECONDS_WITHOUT_A_BAR, sys.stderr
    with ExitStack() as shown:
        bar = cache(lambda: shown.enter_context(_bar(target, terminal)))
        yield lambda now: bar()(now) if real_seconds() >= due else None


@contextmanager
def _bar(target: str, terminal: TextIO) -> Iterator[OnProgress]:
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[effort]}"),
        progress.TimeRemainingColumn(),
        console=Console(file=terminal),
        auto_refresh=False,  # A refreshing thread would compete with the search.
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        task = bar.add_task(printable(target), total=1, effort="")

        def update(now: Progress) -> None:
            effort = f"{now.runs:,} runs" + (f", {now.states:,} states" if now.states else "")
            bar.update(task, completed=now.fraction, effort=effort, refresh=True)

        yield update
