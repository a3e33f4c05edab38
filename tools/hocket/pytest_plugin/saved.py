"""The failures that earlier sessions saved for a test, which are tried before its search."""

import os
from contextlib import suppress
from pathlib import Path

from hocket._data import trace as traces
from hocket._data.errors import Refused
from hocket._data.text import describe, duration
from hocket._data.trace import Trace
from hocket._search.result import Result
from hocket.pytest_plugin.options import Options


def newest_first(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.json"), key=os.path.getmtime, reverse=True)


def read(path: Path, options: Options) -> Trace:
    """Refuses one that a search with these options could not have found."""
    trace = traces.read(path)
    if (rules := trace.test.get("rules")) != options.rules:
        raise Refused(f"It was found with other options ({describe(rules, 80, str)}).")
    if round(trace.story.delay - options.settings.slack, 6) > 0:
        raise Refused(f"It takes a delay of {duration(trace.story.delay)}.")
    return trace


def forget(folder: Path, result: Result | None) -> None:
    """For traces that nobody has been told of, and that are of no failure."""
    for failure in result.failures if result else ():
        if failure.trace is not None:
            failure.trace.unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()
