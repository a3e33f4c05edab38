"""Threads race on files and databases, and wait for their locks, as real ones do."""

import fcntl
import os
import shutil
import socket
import sqlite3
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest
import trio
from trio.to_thread import run_sync

import hocket
from hocket._cpython import sqlite
from tests.hocket.threads.together import at_once

explore = partial(hocket.explore, seed=1, out=None, runs=100)
prove = partial(hocket.prove, seed=1, out=None, plain=False)


@pytest.fixture(autouse=True)
def no_sampled_runs(monkeypatch):
    """What a proof finds here, it finds by itself."""
    monkeypatch.setattr("hocket._search.proof.proving._SAMPLED_RUNS", 0)


def with_a_file(*functions):
    def program():
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder, "file")).write_text("hello")
            shutil.copy(file, file.with_name("source"))
            at_once(*(partial(function, file) for function in functions))

    return program


def read(file):
    assert file.read_text() == "hello"


def rewrite(file):
    file.write_text("hello")


def copy(file):
    shutil.copyfile(file.with_name("source"), file)


def replace(file):
    os.replace(file.with_name("source"), file)


def make_a_folder(file):
    os.path.exists(folder := file.with_name("made")) or os.mkdir(folder)


def measure(file):
    os.path.exists(file) and os.path.getsize(file)


def measure_all(file):
    for name in os.listdir(file.parent):
        os.stat(file.with_name(name))


@pytest.mark.parametrize(
    ("first", "second", "error"),
    [
        (rewrite, read, "AssertionError"),
        (copy, read, "AssertionError"),
        (make_a_folder, make_a_folder, "FileExistsError"),
        (os.remove, measure, "FileNotFoundError"),
        (os.remove, measure_all, "FileNotFoundError"),
    ],
)
def test_a_race_on_a_file_is_found_and_replays(first, second, error, tmp_path):
    program = with_a_file(first, second)
    assert error in explore(program).report()
    result = prove(program, out=tmp_path)
    assert error in result.report()
    assert hocket.replay(result.failures[0].trace, target=program).verdict == "failed"


def test_an_atomic_replacement_is_proved():
    assert prove(with_a_file(replace, os.stat)).verdict == "proved"


def test_threads_that_share_no_file_do_not_switch_at_each_call():
    idle = prove(with_a_file(str, str))
    busy = prove(with_a_file(lambda it: rewrite(it.with_name("other")), read))
    assert busy.verdict == "proved"
    assert busy.runs <= 2 * idle.runs


def test_a_proof_that_switches_at_files_can_be_resumed(tmp_path):
    program = with_a_file(replace, os.stat)
    whole = prove(program)
    assert prove(program, runs=whole.runs // 2, out=tmp_path).verdict == "incomplete"
    resumed = prove(program, resume=True, out=tmp_path)
    assert (resumed.verdict, resumed.runs) == ("proved", whole.runs)


def adding(*statements, timeout=5):
    def add(path):
        with closing(sqlite3.connect(path, timeout=timeout, isolation_level=None)) as database:
            database.execute("pragma synchronous=off")
            for statement in statements:
                database.execute(statement)

    def program():
        with closing(sqlite3.connect(path := f"{tempfile.mkdtemp()}/db")) as database:
            database.executescript(
                "pragma synchronous=off; create table t(n); insert into t values(0)"
            )
            at_once(partial(add, path), partial(add, path))
            assert database.execute("select n from t").fetchall() == [(2,)]

    return program


needs_the_library = pytest.mark.skipif(not sqlite.is_within_reach(), reason="SQLite is hidden")
UPDATE = "update t set n = n + 1"


@needs_the_library
def test_a_writer_waits_for_sqlites_lock():
    assert explore(adding("begin immediate", UPDATE, "commit")).verdict == "passed"


@pytest.mark.parametrize(
    "program",
    [
        adding("begin immediate", UPDATE, "commit", timeout=0),
        # SQLite does not wait where that could deadlock.
        adding("begin", "select count(*) from t", UPDATE, "commit"),
    ],
)
@needs_the_library
def test_a_writer_that_would_not_wait_fails(program):
    assert "database is locked" in explore(program).report()


@needs_the_library
def test_sqlites_timeout_is_virtual():
    def program():
        with tempfile.TemporaryDirectory() as folder:
            holder, waited = sqlite3.connect(f"{folder}/db", isolation_level=None), []
            holder.execute("begin exclusive")

            def wait():
                with closing(sqlite3.connect(f"{folder}/db", timeout=30)) as database:
                    began = time.monotonic()
                    with pytest.raises(sqlite3.OperationalError):
                        database.execute("create table t(n)")
                    waited.append(round(time.monotonic() - began))

            at_once(wait)
            holder.close()
            return waited

    assert explore(program, runs=3).outcomes.keys() == {"[30]"}


def test_threads_take_turns_at_a_connection():
    def within_its_mutex():
        time.sleep(1)

    def program():
        with closing(sqlite3.connect(":memory:", check_same_thread=False)) as database:
            database.create_function("slow", 1, lambda _: within_its_mutex())
            at_once(*[lambda: database.cursor().execute("select slow(?)", [1]).fetchall()] * 2)

    assert explore(program, runs=20).verdict == "passed"


def add_one(file, locks=True):
    with open(file.with_name("lock"), "a") as lock:
        if locks:
            fcntl.flock(lock, fcntl.LOCK_EX)
        file.write_text(text := file.read_text() + "!")
    assert text in ("hello!", "hello!!")


def test_a_thread_waits_for_flock():
    assert explore(with_a_file(add_one, add_one)).verdict == "passed"
    assert explore(with_a_file(add_one, partial(add_one, locks=False))).verdict == "failed"


def test_threads_take_turns_at_a_buffered_file():
    def program():
        near, far = socket.socketpair()
        with near, far, near.makefile("wb") as file:
            at_once(*[lambda: (file.write(b"x\n"), file.flush())] * 2)
            return far.recv(4, socket.MSG_WAITALL)

    assert explore(program).outcomes.keys() == {repr(b"x\nx\n")}


def hold_a_transaction(path):
    database = sqlite3.connect(path, timeout=0, isolation_level=None)
    database.executescript("pragma synchronous=off; begin immediate; create table t(n)")
    return database


def hold_a_flock(path):
    file = Path(path).open("a")  # noqa: SIM115
    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    return file


@pytest.mark.parametrize("in_a_thread", [False, True])
@pytest.mark.parametrize(
    "hold", [pytest.param(hold_a_transaction, marks=needs_the_library), hold_a_flock]
)
def test_a_crashed_host_loses_its_locks(hold, in_a_thread):
    async def store(path, task_status):
        held = await run_sync(hold, path) if in_a_thread else hold(path)
        task_status.started()
        try:
            await trio.sleep_forever()
        finally:
            (in_a_thread and hold is hold_a_transaction) or held.close()

    async def program(crashes=True):
        with tempfile.TemporaryDirectory() as folder:
            async with hocket.open_network() as network:
                await network.start("store", store, f"{folder}/db")
                if crashes:
                    network.crash("store")
                hold(f"{folder}/db").close()
                network.cancel_scope.cancel()

    assert explore(program, runs=10).verdict == "passed"
    assert explore(program, runs=10, parameters={"crashes": False}).verdict == "failed"


@needs_the_library
def test_a_report_shows_the_sql():
    report = explore(adding("begin", "select count(*) from t", UPDATE, "commit")).report()
    assert "runs `select count(*) from t`" in report


def test_a_wait_that_this_python_hides_is_refused(monkeypatch):
    monkeypatch.setattr("hocket._cpython.sqlite.is_within_reach", bool)
    result = explore(adding("begin immediate", UPDATE, "commit", timeout=0.01))
    assert (result.verdict, "SQLite's lock" in result.message) == ("refused", True)
