"""`hocket sweep`: what is typed, what is printed, and the file that it goes on from."""

import csv
import json
import shlex
from pathlib import Path

import pytest

from hocket.cli.ranges import expanded

PROGRAM = """
import hocket, trio

async def main(tasks=2, word="plain"):
    if tasks < 1:
        raise hocket.Refused("tasks must be at least 1.")
    total = 0

    async def add():
        nonlocal total
        seen = total
        await trio.lowlevel.checkpoint()
        total = seen + 1

    async with trio.open_nursery() as nursery:
        for _ in range(tasks):
            nursery.start_soon(add)
    hocket.sometimes(f"{word} lost", total < tasks)
    if word == "socket":
        await trio.run_process(["true"])
    assert total == tasks, word
"""


@pytest.fixture
def sweep(hocket):
    Path("adding.py").write_text(PROGRAM)
    return lambda *options: hocket("sweep", "adding.py:main", "--runs", 20, *options)


def rows_in(name="r.csv"):
    with open(name, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_lists_and_ranges():
    typed = ["1..3,7", "0..0.3:0.1", "1..10x3", "-1..0", '"a,b", c', "10..30:10"]
    assert list(expanded(typed)) == [
        *["1", "2", "3", "7", "0", "0.1", "0.2", "0.3", "1", "3", "9", "-1", "0"],
        *["a,b", "c", "10", "20", "30"],
    ]


def test_a_rows_command_repeats_its_search(sweep, hocket):
    result = sweep(
        "--set", "tasks=1..3", "--strategy", "pct,random", "--seed", "4", "--out", "r.csv"
    )
    assert result.exit_code == 0, result.output
    rows = rows_in()
    assert [row["verdict"] for row in rows] == ["passed"] * 2 + ["failed"] * 4
    (again,) = hocket(*shlex.split(rows[3]["command"])[1:], "--no-shrink", "--json").objects
    assert again["failure"]["count"] == int(rows[3]["failures"])
    assert again["sometimes"]["plain lost"] / 20 == float(rows[3]["sometimes.plain lost"])


def test_without_a_file_the_same_command_goes_on(sweep):
    assert "there already" not in sweep().output
    assert "1 were there already" in sweep().output
    assert "there already" not in sweep("--seed", "1").output


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--set taks=1..3", "Did you mean 'tasks'"),
        ("--set tasks=1,two", "must be of type int"),
        ("--set tasks=3..1", "does not rise"),
        ("--set tasks=1..5:0", "does not rise"),
        ("--set tasks=2,0", "tasks=0, word='plain': tasks must be at least 1"),
        ("--set tasks", "KEY=VALUE"),
        ("--set tasks=1..999999999999", "more values of tasks than the 100,000 cells"),
        ("--set tasks=1..1000 --seed 1..1000", "1,000,000 cells"),
        ("--runs 10000000000", "may make 1,000,000,000"),
        ("--seconds 1e12", "more than a year"),
        ("--seed x", "whole number"),
        ("--strategy pct,rndom", "Did you mean 'random'"),
        ("--flaw absent", "no flaw 'absent'"),
        ("--faults absent", "no fault 'absent'"),
        ("--out r.xlsx", "should end in .csv or .jsonl"),
        ("--out adding.py/r.csv", "is not a folder"),
        ("--plot p.txt", "ends in .svg"),
        ("--plot p.svg --x taks", "Did you mean 'tasks'"),
        ("--plot p.svg --y rate", "no measure 'rate'"),
        ("--plot p.svg --x seed --set tasks=1..31", "31 curves"),
        ("--plot p.svg --y failure_rate --stop-at-failure", "no failure rate"),
        ("--y steps", "name a file for the plot"),
    ],
)
def test_a_wrong_grid_is_refused_before_any_search(sweep, monkeypatch, options, message):
    monkeypatch.setattr("hocket._sweep.running.measure", None)
    result = sweep("--out", "r.csv", *options.split())
    assert (result.exit_code, message in result.output) == (2, True), result.output
    assert not Path("r.csv").exists()


def test_a_refused_cell_is_a_row_and_sets_the_exit_code(sweep):
    result = sweep("--set", "word=plain,socket", "--out", "r.jsonl")
    assert result.exit_code == 2 and "1 cell refused" in result.output
    rows = list(map(json.loads, Path("r.jsonl").read_text().splitlines()))
    assert [(row["verdict"], row["failure_rate"] is None) for row in rows] == [
        ("failed", False),
        ("refused", True),
    ]


def test_users_text_stays_text_in_a_spreadsheet_a_plot_and_a_terminal(sweep):
    words = ["=1+1", "@a", " -2", "007", "1-2", "true", "a;=b", "$x_$", "_<b>", "\x1b[2J[red]", "é"]
    options = [part for word in words for part in ("--set", f'word="{word}"')]
    result = sweep(*options, "--out", "r.csv", "--plot", "p.svg", "--x", "tasks")
    assert result.exit_code == 0 and "\x1b" not in result.output and "[red]" in result.output
    assert [row["set.word"] for row in rows_in()] == [
        *["'=1+1", "'@a", "' -2", "'007", "'1-2", "'true", "a;'=b", "$x_$", "_<b>"],
        *[r"\x1b[2J[red]", "é"],
    ]
    assert all(text in Path("p.svg").read_text() for text in ("word=$x_$", "word=_&lt;b&gt;"))
    assert "11 were there already" in sweep(*options, "--out", "r.csv").output


def test_flaws_and_parameters_apply_to_the_scenarios_that_have_them(hocket):
    targets = ["evict-pending-mail", "concurrent-resume"]
    options = ["--flaw", "none,unpinned-eviction", "--set", "senders=2", "--runs", 1]
    assert hocket("sweep", *targets, *options, "--out", "r.csv").exit_code == 0
    assert [(row["target"], row["flaw"], row["set.senders"]) for row in rows_in()] == [
        ("evict-pending-mail", "", "2"),
        ("evict-pending-mail", "unpinned-eviction", "2"),
        ("concurrent-resume", "", ""),
    ]
