"""A session's results for machines: one JSON document, and annotations for GitHub."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from hocket.pytest_plugin import summary
from hocket.pytest_plugin.summary import told

FORMAT, VERSION = "hocket-session", 1


def as_json(
    calls: Sequence[pytest.TestReport], errors: set[str], problems: Sequence[str], exit_code: int
) -> str:
    tests = [_test(it, "error" if it.nodeid in errors else it.outcome) for it in calls]
    totals = Counter(test["status"] for test in tests)
    session = {"exit_code": int(exit_code), "problems": problems, "totals": totals, "tests": tests}
    return json.dumps({"format": FORMAT, "version": VERSION, **session}, indent=1) + "\n"


def _test(call: pytest.TestReport, outcome: str) -> dict[str, Any]:
    def last(name: str) -> Any:
        return next(reversed(told(call, name)), None)

    failure = next(
        ((it, last(it)) for it in summary.FAILURES if call.failed and told(call, it)), None
    )
    statuses = {
        "failed": failure,
        "no verdict": told(call, summary.NO_VERDICT),
        "unexplored": told(call, summary.UNEXPLORED),
        "left alone": told(call, summary.LEFT),
        "known": told(call, summary.KNOWN),
        "warned": told(call, *summary.WARNINGS.values()),
        "barely explored": told(call, summary.BARELY),
        "every schedule": told(call, summary.EVERY_SCHEDULE),
        "sampled": told(call, summary.VERDICT),
    }
    return {
        "test": call.nodeid,
        "outcome": outcome,
        "status": next((status for status, holds in statuses.items() if holds), "other"),
        "runs": last(summary.RUNS),
        "seed": last(summary.SEED),
        "unseen": last(summary.UNSEEN),
        "failure": failure and {"reach": failure[0].removeprefix("hocket_"), "message": failure[1]},
        "trace": last(summary.TRACE),
        "known": [summary.known_failure(it) for it in told(call, summary.KNOWN)],
        "warnings": told(call, *summary.WARNINGS.values()),
        "unreached": told(call, summary.UNREACHED),
        "cause": last(summary.UNEXPLORED) or last(summary.LEFT) or last(summary.NO_VERDICT),
    }


def annotations(
    calls: Sequence[pytest.TestReport], problems: Sequence[str], root: Path
) -> Iterator[str]:
    """As in "Workflow commands for GitHub Actions"."""
    for call in calls:
        file, line, _ = call.location
        file = os.path.relpath(root / file, os.environ.get("GITHUB_WORKSPACE", root))
        where = f"file={_escaped(file, ':,')},line={(line or 0) + 1},title=Hocket"
        replay = "".join(
            f"\nReplay: pytest --hocket-replay={it}" for it in told(call, summary.TRACE)
        )
        for text in told(call, summary.NO_VERDICT, *summary.FAILURES) if call.failed else ():
            yield f"::error {where}::{_escaped(f'{call.nodeid}: {text}{replay}')}"
        for text in told(call, *summary.WARNINGS.values()):
            yield f"::warning {where}::{_escaped(f'{call.nodeid}: {text}')}"
    yield from (f"::error title=Hocket::{_escaped(problem)}" for problem in problems)


def _escaped(text: str, more: str = "") -> str:
    return text.translate({ord(it): f"%{ord(it):02X}" for it in f"%\r\n{more}"})
