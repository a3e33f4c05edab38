"""The `hocket` section of pytest's summary. It travels in reports, so that xdist carries it."""

from typing import Any

import pytest

_VERDICT, _NOTE = "hocket", "hocket_note"


def verdict(item: pytest.Item, text: str) -> None:
    """Shown with -v."""
    item.user_properties.append((_VERDICT, text))


def note(item: pytest.Item, text: str) -> None:
    """Always shown."""
    item.user_properties.append((_NOTE, text))


def write(reporter: Any, verbose: bool) -> None:
    shown = (_VERDICT, _NOTE) if verbose else (_NOTE,)
    calls = [
        report
        for reports in reporter.stats.values()
        for report in reports
        if isinstance(report, pytest.TestReport) and report.when == "call"
    ]
    lines = [
        f"{report.nodeid}: {text}"
        for report in sorted(calls, key=lambda report: report.nodeid)
        for name, text in report.user_properties
        if name in shown
    ]
    if lines:
        reporter.section("hocket")
    for line in lines:
        reporter.line(line)
