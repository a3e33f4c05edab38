"""The bookkeeping of the census, on a suite of its own."""

import json

import pytest

from tools.benchmarks.census import __main__ as census
from tools.benchmarks.census.census_recorder import keep_to_loopback

SUITE = """
import os, pytest, trio

async def test_single(): pass
async def test_beyond_control(): await trio.run_process(["true"])
async def test_left_out(): pass
def test_not_async(): pass

async def test_race():
    order = []
    async def arrive(name): order.append(name)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(arrive, 1)
        nursery.start_soon(arrive, 2)
    assert order == [1, 2]

@pytest.mark.hocket
async def test_refused(): await trio.run_process(["true"])
"""


def test_each_outcome_has_its_column(pytester, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(census.HERE))
    pytester.makepyfile(test_it=SUITE)
    request = {"leave_out": ["left_out"], "only": None, "log": "log", "loop": "trio"}
    (pytester.path / "request").write_text(json.dumps(request))
    options = ("-p", "census_recorder", "--census=request", "-p", "no:asyncio", "--hocket-all")
    pytester.runpytest_subprocess(*options, "-o", "trio_mode=true")
    tests, seconds = census.read((pytester.path / "log").read_text().splitlines())
    assert {name.partition("::")[2]: census.column_of(test) for name, test in tests.items()} == {
        "test_single": "Every schedule",
        "test_beyond_control": "Run as usual",
        "test_race": "Fail in plain runs too",
        "test_refused": census.column_of(None),
    }
    assert seconds > 0


def test_the_guard_stops_what_is_not_loopback():
    """It is handed the audit event, and no socket is involved."""
    keep_to_loopback("socket.connect", (None, ("127.0.0.1", 1)))
    with pytest.raises(RuntimeError, match="loopback"):
        keep_to_loopback("socket.connect", (None, ("elsewhere", 1)))
