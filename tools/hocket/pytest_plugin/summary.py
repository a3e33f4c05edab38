"""The `hocket` section of pytest's summary. It travels in reports, so that xdist carries it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import pytest

from hocket._data.text import count, printable

# The names of a report's properties.
_VERDICT, _NOTE, _EVERY_SCHEDULE = "hocket", "hocket_note", "hocket_every_schedule"
_UNEXPLORED, _LEFT, _BARELY = "hocket_unexplored", "hocket_left", "hocket_barely"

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
_FAILURES: dict[Reach, str] = {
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


def verdict(item: pytest.Item, text: str, every_schedule: bool) -> None:
    """Shown with -v."""
    item.user_properties.append((_VERDICT, text))
    if every_schedule:
        item.user_properties.append((_EVERY_SCHEDULE, "true"))


def barely_explored(item: pytest.Item, runs: int) -> None:
    item.user_properties.append((_BARELY, runs))


def note(item: pytest.Item, text: str) -> None:
    """Always shown."""
    item.user_properties.append((_NOTE, text))


def failure(item: pytest.Item, reach: Reach, text: str) -> None:
    item.user_properties.append((reach, text))


def unexplored(item: pytest.Item, cause: str) -> None:
    item.user_properties.append((_UNEXPLORED, cause))


def left_alone(item: pytest.Item, why: str) -> None:
    """Only counted, as a suite may have thousands."""
    item.user_properties.append((_LEFT, why))


def forget(item: pytest.Item) -> None:
    item.user_properties[:] = [it for it in item.user_properties if not it[0].startswith(_VERDICT)]


def tells_of_a_failure(report: pytest.TestReport) -> bool:
    return report.when == "call" and any(name in _FAILURES for name, _ in report.user_properties)


def add_runs(report: pytest.TestReport, runs: int, second: pytest.TestReport) -> None:
    more = f" A second round added {count(runs, 'run')}."
    few = [_too_few_runs(report), _too_few_runs(second)]
    report.user_properties = [
        (name, f"{text}{more}" if name == _VERDICT else text)
        for name, text in report.user_properties
        if name != _BARELY
    ]
    if all(few) and sum(few) < ENOUGH_RUNS:
        report.user_properties.append((_BARELY, sum(few)))


def _too_few_runs(report: pytest.TestReport) -> int:
    runs = dict(report.user_properties).get(_BARELY)
    return runs if isinstance(runs, int) else 0


def write(reporter: Any, verbose: bool, with_total: bool) -> None:
    reports = [
        report
        for reports in reporter.stats.values()
        for report in reports
        if isinstance(report, pytest.TestReport) and report.when == "call"
    ]
    # A test that fails in a second round has been reported before, as passed.
    reports.sort(key=lambda report: (report.nodeid, report.failed))
    calls = list({report.nodeid: report for report in reports if report.user_properties}.values())
    lines = _lines(calls, (_VERDICT, _NOTE) if verbose else (_NOTE,))
    lines += _lines(calls, (_UNEXPLORED,), "Not explored: it ran once, as usual. ")
    if with_total:
        lines += _barely_explored(calls, len(calls) if verbose else _MOST_LISTED)
    for reach, title in _FAILURES.items():
        if failures := _lines([report for report in calls if report.failed], (reach,)):
            lines += [title, *(f"  {line}" for line in failures)]
    if with_total:
        lines += _total(calls)
    if lines:
        reporter.section("hocket")
    for line in lines:
        reporter.line(printable(line))


def _lines(calls: Sequence[pytest.TestReport], names: Sequence[str], before: str = "") -> list[str]:
    return [
        f"{report.nodeid}: {before}{text}"
        for report in calls
        for name, text in report.user_properties
        if name in names
    ]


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
    left = Counter(why for r in calls for name, why in r.user_properties if name == _LEFT)
    explored = tests[_VERDICT] - tests[_BARELY] + sum(tests[reach] for reach in _FAILURES)
    others = {"beyond Hocket's control": tests[_UNEXPLORED], **left}
    rest = ", ".join(f"{number:,} {why}" for why, number in others.items() if number)
    if explored or rest or tests[_BARELY]:
        total = f"{count(explored, 'test')} explored, {tests[_EVERY_SCHEDULE]:,} on every schedule."
        if tests[_BARELY]:
            total += f" Barely explored: {tests[_BARELY]:,}, with under {ENOUGH_RUNS} runs each."
        yield f"{total} Not explored: {rest}." if rest else total
