"""A real disk that is full, slow or stuck, or has lost a file."""

import contextlib
import os
import sqlite3
import subprocess
import sys
import threading

import pytest
import trio

from hocket_actors import (
    Config,
    FolderInUse,
    MissingRollout,
    NewerFormat,
    OutcomeUnknown,
    StoreError,
    open_runtime,
    worker,
)
from hocket_actors.stores.disk import DiskRollouts
from hocket_actors.stores.sqlite import SqliteEdges, SqliteIndex, SqliteMail


async def shout(turn):
    return turn.text.upper()[:20]


def texts(mail):
    return [one.text[:20] for one in mail]


@pytest.fixture
async def folder(tmp_path):
    async with open_runtime(tmp_path, shout) as root:
        for name in "ab":
            await root.spawn(name, "hello")
            # A `wait` would take the results, which some tests need unread.
            while not any(mail.sender.endswith(name) for mail in await root.unread("/root")):
                await trio.lowlevel.checkpoint()
    return tmp_path


@contextlib.contextmanager
def files_limited_to(size):
    """The system writes what fits and then fails, as on a full disk."""
    resource = pytest.importorskip("resource")
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))


@contextlib.contextmanager
def held_up(monkeypatch, owner, method):
    """The next call of the method blocks its thread until the block ends."""
    reached, released, real = threading.Event(), threading.Event(), getattr(owner, method)

    def blocking(*args):
        if not reached.is_set():
            reached.set()
            released.wait(60)
        return real(*args)

    monkeypatch.setattr(owner, method, blocking)
    try:
        yield reached
    finally:
        released.set()


async def until(condition):
    with trio.fail_after(60):
        while not condition():
            await trio.sleep(0.002)


async def test_a_full_disk_refuses_new_work_and_keeps_what_was_acknowledged(folder):
    async with open_runtime(folder, shout) as root:
        await root.send("a", "before")
        with files_limited_to(100):
            with pytest.raises(StoreError, match=r"mail\.sqlite"):
                await root.send("a", "refused")
            with pytest.raises(StoreError, match="rollout create failed"):
                await root.spawn("c", "refused")
        await root.send("a", "after")
    async with open_runtime(folder, shout) as root:
        assert texts(await root.unread("a")) == ["before", "after"]
        assert [agent.path for agent in root.resumed.agents] == ["/root", "/root/a", "/root/b"]


@pytest.mark.parametrize("restart", [False, True])
async def test_a_write_that_a_full_disk_tore_is_made_again(folder, monkeypatch, caplog, restart):
    monkeypatch.setattr(worker, "RETRY_PAUSES", [0.01] * 1000)
    rollout = folder / "rollouts" / "t1-1.jsonl"
    # Spaces make the rollout the folder's largest file, so that only it hits the limit.
    rollout.write_bytes(rollout.read_bytes().replace(b"\n", b" " * 500_000 + b"\n", 1))
    with trio.CancelScope() as process:
        async with open_runtime(folder, shout) as root:
            with files_limited_to(rollout.stat().st_size + 100):
                await root.follow_up("a", "again")
                await until(lambda: "will try again" in caplog.text)
                if restart:
                    process.cancel()
            await root.wait("a")
    async with open_runtime(folder, shout) as root:
        await root.load("a")
        assert (await root.wait("a"))["a"].text == "AGAIN"
        history = await root.history("a")
    assert texts(history.mail) == ["hello", "again"]
    assert history.ordinals == tuple(range(len(history.ordinals)))


async def test_a_folder_on_a_full_disk_is_refused_and_opens_later(folder):
    with files_limited_to(0), pytest.raises(StoreError, match="cannot open"):
        async with open_runtime(folder, shout):
            pass
    async with open_runtime(folder, shout) as root:
        assert len(root.resumed.agents) == 3


async def test_mail_is_synced_into_the_history_before_it_leaves_the_mailbox(folder, monkeypatch):
    order, fsync, discard = [], os.fsync, SqliteMail.discard
    async with open_runtime(folder, shout) as root:
        monkeypatch.setattr(os, "fsync", lambda file: (fsync(file), order.append("sync")))
        monkeypatch.setattr(SqliteMail, "discard", lambda *a: (order.append("drop"), discard(*a)))
        await root.read_mail()
        await until(lambda: "drop" in order)
        assert order == ["sync", "drop"]
        storage = root.tree.store.storage
        for database in (storage.mail, storage.edges):
            assert database.connection.execute("PRAGMA synchronous").fetchone() == (2,)


async def test_a_failed_sync_is_not_taken_for_a_write(folder, monkeypatch):
    def failing(file):
        raise OSError("input/output error")

    async with open_runtime(folder, shout) as root:
        with monkeypatch.context() as patch, pytest.raises(StoreError):
            patch.setattr(os, "fsync", failing)
            await root.read_mail()
        assert texts(await root.read_mail()) == ["HELLO", "HELLO"]
        assert texts((await root.history("/root")).mail) == ["HELLO", "HELLO"]


async def test_a_missing_rollout_costs_only_its_own_agent(folder):
    (folder / "rollouts" / "t1-1.jsonl").unlink()
    async with open_runtime(folder, shout) as root:
        assert [skip.thread for skip in root.resumed.skipped] == ["t1-1"]
        assert [agent.path for agent in root.resumed.agents] == ["/root", "/root/b"]


async def test_a_missing_root_is_not_made_up(folder):
    (folder / "rollouts" / "t0-0.jsonl").unlink()
    with pytest.raises(MissingRollout):
        async with open_runtime(folder, shout):
            pass


DAMAGE = {
    "deleted": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "overwritten": lambda path: path.write_bytes(b"not a database" * 99),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:4096]),
    "a folder": lambda path: (path.unlink(), path.mkdir()),
}


@pytest.fixture(params=DAMAGE)
def damage(request):
    return DAMAGE[request.param]


async def test_a_lost_mailbox_is_refused(folder, damage):
    damage(folder / "mail.sqlite")
    with pytest.raises(StoreError, match=r"mail\.sqlite"):
        async with open_runtime(folder, shout):
            pass


async def test_a_lost_graph_leaves_the_root_and_no_edge_is_made_up(folder, damage):
    damage(folder / "graph.sqlite")
    async with open_runtime(folder, shout) as root:
        assert root.resumed.agents == (root.agent,)
        assert "graph.sqlite" in root.resumed.skipped[0].reason
        with pytest.raises(StoreError, match=r"graph\.sqlite"):
            await root.spawn("c", "hello")
        assert (await root.resume("t1-1")).status.text == "HELLO"


async def test_a_lost_index_changes_nothing(folder, damage):
    damage(folder / "index.sqlite")
    async with open_runtime(folder, shout, Config(capacity=1)) as root:
        for name in "ab":
            await root.follow_up(name, "again")
            assert (await root.wait(name))[name].text == "AGAIN"


async def test_an_old_index_does_not_overrule_the_rollouts(folder):
    old = (folder / "index.sqlite").read_bytes()
    async with open_runtime(folder, shout) as root:
        await root.follow_up("a", "again")
        await root.wait("a")
    (folder / "index.sqlite").write_bytes(old)
    async with open_runtime(folder, shout) as root:
        assert (await root.status("a")).text == "AGAIN"


@pytest.mark.parametrize("name", ["graph.sqlite", "index.sqlite"])
async def test_a_newer_database_is_refused(folder, name):
    with contextlib.closing(sqlite3.connect(folder / name)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(NewerFormat, match=name):
        async with open_runtime(folder, shout):
            pass


@pytest.mark.parametrize("text", ["", "[]", '{"format": 1}', '{"format": 1, "epoch": -1}', None])
async def test_an_epoch_is_never_guessed(folder, text):
    (folder / "hocket.json").unlink()
    if text is not None:
        (folder / "hocket.json").write_text(text)
    with pytest.raises(StoreError, match=r"hocket\.json"):
        async with open_runtime(folder, shout):
            pass


async def test_a_second_process_is_refused(folder):
    code = (
        "import sys, trio, hocket_actors\n"
        "trio.run(hocket_actors.open_runtime(sys.argv[1], None).__aenter__)"
    )
    async with open_runtime(folder, shout) as root:
        second = subprocess.run([sys.executable, "-c", code, folder], capture_output=True)
        assert b"FolderInUse: another runtime has" in second.stderr
        await root.send("a", "still here")


@pytest.mark.parametrize(
    "owner, method",
    [
        (DiskRollouts, "create"),
        (DiskRollouts, "append"),
        (SqliteEdges, "put"),
        (SqliteIndex, "put"),
    ],
)
async def test_a_blocked_write_holds_up_nobody_else(folder, monkeypatch, owner, method):
    async def slow():
        await root.wait(await root.spawn("c", "hello"))
        await root.unload("c")

    async with open_runtime(folder, shout) as root, trio.open_nursery() as nursery:
        with held_up(monkeypatch, owner, method) as reached:
            nursery.start_soon(slow)
            await until(reached.is_set)
            await root.follow_up("a", "again")
            assert (await root.wait("a"))["a"].text == "AGAIN"


async def test_a_blocked_mail_write_leaves_the_mailbox_answering(folder, monkeypatch):
    async with open_runtime(folder, shout) as root, trio.open_nursery() as nursery:
        with held_up(monkeypatch, SqliteMail, "put") as reached:
            nursery.start_soon(root.send, "a", "slow")
            await until(reached.is_set)
            await root.load("b")
            assert len(await root.read_mail()) == 2


async def reopen(folder):
    with trio.fail_after(60):
        while True:
            with contextlib.suppress(FolderInUse):
                async with open_runtime(folder, shout) as root:
                    return texts(await root.unread("a"))
            await trio.sleep(0.01)


async def test_a_stuck_disk_can_be_left_and_keeps_the_lock(folder, monkeypatch, mock_clock):
    with contextlib.ExitStack() as stuck:
        async with open_runtime(folder, shout) as root, trio.open_nursery() as nursery:
            reached = stuck.enter_context(held_up(monkeypatch, SqliteMail, "put"))
            nursery.start_soon(root.send, "a", "slow")
            await trio.to_thread.run_sync(reached.wait)
            nursery.cancel_scope.cancel()
            mock_clock.rate = 300
        mock_clock.rate = 1
        with pytest.raises(FolderInUse):
            async with open_runtime(folder, shout):
                pass
    assert await reopen(folder) == ["slow"]


async def test_opening_gives_up_on_a_stuck_disk(folder, monkeypatch):
    with held_up(monkeypatch, DiskRollouts, "read"), pytest.raises(OutcomeUnknown):
        async with open_runtime(folder, shout, Config(patience=0.2)):
            pass
    assert await reopen(folder) == []


@pytest.mark.skipif(os.name != "posix", reason="Windows syncs no folder")
@pytest.mark.parametrize("made_before_a_crash", [False, True])
async def test_each_new_folder_is_synced_into_its_parent(
    tmp_path, monkeypatch, made_before_a_crash
):
    folder, synced, fsync = tmp_path / "a" / "b" / "agents", set(), os.fsync
    if made_before_a_crash:
        folder.mkdir(parents=True)
    monkeypatch.setattr(os, "fsync", lambda fd: synced.add(os.fstat(fd).st_ino) or fsync(fd))
    async with open_runtime(folder, shout):
        assert {path.stat().st_ino for path in (folder, *folder.parents[:3])} <= synced
