import contextlib
import json
import sqlite3
import subprocess
import sys

import pytest
import trio
from typer.testing import CliRunner

from hocket_actors import Handle, open_runtime
from hocket_actors.inspection import survey
from hocket_actors.store_command import app

HOSTILE = "\x1b[2J[bold]\n\u202e\ud800"


async def echo(turn):
    return turn.text


async def build(folder):
    async with open_runtime(folder, echo) as root:
        await root.wait(a := await root.spawn("a", "hello"))
        await root.wait(await Handle(root.tree, a).spawn("x", HOSTILE))
        await root.wait(await root.spawn("gone", "bye"))
        await root.close("gone")
        await root.read_mail()
        await root.send("a", "note")


@pytest.fixture
def folder(tmp_path):
    trio.run(build, tmp_path / "it's #1?")
    return tmp_path / "it's #1?"


def store(*arguments, code=0):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def verdict(*arguments, code=0):
    return json.loads(store(*arguments, "--json", code=code))


def contents(folder):
    return {p: (p.is_file() and p.read_bytes(), p.stat().st_mtime_ns) for p in folder.rglob("*")}


def sql(name, statement):
    def edit(folder):
        with contextlib.closing(sqlite3.connect(folder / f"{name}.sqlite")) as database, database:
            database.execute(statement)

    return edit


def lines(thread, change):
    def edit(folder):
        path = folder / "rollouts" / f"{thread}.jsonl"
        path.write_bytes(b"".join(change(path.read_bytes().splitlines(keepends=True))))

    return edit


def reopened(folder):
    async def look():
        async with open_runtime(folder, echo) as root:
            return [agent.path for agent in root.resumed.agents], await root.unread("/root")

    return trio.run(look)


def test_show_prints_the_tree_and_keeps_text_as_text(folder):
    assert store("show", folder).splitlines() == [
        "AGENT   THREAD  ROLLOUT  EDGE    UNREAD  LAST STATUS",
        "/root   t0-0    exists   -       0       pending_init",
        "  a     t1-1    exists   open    2       completed 'hello'",
        rf"    x   t1-2    exists   open    0       completed {HOSTILE!r}",
        "  gone  t1-3    exists   closed  0       completed 'bye'",
    ]
    rows = [json.loads(line) for line in store("show", folder, "--json").splitlines()]
    assert [(row["path"], row["resumes"], row["text"]) for row in rows[2:]] == [
        ("/root/a/x", True, HOSTILE),
        ("/root/gone", False, "bye"),
    ]


def test_an_edited_database_cannot_drive_the_terminal(folder):
    sql("graph", "INSERT INTO edges VALUES ('t0-0', char(27) || '[2J', 'open')")(folder)
    for output in store("show", folder), store("check", folder, code=1):
        assert "\x1b" not in output
        assert r"\x1b[2J" in output


async def test_reading_writes_nothing_and_sees_a_running_runtime(tmp_path):
    async with open_runtime(tmp_path, echo) as root:
        await root.send("/root", "note")
        before = contents(tmp_path)
        assert json.loads(store("show", tmp_path, "--json"))["unread"] == 1
        assert verdict("check", tmp_path)["verdict"] == "passed"
        assert contents(tmp_path) == before
        refusal = await trio.to_thread.run_sync(lambda: store("reindex", tmp_path, code=2))
        assert "another runtime" in refusal
    (tmp_path / "index.sqlite").unlink()
    before = contents(tmp_path)
    store("show", tmp_path)
    store("check", tmp_path)
    assert contents(tmp_path) == before


def test_a_folder_that_changes_gets_no_verdict(folder, monkeypatch):
    decode = survey.decode

    def meanwhile(*arguments):
        lines("t1-1", lambda old: [*old, b"\n"])(folder)
        return decode(*arguments)

    monkeypatch.setattr(survey, "decode", meanwhile)
    assert verdict("check", folder, code=3)["verdict"] == "incomplete"


def test_a_clean_folder_has_no_findings(folder):
    assert verdict("check", folder)["findings"] == []


UNREAD_AGAIN = """INSERT INTO mail (recipient, id, body) VALUES ('t1-1', 't1-1#0', json_object(
    'id', 't1-1#0', 'sender', '/root', 'recipient', 't1-1', 'kind', 'task', 'text', 'hello'))"""
PROBLEMS = {
    "missing-rollout": lambda folder: (folder / "rollouts" / "t1-2.jsonl").unlink(),
    "unreadable-rollout": lines("t1-1", lambda old: [old[0], b"oops\n", *old[1:]]),
    "broken-sequence": lines("t1-1", lambda old: [old[0], *old[2:]]),
    "doubled-mail": lines("t1-1", lambda old: [*old, old[2]]),
    "orphan": sql("graph", "DELETE FROM edges WHERE child = 't1-1'"),
    "edge-cycle": sql("graph", "UPDATE edges SET parent = 't1-2' WHERE child = 't1-1'"),
    "duplicate-path": lines("t1-2", lambda old: [old[0].replace(b"/a/x", b"/a"), *old[1:]]),
    "wrong-index": sql("index", "UPDATE threads SET summary = replace(summary, 'hello', 'no')"),
    "unavailable-graph": lambda folder: (folder / "graph.sqlite").unlink(),
    "unavailable-mail": sql("mail", "UPDATE mail SET body = '[]'"),
    "unavailable-index": lambda folder: (folder / "index.sqlite").write_text("oops" * 99),
}
NOTES = {
    "torn-tail": lines("t1-1", lambda old: [*old, b'{"ordi']),
    "lost-and-closed": lambda folder: (folder / "rollouts" / "t1-3.jsonl").unlink(),
    "lagging-index": sql("index", "DELETE FROM threads"),
    "unfinished-hand-over": sql("mail", UNREAD_AGAIN),
    "moved": sql("graph", "UPDATE edges SET parent = 't0-0'"),
    "unfinished-spawn": lambda folder: (
        lines("t1-3", lambda old: old[:1])(folder),
        sql("graph", "DELETE FROM edges WHERE child = 't1-3'")(folder),
    ),
}


@pytest.mark.parametrize("kind", PROBLEMS | NOTES)
def test_each_fault_is_found(folder, kind):
    (PROBLEMS | NOTES)[kind](folder)
    findings = verdict("check", folder, code=int(kind in PROBLEMS))["findings"]
    assert (kind, kind in PROBLEMS) in [(one["kind"], one["problem"]) for one in findings]
    assert store("show", folder).count("t1-") == 3


@pytest.mark.parametrize("kind", ["wrong-index", "unavailable-index", "lagging-index"])
def test_reindex_mends_the_index(folder, kind):
    (PROBLEMS | NOTES)[kind](folder)
    assert verdict("reindex", folder)["indexed"] == 4
    assert verdict("check", folder)["findings"] == []


def test_reindex_names_what_it_cannot_read(folder):
    PROBLEMS["unreadable-rollout"](folder)
    assert "line 2 of rollout t1-1" in store("reindex", folder, code=1)


def test_a_lost_graph_is_put_together_again(folder):
    (folder / "graph.sqlite").unlink()
    assert "recreate" in store("adopt", folder, "t1-1", code=2)
    assert verdict("recreate", folder)["created"] == ["graph.sqlite"]
    assert reopened(folder)[0] == ["/root"]
    store("adopt", folder, "t1-2", "t1-1")
    store("adopt", folder, "t1-3", "--closed")
    store("check", folder)
    assert reopened(folder)[0] == ["/root", "/root/a", "/root/a/x"]


def test_a_new_mailbox_does_not_double_results(folder):
    (folder / "mail.sqlite").unlink()
    store("recreate", folder)
    assert reopened(folder)[1] == ()


def test_an_orphan_may_not_take_a_living_agents_path(folder):
    sql("graph", "DELETE FROM edges WHERE child = 't1-3'")(folder)
    lines("t1-3", lambda old: [old[0].replace(b"/gone", b"/a"), *old[1:]])(folder)
    assert "shares /root/a" in store("adopt", folder, "t1-3", code=2)
    store("adopt", folder, "t1-3", "--closed")


@pytest.mark.parametrize(
    "thread, cause",
    [("t1-3", "is closed"), ("t0-0", "root"), ("t9-9", "no rollout"), ("../x", "not a ThreadId")],
)
def test_one_bad_thread_stops_the_whole_adoption(folder, thread, cause):
    PROBLEMS["orphan"](folder)
    assert cause in verdict("adopt", folder, "t1-1", thread, code=2)["message"]
    assert reopened(folder)[0] == ["/root"]


def test_recreate_never_replaces_a_database(folder):
    (folder / "mail.sqlite").write_text("damaged")
    assert "no database is missing" in store("recreate", folder, code=2)
    assert (folder / "mail.sqlite").read_text() == "damaged"


@pytest.mark.parametrize("command", ["show", "check", "reindex", "recreate"])
def test_a_wrong_folder_is_refused_and_left_alone(tmp_path, command):
    assert "no folder" in store(command, tmp_path / "nowhere", code=2)
    assert "no hocket.json" in verdict(command, tmp_path, code=2)["message"]
    assert contents(tmp_path) == {}
    (tmp_path / "hocket.json").write_text('{"format": 2}')
    assert "has format 2" in store(command, tmp_path, code=2)


def test_importing_the_command_leaves_the_runtime_alone():
    code = "import sys, hocket_actors.store_command; print({'trio', 'hocket'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
