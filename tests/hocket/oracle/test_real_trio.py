"""Whatever plain `trio.run` shows, `prove` must find."""

import pytest

from hocket._data.model import Model
from tests.hocket.oracle.comparison import compare, compare_generated
from tests.hocket.proof.test_soundness import program

OVERDUE = program(
    [("receive_in", 0)],
    [("idle",), ("expire", 0), ("write", 0)],
    [("idle",), ("read", 0), ("send_nowait", 0)],
    ending="join",
)
LATE_SYSTEM_TASK = program([("system_task", [("checkpoint",), ("read", 0)] * 3)], ending="join")
IDLE_BESIDE_A_JOB = program(
    [("job", False, [("poke",)] * 40)], [("idle",), ("peek",)], ending="join"
)


@pytest.mark.soundness
@pytest.mark.parametrize("first", [0, 200])
def test_generated_programs(first):
    counts, missed = compare_generated(range(first, first + 200), threads=False)
    assert missed == []
    assert counts["found"] >= 190


@pytest.mark.soundness
@pytest.mark.parametrize("first", [0, 50])
def test_generated_programs_with_threads(first):
    counts, missed = compare_generated(range(first, first + 50), threads=True)
    assert missed == []
    assert counts["found"] >= 40


@pytest.mark.parametrize("witness", [OVERDUE, LATE_SYSTEM_TASK])
def test_the_comparison_notices_an_order_that_the_model_lacks(witness):
    searches = ["", "merging: ", "isolated: ", "isolated, merging: "]
    assert compare(witness) == [f"{search}found" for search in searches]
    without_those_orders = Model(version=1)
    assert all("missed" in result for result in compare(witness, model=without_those_orders))


def test_the_comparison_notices_idleness_that_waits_for_threads(monkeypatch):
    unreduced, by_races = compare(IDLE_BESIDE_A_JOB, threads=True, most_runs=300)
    assert unreduced == "found"
    assert "missed" not in by_races
    monkeypatch.setattr("hocket._loops.trio.LOOP._offer_idleness", lambda _: None)
    assert "missed" in compare(IDLE_BESIDE_A_JOB, threads=True)[0]


def test_the_comparison_notices_steps_that_take_no_time():
    rushed = program([("rush", 2e-5, [("checkpoint",)] * 4)], [("checkpoint",)], ending="join")
    assert not any("missed" in result for result in compare(rushed))
    assert all("missed" in result for result in compare(rushed, slack=0))
