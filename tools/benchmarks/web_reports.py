"""Checks that the report of a race in a web handler shows both of its lines, and names no other.

PYTHONPATH=tools python -m benchmarks.web_reports [--show] [NAME ...]
"""

import inspect
import re
import sys
from functools import partial
from typing import Any

import hocket
from benchmarks.programs.web import RACES, two_requests

_MOST_STEPS = 15
_STEP = re.compile(r"[ >*!] +\d+  ")


def racing_lines(kind: Any) -> list[tuple[str, str]]:
    """The place of each, and its SQL if it has some."""
    lines, first = inspect.getsourcelines(kind.handle)
    return [
        (f"web.py:{number}", "".join(re.findall(r'"((?:select|update) .*?)"', line)) or "\0")
        for number, line in enumerate(lines, first)
        if "# race" in line
    ]


def first_steps(report: str) -> str:
    table = report.partition("forced switch")[2].partition("\n\n")[0].splitlines()
    starts = [number for number, line in enumerate(table) if _STEP.match(line)]
    return "\n".join(table[: starts[_MOST_STEPS] if len(starts) > _MOST_STEPS else None])


def check(kind: Any, loop: str) -> bool:
    report = hocket.explore(
        partial(two_requests, kind), loop=loop, seed=1, out=None, plain=False
    ).report()
    race = " ".join(report.partition("> The race:")[2].partition("\n* ")[0].split())
    shown, named = (
        all(place in text or sql in text for place, sql in racing_lines(kind))
        for text in (first_steps(report), race)
    )
    verdict = "yes" if named else "another" if race else "none"
    print(f"| {kind.__name__} | {loop} | {'yes' if shown else 'no'} | {verdict} |", flush=True)
    if "--show" in sys.argv:
        print(report)
    return shown and verdict != "another"


if __name__ == "__main__":
    names = [it for it in sys.argv[1:] if it != "--show"]
    print("| Race | Loop | Both lines shown | The race named |\n|---|---|---|---|")
    kinds = [kind for kind in RACES if kind.__name__ in names or not names]
    sys.exit(not all([check(kind, loop) for kind in kinds for loop in ("trio", "asyncio")]))  # noqa: C419
