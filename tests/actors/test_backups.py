"""Files of a folder are put back from older copies, by hand or by `hocket store restore`."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import pytest
import trio
from typer.testing import CliRunner

from hocket_actors import open_runtime
from hocket_actors.store_command import app
from hocket_actors.stores import wal
from hocket_actors.stores.sqlite import SqliteEdges


async def shout(turn):
    return turn.text.upper()


async def test_an_old_mail_database_doubles_no_result(tmp_path):
    async with open_runtime(tmp_path, shout):
        pass
    backup = (tmp_path / "mail.sqlite").read_bytes()
    async with open_runtime(tmp_path, shout) as root:
        await root.wait(await root.spawn("a", "hi"))
        read = tuple((await root.history("/root")).mail)
        assert len(read) == 1
    (tmp_path / "mail.sqlite").write_bytes(backup)
    async with open_runtime(tmp_path, shout) as root:
        assert await root.read_mail() == () == await root.unread("/root")
        assert tuple((await root.history("/root")).mail) == read


async def test_an_old_marker_repeats_no_id(tmp_path):
    async with open_runtime(tmp_path, shout) as root:
        await root.wait(await root.spawn("a", "first"))
    backup = (tmp_path / "hocket.json").read_bytes()
    for text in "second", "third":
        async with open_runtime(tmp_path, shout) as root:
            await root.follow_up("a", text)
            assert (await root.wait("a"))["a"].text == text.upper()
        (tmp_path / "hocket.json").write_bytes(backup)
    for name in "b", "c":
        async with open_runtime(tmp_path, shout) as root:
            await root.wait(await root.spawn(name, "go"))
        (tmp_path / "hocket.json").write_bytes(backup)


def work(folder, notes=(), *, crash_copy=None, then=None):
    """Returns the agent's unread mail. The copy has each file as a crash would leave it."""

    async def session():
        async with open_runtime(folder, shout) as root:
            await root.wait(await root.spawn("a", "hi", request_id="once"))
            for note in notes:
                await root.send("a", note, request_id=note[:20])
            if then:
                await then(root)
            if crash_copy:
                shutil.copytree(folder, crash_copy)
            return [mail.text for mail in await root.unread("a")]

    return trio.run(session)


def notes(first, last):
    return [f"{number} " * 500 for number in range(first, last)]


def store(*arguments, code=0):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert result.exit_code == code, result.output
    return json.loads(result.stdout)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != "hocket.lock")
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.fixture
def short_logs(monkeypatch):
    monkeypatch.setattr(wal, "MAX_LOG_BYTES", 50_000)


def test_a_database_put_back_beside_a_later_log_opens_as_it_was(tmp_path, short_logs):
    folder, crashed = tmp_path / "agents", tmp_path / "crashed"
    work(folder, notes(0, 5))
    backup = (folder / "mail.sqlite").read_bytes()
    work(folder, notes(5, 30))
    work(folder, notes(30, 32), crash_copy=crashed)
    log = (crashed / "mail.sqlite-wal").read_bytes()
    (crashed / "mail.sqlite").write_bytes(backup)
    store("check", crashed)
    assert work(crashed) == notes(0, 5)
    assert [path.read_bytes() for path in crashed.glob("*.foreign")] == [log]


def test_so_does_one_that_was_copied_earlier_in_the_run_that_crashed(tmp_path, short_logs):
    folder, crashed, backup = tmp_path / "agents", tmp_path / "crashed", tmp_path / "backup"

    async def copy_and_go_on(root):
        copy = sqlite3.connect(backup)
        root.tree.store.storage.mail.connection.backup(copy)
        copy.close()
        for note in notes(5, 30):
            await root.send("a", note)

    work(folder, notes(0, 5), then=copy_and_go_on, crash_copy=crashed)
    shutil.copy(backup, crashed / "mail.sqlite")
    assert work(crashed) == notes(0, 5)


def copy_by(steps, source, to):
    for number, step in enumerate(steps):
        copy = to.with_name(f"step-{number}")
        with contextlib.closing(sqlite3.connect(source)) as database:
            if step == "backup":
                with contextlib.closing(sqlite3.connect(copy)) as written:
                    database.backup(written)
            elif step == "VACUUM INTO":
                database.execute("VACUUM INTO ?", [str(copy)])
            else:
                database.executescript(step)
                continue
        source = copy
    source.rename(to)


@pytest.mark.parametrize(
    "steps",
    [
        ["VACUUM INTO"],
        ["VACUUM INTO", "PRAGMA journal_mode = WAL"],
        ["VACUUM INTO", "backup"],
        ["VACUUM INTO", "backup", "PRAGMA journal_mode = WAL"],
        ["backup", "VACUUM"],
        ["backup", "VACUUM INTO"],
    ],
    ids=", ".join,
)
def test_so_does_a_copy_that_has_its_rows_on_other_pages(tmp_path, steps):
    folder, crashed, backup = tmp_path / "agents", tmp_path / "crashed", tmp_path / "backup"

    async def copy_and_go_on(root):
        copy_by(steps, folder / "mail.sqlite", backup)
        for note in notes(41, 44):
            await root.send("a", note)

    work(folder, notes(0, 40))
    with contextlib.closing(sqlite3.connect(folder / "mail.sqlite")) as database, database:
        gaps = [(note[:20],) for note in notes(0, 20)]
        database.executemany("DELETE FROM mail WHERE instr(body, '\"' || ?)", gaps)
    work(folder, notes(40, 41), then=copy_and_go_on, crash_copy=crashed)
    log = (crashed / "mail.sqlite-wal").read_bytes()
    shutil.copy(backup, crashed / "mail.sqlite")
    store("check", crashed)
    assert work(crashed) == notes(20, 41)
    assert [path.read_bytes() for path in crashed.glob("*.foreign")] == [log]


def test_a_copy_that_the_log_does_continue_loses_nothing(tmp_path):
    folder, crashed, backup = tmp_path / "agents", tmp_path / "crashed", tmp_path / "backup"

    async def copy_and_go_on(root):
        copy_by(["backup"], folder / "mail.sqlite", backup)
        await root.send("a", "later")

    work(folder, notes(0, 9), then=copy_and_go_on, crash_copy=crashed)
    shutil.copy(backup, crashed / "mail.sqlite")
    assert work(crashed) == [*notes(0, 9), "later"]


def test_a_log_is_replayed_over_its_own_database_at_every_step_of_a_checkpoint(
    tmp_path, short_logs
):
    folder, copies, sent = tmp_path / "agents", [], []

    def copy(statement):
        if statement.startswith(("PRAGMA", "BEGIN")):
            crashed = tmp_path / str(len(copies))
            copies.append((shutil.copytree(folder, crashed), [*sent]))

    async def send(root):
        root.tree.store.storage.mail.connection.set_trace_callback(copy)
        for note in notes(0, 6):
            await root.send("a", note)
            sent.append(note)

    work(folder)
    work(folder, then=send)
    assert len(copies) >= 6 + 2 * 3
    for crashed, acknowledged in copies:
        assert (work(crashed), list(crashed.glob("*.foreign"))) == (acknowledged, [])


def test_a_log_with_no_token_is_replayed(tmp_path):
    """As release 0.1.0 leaves one."""
    folder, crashed = tmp_path / "agents", tmp_path / "crashed"
    work(folder, ["old"])
    database = sqlite3.connect(folder / "mail.sqlite")
    with database:
        database.execute("UPDATE mail SET body = replace(body, 'old', 'in the log')")
    shutil.copytree(folder, crashed)
    database.close()
    assert work(crashed) == ["in the log"]


@pytest.mark.parametrize("grows", [False, True], ids=["no first page", "first page"])
def test_the_sample_folder_keeps_what_release_0_1_left_in_its_log(tmp_path, grows):
    folder = shutil.copytree(Path(__file__).parents[1] / "fixtures/runtime-v1", tmp_path / "old")
    count, rows = 300 if grows else 1, "SELECT * FROM edges ORDER BY child"
    with contextlib.closing(sqlite3.connect(folder / "graph.sqlite")) as database:
        with database:
            edges = [("t0-0", f"t9-{number}", "closed") for number in range(count)]
            database.executemany("INSERT INTO edges VALUES (?, ?, ?)", edges)
        expected = database.execute(rows).fetchall()
        crashed = shutil.copytree(folder, tmp_path / "crashed")
    assert (crashed / "graph.sqlite-wal").stat().st_size
    with contextlib.closing(SqliteEdges(crashed / "graph.sqlite")) as graph:
        assert graph.connection.execute(rows).fetchall() == expected


def test_a_backup_of_a_crashed_folder_has_what_its_log_held(tmp_path):
    crashed, backup, again = tmp_path / "crashed", tmp_path / "new" / "backup", tmp_path / "again"
    work(tmp_path / "agents", notes(0, 3), crash_copy=crashed)
    before = contents(crashed)
    assert store("backup", crashed, backup)["rollouts"] == 2
    saved = contents(backup)
    store("restore", again, backup)
    store("check", again)
    assert work(again) == notes(0, 3)
    assert (contents(crashed), contents(backup)) == (before, saved)


@pytest.fixture
def backed_up(tmp_path):
    """A crashed folder in which note 0 was read and note 2 was sent since the backup."""
    folder, backup = tmp_path / "agents", tmp_path / "backup"
    work(folder, notes(0, 1))
    store("backup", folder, backup)

    async def read_and_send(root):
        await root.follow_up("a", "later")
        await root.wait("a")
        await root.send("a", notes(2, 3)[0])

    work(folder, notes(1, 2), then=read_and_send, crash_copy=tmp_path / "crashed")
    return tmp_path / "crashed", backup


def test_a_restored_mailbox_doubles_nothing_and_takes_back_no_history(backed_up):
    folder, backup = backed_up
    rollouts = contents(folder / "rollouts")
    (folder / "mail.sqlite").write_text("damaged" * 999)
    assert store("restore", folder, backup)["files"] == ["mail.sqlite"]
    assert (folder / "damaged-1" / "mail.sqlite").read_text() == "damaged" * 999
    assert contents(folder / "rollouts") == rollouts
    store("check", folder)
    assert work(folder, notes(0, 2)) == []


@pytest.mark.parametrize("name", ["graph.sqlite", "hocket.json", "rollouts/t1-1.jsonl"])
@pytest.mark.parametrize("damage", [None, b"", b"nonsense\n" * 999], ids=["gone", "empty", "junk"])
def test_a_restore_replaces_only_what_is_lost(backed_up, name, damage):
    folder, backup = backed_up
    (folder / name).unlink() if damage is None else (folder / name).write_bytes(damage)
    assert store("restore", folder, backup)["files"] == [name]
    store("check", folder)
    assert work(folder)[-1:] == notes(2, 3)


def test_bad_requests_are_refused_and_change_nothing(backed_up, tmp_path):
    folder, backup = backed_up
    other, broken, stranger = tmp_path / "other", tmp_path / "broken", tmp_path / "stranger"

    async def another_tree():
        async with open_runtime(other, shout) as root:
            await root.spawn("z", "hi")

    trio.run(another_tree)
    shutil.copytree(backup, broken)
    (broken / "graph.sqlite").write_text("damaged" * 999)
    stranger.mkdir()
    (stranger / "notes.txt").write_text("mine")
    before = contents(tmp_path)
    for cause, *arguments in [
        ("exists already", "backup", folder, backup),
        ("exists already", "backup", folder, stranger / "notes.txt"),
        ("outside the folder", "backup", folder, folder / "inside"),
        ("graph.sqlite is unreadable", "backup", broken, tmp_path / "new"),
        ("no hocket.json", "backup", stranger, tmp_path / "new"),
        ("nothing in the backup is missing", "restore", folder, backup),
        ("another tree", "restore", other, backup),
        ("the backup is damaged", "restore", folder, broken),
        ("neither empty nor", "restore", stranger, backup),
        ("no folder", "restore", folder, tmp_path / "nowhere"),
    ]:
        assert cause in store(*arguments, code=2)["message"]
    assert contents(tmp_path) == before


async def test_a_folder_that_is_open_is_neither_backed_up_nor_restored(backed_up, tmp_path):
    folder, backup = backed_up
    async with open_runtime(folder, shout):
        assert "another runtime" in store("backup", folder, tmp_path / "new", code=2)["message"]
        assert "another runtime" in store("restore", folder, backup, code=2)["message"]
