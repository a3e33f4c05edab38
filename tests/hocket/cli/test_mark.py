import csv
import os
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import pytest
from typer.testing import CliRunner

import hocket
from hocket.cli.commands import app
from hocket_playground import lessons

LESSONS = Path(__file__).parents[3] / "docs/lessons"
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


def mark(files, *options, checks="checks.py"):
    for name, code in files.items():
        Path("class", name).parent.mkdir(exist_ok=True)
        Path("class", name).write_text(code)
    done = CliRunner().invoke(app, ["mark", checks, "class", *options])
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


def zipped(path, files):
    Path(path).parent.mkdir(exist_ok=True)
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)


def scores():
    return Path("marks/scores.csv").read_text(encoding="utf-8-sig").splitlines()[1:]


@pytest.mark.soundness
def test_a_folder_or_a_zip_is_one_student_with_one_score():
    Path("checks.py").write_text(f"{CHECKS}\nasync def check_it_exists():\n    student.deposit\n")
    helped = {"bank.py": "from parts.money import deposit", "parts/money.py": RIGHT}
    zipped("class/=cy.zip", {f"work/{name}": code for name, code in helped.items()})
    zipped("class/di/upload.zip", {"__MACOSX/._a.py": "\0", "a.py": f"\ufeff{RACY}"})
    # Neither a library nor the checks can be replaced.
    bob = {"bob/Bank.py": RACY, "bob/trio.py": "1 / 0", "bob/checks.py": "", "bob/__init__.py": ""}
    rows = mark({"ada.py": RIGHT, "ed/notes.txt": "", **bob}, "--runs", "50", "--file", "bank.py")
    assert scores() == ["'=cy.zip,2,2", "ada.py,2,2", "bob,1,2", "di,1,2", "ed,0,2"]
    assert rows["ed"]["message"] == "It has no .py file."


@pytest.mark.soundness
def test_a_module_that_is_no_longer_handed_in_is_set_aside():
    files = {"ada/student.py": "from money import deposit", "ada/money.py": RIGHT}
    assert mark(files, "--runs", "5")["ada"]["verdict"] == "passed"
    Path("class/ada/money.py").unlink()
    assert "No module named 'money'" in mark({}, "--runs", "5")["ada"]["message"]
    assert Path("marks/ada.1.marked/money.py").read_text() == RIGHT
    assert "ada,1,1" in Path("marks/scores.1.csv").read_text()


def test_a_hostile_or_unclear_submission_is_refused_and_writes_nothing(tmp_path):
    zips = {
        "up": ({"a.py": RIGHT, "../../escaped.py": ""}, "leads outside"),
        "back": ({"..\\..\\escaped.py": ""}, "leads outside"),
        "root": ({f"{tmp_path}/escaped.py": ""}, "leads outside"),
        "bomb": ({"a.py": "#" * 5_000_000}, "a.py is over 1 MiB"),
        "heap": ({f"{n}/student.py"[2 * (n == 0) :]: "#" * 10**6 for n in range(10)}, "8 MiB"),
        "many": ({f"m{n}.py": "" for n in range(201)}, "more than 200"),
        "two": ({"a.py": "", "b.py": ""}, "with --file: a.py, b.py"),
        "cut": ({"a.py": RIGHT}, "damaged"),
    }
    for name, (files, _) in zips.items():
        zipped(f"class/{name}.zip", files)
    Path("class/cut.zip").write_bytes(Path("class/cut.zip").read_bytes()[:-30])
    Path("solution.py").write_text(RIGHT)
    Path("class/link").mkdir()
    Path("class/link/student.py").symlink_to(tmp_path / "solution.py")
    rows = mark({})
    for name, (_, complaint) in zips.items():
        assert complaint in rows[f"{name}.zip"]["message"]
    assert {row["verdict"] for row in rows.values()} == {"refused"}
    assert sorted(os.listdir("marks")) == ["marks.csv", "scores.csv"]
    assert not list(tmp_path.rglob("*escaped*"))


@pytest.mark.soundness
def test_a_lessons_checks_mark_a_class():
    lesson = lessons.read(LESSONS / "7-lock-order.md")
    one_lock = "GATE = trio.Lock()\n\n\nasync def transfer"
    serial = lesson.code.replace("async def transfer", one_lock).replace(
        "with locks[f", "with GATE, locks[f"
    )
    files = {"flawed.py": lesson.code, "repaired.py": lesson.repaired, "serial.py": serial}
    rows = mark(files, "--prove", checks=str(LESSONS / "checks/7-lock-order.py"))
    assert scores() == ["flawed.py,2,3", "repaired.py,3,3", "serial.py,2,3"]
    assert rows["serial.py"]["verdict"] == "unreached"
    assert "two transfers hold their locks at once" in rows["serial.py"]["message"]


def test_a_sometimes_that_the_work_never_gets_to_counts_as_unreached():
    checks = """
import hocket, student
async def check_calls_back():
    student.get(lambda: hocket.sometimes("called back", True))
"""
    Path("callback.py").write_text(checks)
    files = {"idle.py": "def get(fetch): pass", "busy.py": "def get(fetch): fetch()"}
    rows = mark(files, checks="callback.py")
    assert [rows[it]["verdict"] for it in files] == ["unreached", "passed"]
