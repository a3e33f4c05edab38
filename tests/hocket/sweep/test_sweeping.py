"""A sweep's figures, its workers, and going on from a file."""

import csv
import io
import itertools
import os
import re
import shutil
import sys
from functools import partial
from math import inf
from pathlib import Path

import pytest
import trio

import hocket
from hocket._sweep import running
from hocket._sweep.measuring import measure
from hocket._sweep.plotting import Plot
from hocket._sweep.pooling import estimate
from hocket._sweep.results import open_results
from hocket._sweep.rows import wilson

FIXTURES = Path(__file__).parents[2] / "fixtures" / "sweep-v1"
GRID = {"parameters": {"odds": [1, 4]}, "seeds": range(2), "runs": 30, "strategies": "random"}


async def gamble(odds=4):
    await trio.lowlevel.checkpoint()
    lost = hocket.choose(range(odds)) == 1
    hocket.sometimes("é lost", lost)
    if lost:
        raise KeyError


def timeless(rows):
    return [{name: it for name, it in row.items() if not name.startswith("cpu_")} for row in rows]


@pytest.fixture
def measured(monkeypatch):
    """The cells that are searched in this process."""
    cells = []
    monkeypatch.setattr(running, "measure", lambda cell, _: cells.append(cell) or measure(cell))
    return cells


def test_a_row_has_the_figures_of_explore():
    (row,) = hocket.sweep(gamble, strategies="random", seeds=5, runs=400)
    search = partial(hocket.explore, gamble, strategy="random", seed=5, shrink=False, out=None)
    assert row["first_failure"] == search().runs
    assert row["failures"] == search(runs=400, keep_going=True).failure.count
    assert row["failure_rate"] == row["failures"] / 400 == row["sometimes.é lost"]
    assert row["rate_low"] < 1 / 4 < row["rate_high"]
    (stopped,) = hocket.sweep(gamble, strategies="random", seeds=5, keep_going=False)
    assert (stopped["runs"], stopped["failure_rate"]) == (row["first_failure"], None)


def test_the_interval_is_wilsons():
    assert wilson(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert wilson(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)
    assert wilson(29, 29) == pytest.approx((0.8830, 1), abs=1e-4)


def test_a_plot_pools_the_seeds(tmp_path):
    rows = hocket.sweep(gamble, **GRID)
    (axes,) = Plot.planned(tmp_path / "p.svg", rows, None, None)._figure(rows).axes
    pooled = (rows[2]["failures"] + rows[3]["failures"]) / 60
    assert axes.lines[0].get_xydata().tolist() == [[1, 0], [4, pooled]]
    assert estimate(rows[:2], "first_failure").value == inf


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seeds": itertools.count()}, "more seeds than"),
        ({"seeds": []}, "no seeds"),
        ({"seeds": [0.5]}, "whole number"),
        ({"targets": [partial(gamble, 2), partial(gamble, 3)]}, "told apart"),
    ],
)
def test_a_wrong_grid_raises(options, message):
    with pytest.raises(hocket.Refused, match=message):
        hocket.sweep(**{"targets": gamble} | options)


@pytest.mark.parametrize("name", ["r.csv", "r.jsonl"])
def test_a_sweep_goes_on_after_ctrl_c_or_a_torn_line(tmp_path, measured, name):
    def interrupt(now):
        if now.fraction == 0.75:
            raise KeyboardInterrupt

    file, whole = tmp_path / name, timeless(hocket.sweep(gamble, **GRID))
    with pytest.raises(KeyboardInterrupt):
        hocket.sweep(gamble, **GRID, out=file, on_progress=interrupt)
    kept = file.read_bytes()
    for cut, again in [(0, 1), (1, 1), (5, 2), (200, 2)]:
        file.write_bytes(kept[: len(kept) - cut] + bytes(cut // 100))
        measured.clear()
        assert timeless(hocket.sweep(gamble, **GRID, out=file)) == whole
        assert len(measured) == again
        assert len(file.read_bytes().splitlines()) == 4 + (name == "r.csv")
    assert os.listdir(tmp_path) == [name]


def test_a_file_that_a_spreadsheet_saved_keeps_its_form_and_the_users_additions(tmp_path, measured):
    file = tmp_path / "r.csv"
    first = hocket.sweep(gamble, **GRID, out=file)
    header, *rows = csv.reader(io.StringIO(file.read_text("utf-8-sig")))
    rows = [[f.replace(".", ",") if f[:1].isdigit() else f for f in row] for row in rows]
    saved = [["My experiment"], [], ["Note", *header], *(["seen", *row] for row in rows[::-1])]
    with file.open("w", encoding="utf-16", newline="") as stream:
        csv.writer(stream, delimiter=";").writerows(saved)
    measured.clear()
    wider = hocket.sweep(gamble, **GRID | {"parameters": {"odds": [1, 4, 5]}}, out=file)
    assert wider[:4] == first and len(measured) == 2
    lines = list(csv.reader(io.StringIO(file.read_text("utf-8-sig")), delimiter=";"))
    assert lines[:7] == saved
    assert lines[7][saved[2].index("rate_high")] == str(wider[4]["rate_high"]).replace(".", ",")


async def lookalikes(odds=4):
    for name in "x > 1", "x < 1", "=Odd;=\n name ", f"only with {odds}":
        hocket.sometimes(name, hocket.choose(range(odds)) == 1)


@pytest.mark.parametrize("restyle", [str.upper, str.title, lambda name: re.sub("[ .]", "_", name)])
def test_headers_in_another_style_keep_their_names(tmp_path, measured, restyle):
    file = tmp_path / "r.csv"
    first = hocket.sweep(lookalikes, **GRID, out=file)
    header, *rows = csv.reader(io.StringIO(file.read_text("utf-8-sig")))
    header = [name if "Odd" in name else restyle(name) for name in header]
    with file.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows([header, *rows])
    measured.clear()
    wider = hocket.sweep(lookalikes, **GRID | {"seeds": [*GRID["seeds"], 9]}, out=file)
    assert [row for row in wider if row["seed"] != 9] == first and len(measured) == 2
    assert next(csv.reader(io.StringIO(file.read_text("utf-8-sig")))) == header


@pytest.mark.parametrize(
    ("old", "new", "options", "message"),
    [
        ("", "", {"runs": 31}, "line 2: it was made with max_runs 30, not 31"),
        (",passed,30,", ",passed,many,", {}, "line 2: runs is 'many'"),
        (",passed,30,0,", ",passed,30,2,", {}, "line 2: its verdict does not fit"),
        (",sometimes.é lost,", ",lost,", {}, "line 2: it has no value for sometimes.é lost"),
        (",1,cell-", ",2,cell-", {}, "format_version is 2"),
        (",cell\n", ",id\n", {}, "does not hold a sweep's results"),
    ],
)
def test_rows_that_do_not_fit_are_neither_used_nor_lost(tmp_path, old, new, options, message):
    file = tmp_path / "r.csv"
    hocket.sweep(gamble, **GRID, out=file)
    file.write_text(edited := file.read_text("utf-8").replace(old, new), "utf-8")
    with pytest.raises(hocket.Refused, match=message):
        hocket.sweep(gamble, **GRID | options, out=file)
    assert file.read_text("utf-8") == edited


def test_rows_of_a_program_that_was_edited_are_not_gone_on_from(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "swept.py").write_text("from swept_part import f\nasync def main(): f()")
    (tmp_path / "swept_part.py").write_text("def f(): pass")
    hocket.sweep("swept:main", runs=1, out=tmp_path / "r.csv")
    (tmp_path / "swept_part.py").write_text("def f(): assert False")
    with pytest.raises(hocket.Refused, match="has been edited since"):
        hocket.sweep("swept:main", runs=1, out=tmp_path / "r.csv")
    del sys.modules["swept"], sys.modules["swept_part"]


@pytest.mark.parametrize("name", ["rows.csv", "rows.jsonl"])
def test_version_1_files_open(tmp_path, measured, monkeypatch, name):
    monkeypatch.syspath_prepend(FIXTURES)
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    file = shutil.copy(FIXTURES / name, tmp_path)
    rows = hocket.sweep("swept_v1:main", parameters={"odds": [1, 2]}, runs=10, out=file)
    assert [row["verdict"] for row in rows] == ["passed", "failed"] and not measured


def test_json_numbers_that_were_saved_as_text_are_read(tmp_path):
    file = tmp_path / "r.jsonl"
    rows = hocket.sweep(gamble, **GRID, out=file)
    file.write_text(re.sub(r": ([\d.]+),", r': "\1",', file.read_text()))
    assert hocket.sweep(gamble, **GRID, out=file) == rows


def test_two_sweeps_do_not_share_a_file(tmp_path):
    file = tmp_path / "r.csv"
    with open_results(file, []), pytest.raises(hocket.Refused, match="Another sweep"):
        hocket.sweep(gamble, out=file)


def test_workers_give_the_same_rows_and_outlive_a_cell_that_kills_them(tmp_path, monkeypatch):
    monkeypatch.setattr("hocket._search.workers.pool.ATTEMPTS", 1)

    async def deadly(odds=4):
        await trio.lowlevel.checkpoint()
        if odds == 2:
            os._exit(1)
        assert hocket.choose(range(odds)) != 1

    file, options = tmp_path / "r.jsonl", {"runs": 30, "seeds": 3}
    rows = hocket.sweep(deadly, parameters={"odds": [1, 2, 4]}, workers=2, out=file, **options)
    assert rows.pop(1)["verdict"] == "incomplete"
    assert timeless(rows) == timeless(hocket.sweep(deadly, parameters={"odds": [1, 4]}, **options))
    assert len(file.read_text().splitlines()) == 2


def test_a_cluster_gives_the_same_rows():
    from distributed import LocalCluster

    with LocalCluster(host="127.0.0.1", dashboard_address="127.0.0.1:0", n_workers=1) as dask:
        rows = hocket.sweep(gamble, **GRID, cluster=dask.scheduler_address)
    assert timeless(rows) == timeless(hocket.sweep(gamble, **GRID))
