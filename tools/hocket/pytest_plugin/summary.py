"""The `hocket` section of pytest's summary. It travels in reports, so that xdist carries it."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Literal, cast

import pytest

from hocket._data.text import count

# The names of a report's properties.
VERDICT, _NOTE, EVERY_SCHEDULE = "hocket", "hocket_note", "hocket_every_schedule"
UNEXPLORED, LEFT, BARELY = "hocket_unexplored", "hocket_left", "hocket_barely"
RUNS, SEED, UNSEEN, TRACE = "hocket_runs", "hocket_seed", "hocket_unseen", "hocket_trace"
KNOWN, UNREACHED, NO_VERDICT = "hocket_known", "hocket_unreached", "hocket_no_verdict"
WARNINGS = {"order": "hocket_warning_order", "delay": "hocket_warning_delay"}

ENOUGH_RUNS = 50  # For a test whose time has run out to count as explored.
_MOST_LISTED = 5

Reach = Literal[
    "hocket_always",
    "hocket_in_batches",
    "hocket_delayed",
    "hocket_simulated",
    "hocket_behind",
    "hocket_untried",
]
FAILURES: dict[Reach, str] = {
    "hocket_always": "Failures on every schedule tried, and without Hocket too, so not races:",
    "hocket_in_batches": "Failures that the loop's own order reaches:",
    "hocket_delayed": "Failures that need a delay, as on a busy machine. --hocket-slack limits it:",
    "hocket_simulated": "Failures that the loop's own order reaches in simulation only:",
    "hocket_behind": (
        "Failures that need a task or I/O to fall behind. The loop allows that, but was not seen "
        "to do it, so the test may only assume an order:"
    ),
    "hocket_untried": "Failures that were not tried in the loop's own order:",
}
_WARNINGS = {
    "order": "Warnings of failures that need a task or I/O to fall behind:",
    "delay": "Warnings of failures that need a delay of over 10 ms:",
}


def told(report: pytest.TestReport, *names: str) -> list[Any]:
    return [value for name, value in report.user_properties if name in names]


def is_told_of(report: pytest.TestReport) -> bool:
    return any(str(name).startswith(VERDICT) for name, _ in report.user_properties)


def known_failure(text: str) -> str:
    return ": ".join(filter(None, json.loads(text)))


def verdict(item: pytest.Item, text: str, every_schedule: bool) -> None:
    """Shown with -v."""
    item.user_properties.append((VERDICT, text))
    if every_schedule:
        item.user_properties.append((EVERY_SCHEDULE, "true"))


def barely_explored(item: pytest.Item, runs: int) -> None:
    item.user_properties.append((BARELY, runs))


def note(item: pytest.Item, text: str) -> None:
    """Always shown."""
    item.user_properties.append((_NOTE, text))


def failure(item: pytest.Item, reach: Reach, text: str) -> None:
    item.user_properties.append((reach, text))


def unexplored(item: pytest.Item, cause: str) -> None:
    item.user_properties.append((UNEXPLORED, cause))


def left_alone(item: pytest.Item, why: str) -> None:
    """Only counted, as a suite may have thousands."""
    item.user_properties.append((LEFT, why))


def forget(item: pytest.Item) -> None:
    item.user_properties[:] = [it for it in item.user_properties if not it[0].startswith(VERDICT)]


def tells_of_a_failure(report: pytest.TestReport) -> bool:
    return report.when == "call" and any(name in FAILURES for name, _ in report.user_properties)


def add_runs(report: pytest.TestReport, runs: int, second: pytest.TestReport) -> None:
    more = f" A second round added {count(runs, 'run')}."
    few = [_too_few_runs(report), _too_few_runs(second)]
    report.user_properties = [
        (
            name,
            f"{text}{more}"
            if name == VERDICT
            else cast(int, text) + runs
            if name == RUNS
            else text,
        )
        for name, text in report.user_properties
        if name != BARELY
    ]
    if all(few) and sum(few) < ENOUGH_RUNS:
        report.user_properties.append((BARELY, sum(few)))


def _too_few_runs(report: pytest.TestReport) -> int:
    runs = dict(report.user_properties).get(BARELY)
    return runs if isinstance(runs, int) else 0


def lines_of(calls: Sequence[pytest.TestReport], verbose: bool, with_total: bool) -> list[str]:
    lines = _lines(calls, *((VERDICT, _NOTE) if verbose else (_NOTE,)))
    lines += _unexplored(calls, verbose)
    if with_total:
        lines += _barely_explored(calls, len(calls) if verbose else _MOST_LISTED)
    known = [f"{it.nodeid}: {known_failure(text)}" for it in calls for text in told(it, KNOWN)]
    sections = {"Failures that the baseline accepts:": known}
    sections |= {title: _lines(calls, WARNINGS[kind]) for kind, title in _WARNINGS.items()}
    failed = [report for report in calls if report.failed]
    sections |= {title: _lines(failed, reach) for reach, title in FAILURES.items()}
    for title, entries in sections.items():
        lines += [title, *(f"  {entry}" for entry in entries)] if entries else []
    return [*lines, *_total(calls)] if with_total else lines


def _lines(calls: Sequence[pytest.TestReport], *names: str) -> list[str]:
    return [f"{report.nodeid}: {text}" for report in calls for text in told(report, *names)]


def _unexplored(calls: Sequence[pytest.TestReport], verbose: bool) -> Iterator[str]:
    """Causes that differ only in a place, a path or a number are one."""
    by_cause: dict[str, list[tuple[str, str]]] = {}
    for report in calls:
        for cause in told(report, UNEXPLORED):
            kind = report.nodeid if verbose else re.sub(r"\S*[/\d]\S*", "", cause)
            by_cause.setdefault(kind, []).append((report.nodeid, cause))
    for (test, cause), *others in sorted(by_cause.values(), key=len, reverse=True):
        if others:
            yield f"{test} and {len(others):,} more: Not explored: they ran once, as usual. {cause}"
        else:
            yield f"{test}: Not explored: it ran once, as usual. {cause}"


def _barely_explored(calls: Sequence[pytest.TestReport], most: int) -> Iterator[str]:
    reports = sorted(filter(_too_few_runs, calls), key=_too_few_runs)
    if reports:
        yield "Barely explored, as their time ran out. --hocket-budget gives the suite more:"
    for report in reports[:most]:
        yield f"  {report.nodeid}: {count(_too_few_runs(report), 'run')}"
    if len(reports) > most:
        yield f"  and {len(reports) - most:,} more, which -v lists"


def _total(calls: Sequence[pytest.TestReport]) -> Iterator[str]:
    tests = Counter(name for report in calls for name in dict(report.user_properties))
    left = Counter(why for r in calls for name, why in r.user_properties if name == LEFT)
    explored = tests[VERDICT] - tests[BARELY] + sum(tests[reach] for reach in FAILURES)
    others = {"beyond Hocket's control": tests[UNEXPLORED], **left}
    rest = ", ".join(f"{number:,} {why}" for why, number in others.items() if number)
    if explored or rest or tests[BARELY]:
        total = f"{count(explored, 'test')} explored, {tests[EVERY_SCHEDULE]:,} on every schedule."
        if tests[BARELY]:
            total += f" Barely explored: {tests[BARELY]:,}, with under {ENOUGH_RUNS} runs each."
        yield f"{total} Not explored: {rest}." if rest else total
