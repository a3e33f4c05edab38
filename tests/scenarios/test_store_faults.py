"""The stores' faults, which the explorer plans."""

from pathlib import Path

import hocket

TRACE = Path(__file__).parents[1] / "fixtures/trace-stores/v1.json"


def test_a_trace_of_version_1_replays():
    result = hocket.replay(TRACE)
    assert (result.verdict, result.failure.name) == ("failed", "AssertionError")


def test_a_report_names_the_store_fault():
    result = hocket.explore("torn-write", flaw="torn-tail-kept", seed=1, out=None)
    assert "The fault that mattered: TEAR strikes at" in result.report()
