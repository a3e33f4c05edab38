"""What a proof can say beside its verdict: its graph, what it never ran, and what is left."""

import json
import re
from functools import partial

import pytest
import trio
from trio.lowlevel import checkpoint

import hocket

prove = partial(hocket.prove, seed=1, out=None, plain=False)


async def counts(tasks=2, shows=True):
    count = 0

    async def add():
        nonlocal count
        seen = count
        await checkpoint()
        count = seen + 1
        if count > tasks:
            hocket.always("never negative", count >= 0)
            count = 0

    if shows:
        hocket.show(lambda: {'the "count"': count})
    async with trio.open_nursery() as nursery:
        for number in range(tasks):
            nursery.start_soon(add, name=f"adder {number}")
    return count


def test_the_graph_has_every_state_and_outcome(tmp_path):
    result = prove(counts, graph=tmp_path / "states.json")
    graph = json.loads((tmp_path / "states.json").read_text())
    states = {it["id"]: it for it in graph["states"]}
    assert graph["complete"] and len(states) == result.states + 3
    assert sorted(it["end"] for it in states.values() if "end" in it) == ["returns 1", "returns 2"]
    assert {(*map(tuple, it["shows"]),) for it in states.values()} >= {(('the "count"', "0"),)}
    assert {it["by"] for it in graph["moves"]} >= {"adder 0", "adder 1"}
    assert {it["to"] for it in graph["moves"]} == {it for it in states if "start" not in states[it]}


def test_dot_quotes_the_programs_text_and_falls_back_on_its_lines(tmp_path):
    prove(counts, graph=tmp_path / "states.dot")
    assert '[label="the \\"count\\": 0"]' in (tmp_path / "states.dot").read_text()
    prove(counts, graph=tmp_path / "states.dot", parameters={"shows": False})
    assert "adder 0: test_for_a_paper.py:22" in (tmp_path / "states.dot").read_text()
    assert "ends in .dot or .json" in prove(counts, graph=tmp_path / "states.py").message


@pytest.mark.parametrize("workers", [1, 2])
def test_it_names_what_no_run_reached(workers):
    assert prove(counts, unexercised=True, workers=workers).unexercised == [
        "the property 'never negative' at test_for_a_paper.py:25",
        "test_for_a_paper.py:25-26 in counts.add",
    ]


def test_a_stopped_proof_says_what_is_left():
    whole = prove(counts, parameters={"tasks": 5})
    half = prove(counts, parameters={"tasks": 5}, runs=whole.runs // 2)
    left = int(re.search(r"with ([\d,]+) runs to go", half.message)[1].replace(",", ""))
    assert whole.runs / 6 < left < whole.runs * 1.5


def test_a_sweep_of_proofs_gives_their_states_and_goes_on(tmp_path):
    sweep = partial(hocket.sweep, counts, prove=True, out=tmp_path / "rows.csv")
    first = sweep(parameters={"tasks": [3, 4]}, plot=tmp_path / "states.svg")
    assert [row["verdict"] for row in first] == ["proved", "proved"]
    assert first[1]["proof_states"] == prove(counts, parameters={"tasks": 4}).states > 0
    assert sweep(parameters={"tasks": [2, 3, 4]})[1:] == first
    assert "States" in (tmp_path / "states.svg").read_text()
