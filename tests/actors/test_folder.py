"""A runtime's folder, as people and crashes leave it."""

import codecs
import contextlib
import os
import shutil
import sqlite3

import pytest

from hocket_actors import (
    CorruptRollout,
    FolderInUse,
    NewerFormat,
    NotV2History,
    State,
    StoreError,
    open_runtime,
)
from hocket_actors.stores import disk


async def shout(turn):
    return turn.text.upper()


@pytest.fixture
async def rollout(tmp_path):
    async with open_runtime(tmp_path, shout) as root:
        child = await root.spawn("a", "hello")
        await root.wait(child)
    return tmp_path / "rollouts" / f"{child.thread}.jsonl"


@pytest.mark.parametrize(
    "edit",
    [
        lambda data: codecs.BOM_UTF8 + data.replace(b"\n", b"\r\n\r\n"),
        lambda data: data.rstrip(),
        lambda data: data + b'{"ordinal": 4, "ty',
        lambda data: data + b'{"ordinal": 4, "type": "from_the_future", "payload": 1}\n',
    ],
    ids=["re-saved", "no last newline", "torn", "unknown record"],
)
async def test_an_edited_rollout_goes_on_like_a_clean_one(tmp_path, rollout, edit):
    rollout.write_bytes(edit(rollout.read_bytes()))
    async with open_runtime(tmp_path, shout) as root:
        assert (await root.status("a")).text == "HELLO"
        await root.follow_up("a", "again")
        await root.wait("a")
        history = await root.history("a")
    assert [mail.text for mail in history.mail] == ["hello", "again"]
    assert history.ordinals == tuple(range(len(history.ordinals)))


async def test_a_corrupt_rollout_is_skipped_and_left_alone(tmp_path, rollout):
    damaged = rollout.read_bytes().replace(b'{"ordinal": 1', b"oops")
    rollout.write_bytes(damaged)
    async with open_runtime(tmp_path, shout) as root:
        assert "line 2" in root.resumed.skipped[0].reason
        with pytest.raises(CorruptRollout):
            await root.resume(rollout.stem)
    assert rollout.read_bytes() == damaged


async def test_a_rollout_that_names_no_version_is_v1(tmp_path, rollout):
    rollout.write_text(rollout.read_text().replace('"version": "v2", ', ""))
    async with open_runtime(tmp_path, shout) as root:
        with pytest.raises(NotV2History):
            await root.send("a", "hi")
        assert (await root.resume(rollout.stem)).status.state is State.COMPLETED
        await root.send("a", "hi")


async def test_without_its_graph_only_the_root_resumes(tmp_path, rollout):
    (tmp_path / "graph.sqlite").write_text("not a database")
    async with open_runtime(tmp_path, shout) as root:
        assert [agent.path for agent in root.resumed.agents] == ["/root"]
        assert "cannot list" in root.resumed.skipped[0].reason


async def test_a_damaged_index_changes_nothing_and_can_be_rebuilt(tmp_path, rollout):
    (tmp_path / "index.sqlite").write_text("not a database")
    async with open_runtime(tmp_path, shout) as root:
        assert (await root.status("a")).text == "HELLO"
        assert await root.tree.store.rebuild_index() == {}
        assert "HELLO" in root.tree.store.storage.index.get(rollout.stem)[1]


async def test_a_second_runtime_is_refused(tmp_path):
    async with open_runtime(tmp_path, shout):
        with pytest.raises(FolderInUse):
            async with open_runtime(tmp_path, shout):
                pass


@pytest.mark.parametrize("name", ["hocket.json", "mail.sqlite", "rollouts/t0-0.jsonl"])
async def test_a_newer_format_is_refused(tmp_path, rollout, name):
    path = tmp_path / name
    if path.suffix == ".sqlite":
        with contextlib.closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA user_version = 2")
    else:
        path.write_text(path.read_text().replace('"format": 1', '"format": 20'))
    with pytest.raises(NewerFormat):
        async with open_runtime(tmp_path, shout):
            pass


async def test_a_rollout_past_the_limit_is_refused(tmp_path, rollout, monkeypatch):
    async with open_runtime(tmp_path, shout) as root:
        monkeypatch.setattr(disk, "MAX_ROLLOUT_BYTES", 100)
        with pytest.raises(StoreError, match="past the limit"):
            await root.load("a")


def fill(folder, names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).mkdir() if name.endswith("/") else (folder / name).write_text("mine")


@pytest.mark.parametrize("name", ["notes.txt", ".git/", "rollouts/run-1.npz", "mail.sqlite"])
async def test_a_folder_that_holds_other_things_is_refused_and_left_alone(tmp_path, name):
    fill(tmp_path, [name])
    before = sorted(tmp_path.rglob("*")), tmp_path.stat().st_mtime_ns
    with pytest.raises(StoreError, match=f"neither empty nor .* '{name.split('/')[0]}'"):
        async with open_runtime(tmp_path, shout):
            pass
    assert (sorted(tmp_path.rglob("*")), tmp_path.stat().st_mtime_ns) == before


async def test_another_programs_database_is_not_taken_over(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "mail.sqlite")) as database:
        database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE mail (subject)")
    with pytest.raises(StoreError, match=r"it has 'mail\.sqlite'"):
        async with open_runtime(tmp_path, shout):
            pass
    assert os.listdir(tmp_path) == ["mail.sqlite"]


async def test_litter_is_no_obstacle_nor_are_files_that_come_later(tmp_path):
    fill(tmp_path, ["lost+found/", ".DS_Store", "._x", ".gitkeep"])
    async with open_runtime(tmp_path, shout) as root:
        await root.wait(await root.spawn("a", "hello"))
    fill(tmp_path, ["notes.txt", "rollouts/notes.txt"])
    async with open_runtime(tmp_path, shout) as root:
        assert (await root.status("a")).text == "HELLO"


@pytest.mark.parametrize("keeps_lock", [True, False])
async def test_a_folder_opens_wherever_a_crash_stopped_its_making(
    tmp_path, monkeypatch, keeps_lock
):
    folder, copies, connect, fsync = tmp_path / "agents", [], sqlite3.connect, os.fsync

    def crash(_):
        copies.append(shutil.copytree(folder, tmp_path / str(len(copies))))

    def traced(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(crash)
        return connection

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", traced)
        patch.setattr(os, "fsync", lambda fd: crash(fsync(fd)))
        async with disk.open_disk_storage(folder):
            pass
    assert any((copy / "hocket.draft").exists() for copy in copies)
    for copy in copies:
        if not keeps_lock:
            (copy / "hocket.lock").unlink(missing_ok=True)
        async with open_runtime(copy, shout) as root:
            await root.wait(await root.spawn("a", "hello"))
            assert (await root.status("a")).text == "HELLO"
