import csv
from pathlib import Path

import pytest
from typer.testing import CliRunner

import hocket
from hocket.cli.commands import app

CHECKS = """
import student
import trio


async def check_two_deposits():
    account = {"balance": 0}
    async with trio.open_nursery() as nursery:
        nursery.start_soon(student.deposit, account)
        nursery.start_soon(student.deposit, account)
    assert account["balance"] == 2, account
"""
RIGHT = "async def deposit(account):\n    print('noise')\n    account['balance'] += 1\n"
RACY = """
import trio


async def deposit(account):
    seen = account["balance"]
    await trio.sleep(0)
    account["balance"] = seen + 1
"""
GREEDY = "import time\nkept = b'x' * 400_000_000\ntime.sleep(600)"


@pytest.fixture(autouse=True)
def class_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("checks.py").write_text(CHECKS)
    Path("class").mkdir()


def mark(files, *options):
    for name, code in files.items():
        Path("class", name).write_text(code)
    done = CliRunner().invoke(app, ["mark", "checks.py", "class", *options])
    assert done.exit_code == 0, done.output
    with open("marks/marks.csv", encoding="utf-8-sig", newline="") as table:
        return {row["student"]: row for row in csv.DictReader(table)}


def test_each_file_gets_a_verdict_and_a_failure_gets_a_trace_that_replays():
    files = {
        "=1+1.py": RIGHT,
        "trio.py": RACY,
        "typo.py": "def (",
        "quits.py": "import os\nos._exit(0)",
    }
    rows = mark(files, "--prove", "--workers", "2")
    assert {name: row["verdict"] for name, row in rows.items()} == {
        "'=1+1.py": "proved",
        "quits.py": "crashed",
        "trio.py": "failed",
        "typo.py": "refused",
    }
    assert "SyntaxError" in rows["typo.py"]["message"]
    Path("class/trio.py").write_text(RIGHT)
    trace = Path("marks", rows["trio.py"]["trace"])
    assert hocket.replay(trace).failure.message == rows["trio.py"]["message"]


def test_checks_may_lie_among_the_students_files():
    for name, code in {"checks.py": CHECKS, "trio.py": RIGHT}.items():
        Path("class", name).write_text(code)
    done = CliRunner().invoke(app, ["mark", "class/checks.py", "class", "--runs", "5"])
    assert done.output.endswith("marks.csv: 1 passed\n"), done.output


@pytest.mark.soundness
def test_a_file_that_takes_too_much_costs_only_its_own_row():
    rows = mark({"greedy.py": GREEDY, "right.py": RIGHT}, "--memory", "200")
    assert rows["greedy.py"]["message"] == "It used more than 200 MB."
    assert rows["right.py"]["verdict"] == "passed"
    Path("class/right.py").unlink()
    rows = mark({"greedy.py": "while True: pass"}, "--seconds", "2")
    assert (rows["greedy.py"]["verdict"], rows["greedy.py"]["message"]) == (
        "stopped",
        "It took more than 2 s.",
    )
    assert "right.py" in Path("marks/marks.1.csv").read_text()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("chekcs.py class", "cannot be read"),
        ("checks.py:check_two class", "Did you mean 'check_two_deposits'?"),
        ("checks.py nobody", "no folder nobody"),
        ("checks.py class", "has no .py files"),
        ("checks.py class --seconds 0", "above zero"),
        ("checks.py class --faults cancle", "Did you mean 'cancel'?"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(arguments, complaint):
    done = CliRunner().invoke(app, ["mark", *arguments.split()])
    assert (done.exit_code, complaint in done.output) == (2, True), done.output
    assert not Path("marks").exists()


def test_a_students_folder_is_not_passed_over():
    Path("class/bob").mkdir()
    rows = mark({"ada.py": RIGHT, "bob/deposit.py": RIGHT}, "--runs", "5")
    assert (rows["bob"]["verdict"], rows["ada.py"]["verdict"]) == ("refused", "passed")
    assert "folder" in rows["bob"]["message"]
