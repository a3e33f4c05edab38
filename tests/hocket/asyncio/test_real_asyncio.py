"""`prove` finds what real asyncio can do, and nothing else."""

import importlib.util
import socket
import subprocess
import sys

import pytest

from hocket._loops.asyncio import clock, selector
from hocket._loops.asyncio.event_loop import SimulatedLoop
from tests.hocket.asyncio.comparison import compare, compare_generated
from tests.hocket.asyncio.programs import Program


def op(kind, seconds=0.002, which=0):
    return kind, seconds, which, []


@pytest.mark.parametrize(
    "numbers", [range(15), pytest.param(range(15, 160), marks=pytest.mark.soundness)]
)
def test_generated_programs(numbers):
    counts = compare_generated(numbers)
    assert not (counts["missed"] or counts["invented"])
    assert counts["equal"] > 0.7 * counts.total()


def test_timers_a_whole_millisecond_apart_keep_their_order_however_that_is_rounded():
    assert compare_generated([1073, 5459, 6654]).keys() == {"equal"}


def test_the_comparison_notices_steps_that_take_no_time():
    busy = Program([[op("sleep")], [op("yield")] * 4])
    assert compare(busy) == ["equal", "equal"]
    assert all(result.startswith("missed") for result in compare(busy, slack=0))


def test_the_comparison_notices_timers_that_overtake(monkeypatch):
    sleepers = Program([[op("sleep")], [op("sleep")]])
    assert compare(sleepers) == ["equal", "equal"]
    add = clock.Clock.add
    monkeypatch.setattr(clock.Clock, "add", lambda it, *timer: add(it, *timer[:2], False))
    assert all(result.startswith("invented") for result in compare(sleepers))


def test_the_comparison_notices_tcp_that_is_never_late(monkeypatch):
    reader = Program([[op("read")], [op("write"), *[op("yield")] * 3]], socket.AF_INET)
    assert compare(reader) == ["equal"]
    monkeypatch.setattr(selector._Watch, "wake", lambda watch, _=False: watch.notice())
    assert compare(reader)[0].startswith("missed")


def test_the_comparison_notices_a_thread_that_waits_for_the_step_to_end(monkeypatch):
    poster = Program([[op("post"), op("soon"), op("soon"), op("yield")]])
    assert compare(poster)[0] in ("equal", "includes")
    monkeypatch.setattr(SimulatedLoop, "_before_a_call", lambda *_: None)
    assert compare(poster)[0].startswith("missed")


@pytest.mark.soundness
@pytest.mark.skipif(not importlib.util.find_spec("test.test_asyncio"), reason="not installed")
def test_cpythons_own_tests_pass_in_the_usual_order(tmp_path):
    """They make no use of the network."""
    names = ("locks", "queues", "taskgroups", "timeouts")
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "--hocket-all"]
    command += ["--hocket-strategy=asyncio", "--hocket-slack=0", "--hocket-runs=3", "--pyargs"]
    command += [f"test.test_asyncio.test_{name}" for name in names]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert "Not explored: it ran once" not in result.stdout, result.stdout
