"""Real processes beside a search, which may be stopped at any moment, lose nothing."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.hocket.boundary import trials
from tests.hocket.boundary.trials import HOCKET

ROOT = Path(__file__).parents[3]
WRITER = """
import sqlite3, sys, time
database = sqlite3.connect("app.db", timeout=20)
sys.stdin.readline()
for _ in range(40):
    database.execute("insert into orders values (?)", ["x" * 500])
    database.commit()
    time.sleep(0.02)
"""


def run_trials(count, before=""):
    """In a process with no other thread, as the trials fork."""
    script = f"{before}\nimport runpy; runpy.run_module('{trials.__name__}', run_name='__main__')"
    line = [sys.executable, "-c", script, str(count)]
    return subprocess.run(line, cwd=ROOT, capture_output=True, text=True)


@pytest.mark.parametrize("count", [20, pytest.param(1_000, marks=pytest.mark.soundness)])
def test_no_real_file_differs_however_a_search_is_stopped(count):
    done = run_trials(count)
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(ending in done.stdout for ending in ("SIGINT", "SIGTERM", "SIGKILL"))


def test_the_trials_notice_a_boundary_that_lets_changes_through():
    broken = "from hocket._boundary.rules import Rules; Rules.check_change = lambda *_: True"
    done = run_trials(20, broken)
    assert done.returncode == 1 and " 0 did harm" not in done.stdout


@pytest.mark.parametrize("mode", ["wal", "delete"])
@pytest.mark.parametrize("held", ["None", "sqlite3.connect('app.db')"])
def test_a_database_that_runs_read_keeps_the_rows_of_another_process(source, mode, held):
    with closing(sqlite3.connect("app.db")) as database:
        tables = "create table settings (a); create table orders (a)"
        database.executescript(f"pragma journal_mode={mode}; {tables}")
    file = source(
        """
        (HELD or sqlite3.connect('app.db')).execute('select * from settings').fetchall()
        print(flush=True)
        await busy(4, 4)
        """,
        f"HELD = {held}",
    )
    with subprocess.Popen([sys.executable, "-c", WRITER], stdin=subprocess.PIPE) as writer:
        line = [*HOCKET, "run", f"{file}:main", "--seconds=1"]
        with subprocess.Popen(line, stdout=subprocess.PIPE) as search:
            search.stdout.readline()
            writer.stdin.close()
            search.stdout.read()
    assert (writer.returncode, search.returncode) == (0, 0)
    with closing(sqlite3.connect("app.db")) as database:
        assert database.execute("select count(*) from orders").fetchone() == (40,)


def test_the_workers_of_a_sweep_change_no_file(source, real):
    (real / "state.json").write_text("{}")
    file = source("Path('state.json').write_text('1'); await busy()")
    line = [*HOCKET, "sweep", f"{file}:main", "--seed=1,2", "--workers=2", "--out=rows.csv"]
    assert subprocess.run(line, capture_output=True).returncode == 2
    assert (real / "state.json").read_text() == "{}"
    assert (real / "rows.csv").read_text().count("the real path") == 2
