"""`hocket store` on a home of Codex."""

import contextlib
import importlib
import json
import shutil
import sqlite3
import sys

import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from hocket_actors import StoreError, open_runtime
from hocket_actors.inspection.codex import home as reading
from hocket_actors.store_command import app
from tests.actors.codex_homes import RELEASES, Home
from tests.actors.test_store_command import HOSTILE, build, contents, echo, store, verdict

ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"


@pytest.fixture(params=RELEASES)
def home(tmp_path, request):
    return Home(tmp_path / "home #1?", request.param)


@pytest.fixture(params=["v1", "v2"])
def root(home, request):
    return home.root(request.param)


def findings(folder, code=0):
    found = verdict("check", folder, code=code)["findings"]
    return [(one["kind"], one["thread"]) for one in found]


def rows(folder):
    return [json.loads(line) for line in store("show", folder, "--json").splitlines()]


def converse(root):
    child = root.spawn("a")
    for _ in range(2):
        root.send(child, "the same")
    child.read().finish("done")
    root.follow_up(child, "the same").finish("done")
    root.read().finish("all done")
    return child


def edit(thread, change):
    thread.file.write_bytes(b"".join(change(thread.file.read_bytes().splitlines(keepends=True))))


def test_show_prints_each_tree_from_a_log_and_changes_nothing(home):
    first = home.root()
    a = first.spawn("a")
    g = a.spawn("g").finish("deep")
    second = home.root("v1", under="archived_sessions")
    b = second.spawn("b")
    b.write("event_msg", {"type": "task_complete", "error": {"message": "boom"}})
    home.edges[b.id] = second.id, b.id, "closed"
    before = contents(home.save().parent)
    assert [line.split() for line in store("show", home.folder).splitlines()[1:]] == [
        ["/root", first.id, "exists", "-", "0", "interrupted"],
        ["a", a.id, "exists", "open", "1", "interrupted"],
        ["g", g.id, "exists", "open", "0", "completed", "'deep'"],
        ["/root", second.id, "archived", "-", "0", "interrupted"],
        ["Nick", b.id, "exists", "closed", "0", "errored", "'boom'"],
    ]
    assert [row["depth"] for row in rows(home.folder)] == [0, 1, 2, 0, 1]
    assert findings(home.folder) == [("pending-mail", a.id)]
    assert contents(home.folder.parent) == before


def test_the_same_text_twice_is_neither_lost_nor_doubled(home, root):
    converse(root)
    converse(home.root(root.version))
    assert findings(home.save()) == []


def test_what_a_fork_has_copied_is_not_its_own(home, root):
    converse(root)
    child = root.begin().spawn("b", fork=True)
    grandchild = child.spawn("c", fork=True).finish("c")
    child.read().finish("b")
    root.read().finish("again")
    fork = home.root(root.version, fork=root)
    assert findings(home.save()) == []
    turns = {row["thread"]: row["turns"] for row in rows(home.folder)}
    assert [turns[one.id] for one in (root, child, grandchild, fork)] == [2, 1, 1, 1]
    fork.send(child, "its own")
    child.begin().finish(None)
    assert findings(home.save(), 1) == [("lost-mail", child.id)]


@pytest.mark.parametrize("lost", [None, 0, 1])
def test_a_reverted_thread_has_two_rollouts_and_needs_both(home, root, lost):
    child, first = converse(root), root.file
    root.revert()
    root.begin().follow_up(child, "more").finish("more")
    root.read().finish("reverted")
    if lost is None:
        assert (findings(home.save()), rows(home.folder)[0]["text"]) == ([], "reverted")
    else:
        (first, root.file)[lost].unlink()
        assert ("missing-rollout", root.id) in findings(home.save(), 1)


def test_a_home_that_has_never_run_is_empty(tmp_path):
    (tmp_path / "config.toml").write_text('approval_policy = "never"')
    assert (findings(tmp_path), rows(tmp_path)) == ([], [])
    (tmp_path / "state_5.sqlite").touch()
    assert findings(tmp_path) == []


def test_another_programs_settings_make_no_codex_home(tmp_path):
    (tmp_path / "config.toml").write_text('title = "blog"')
    assert "no hocket.json" in store("show", tmp_path, code=2)


@pytest.mark.parametrize("later_turn", ["reads later mail", "completes"])
def test_mail_is_pending_until_a_later_turn_goes_without_it(home, root, later_turn):
    child = converse(root)
    root.begin().send(child, "dropped")
    child.mailbox.clear()
    assert findings(home.save()) == [("pending-mail", child.id)]
    if later_turn == "completes":
        assert findings(child.begin().home.save()) == [("pending-mail", child.id)]
        child.finish(None)
    else:
        root.follow_up(child, "next")
    assert findings(home.save(), 1) == [("lost-mail", child.id)]
    assert "'dropped' from /root" in store("check", home.folder, code=1)


def test_mail_that_came_during_a_turn_may_wait_for_the_next(home, root):
    child = root.spawn("a")
    root.send(child, "late")
    child.finish(None)
    assert findings(home.save()) == [("pending-mail", child.id)]


def test_a_kill_between_two_lines_of_mail_accuses_nobody(home, root):
    child = converse(root)
    for text in "one", "two", "one":
        root.send(child, text)
    child.begin().receive(*child.mailbox[0])
    assert findings(home.save()) == [("pending-mail", child.id)] * 2


def test_one_of_two_equal_texts_is_lost(home, root):
    child = converse(root)
    root.send(child, "the same")
    child.mailbox.clear()
    root.follow_up(child, "next")
    assert findings(home.save(), 1) == [("lost-mail", child.id)]


def test_a_refused_send_is_not_owed(home, root):
    child = converse(root)
    tool = "send_message" if root.version == "v2" else "send_input"
    call = root.call(tool, target=child.id, message="refused")
    root.item("function_call_output", call_id=call, output="no room")
    child.begin().finish(None)
    assert findings(home.save()) == []


def test_a_send_that_a_kill_left_unanswered_may_have_arrived(home):
    child = converse(root := home.root())
    root.call("send_message", target="a", message="the same")
    child.begin().receive(root, "MESSAGE", "the same")
    assert findings(home.save()) == []
    child.receive(root, "MESSAGE", "the same")
    assert findings(home.save(), 1) == [("doubled-mail", child.id)]


def test_only_v2_owes_a_result_for_every_turn(home, root):
    root.spawn("a").finish("dropped")
    root.begin().finish(None)
    expected = [("lost-result", root.id)] if root.version == "v2" else []
    assert findings(home.save(), len(expected)) == expected


def test_a_result_that_is_recorded_once_too_often_is_found(home, root):
    root.receive(converse(root), "FINAL_ANSWER", "done")
    assert findings(home.save(), 1) == [("doubled-result", root.id)]


def test_a_person_may_repeat_an_agents_words(home):
    child = converse(root := home.root("v1"))
    child.begin().receive(root, "MESSAGE", "the same")
    assert findings(home.save()) == []


FAULTS = {
    "missing-rollout": lambda home, child: child.file.unlink(),
    "unreadable-rollout": lambda home, child: edit(child, lambda old: old[1:]),
    "doubled-rollout": lambda home, child: shutil.copy(child.file, home.folder / "sessions"),
    "damaged-line": lambda home, child: edit(child, lambda old: [old[0], b"\xff{\n", *old[1:]]),
    "cut-line": lambda home, child: edit(child, lambda old: [*old, old[-1][:30]]),
    "doubled-mail": lambda home, child: child.write(*child.records[2]),
    "orphan": lambda home, child: home.edges.clear(),
    "edge-cycle": lambda home, child: home.edges.update({child.id: (child.id, child.id, "open")}),
}


@pytest.mark.parametrize("kind", FAULTS)
def test_each_fault_is_found(home, root, kind):
    FAULTS[kind](home, child := converse(root))
    found = verdict("check", home.save(), code=1)["findings"]
    assert [(one["kind"], one["thread"]) for one in found if one["problem"]] == [(kind, child.id)]
    assert [row["thread"] for row in rows(home.folder)] == [root.id, child.id]


def test_a_removed_line_breaks_the_ordinals(tmp_path):
    home = Home(tmp_path, "0.177")
    edit(child := converse(home.root()), lambda old: [old[0], *old[2:]])
    assert findings(home.save(), 1) == [("broken-sequence", child.id)]


def test_an_edge_with_no_rollout_is_a_problem_once_the_spawn_is_acknowledged(home, root):
    child = root.spawn("a")
    child.file.unlink()
    del home.threads[child.id]
    assert findings(home.save(), 1) == [("missing-rollout", child.id)]
    edit(root, lambda old: old[:-1])
    assert findings(home.folder) == [("unfinished-spawn", child.id)]


def test_a_thread_that_codex_has_deleted_is_not_missed(home, root):
    child = converse(root)
    child.file.unlink()
    del home.threads[child.id], home.edges[child.id]
    assert findings(home.save()) == []


@pytest.mark.parametrize("damage", [None, "not a database" * 99])
def test_a_lost_database_is_one_finding(home, root, damage):
    converse(root)
    if damage:
        (home.folder / "state_5.sqlite").write_text(damage)
    assert findings(home.folder, 1) == [("unavailable-state", None)]


def test_a_running_codex_is_read_but_gets_no_verdict_if_it_writes(home, root, monkeypatch):
    child, read = converse(root), reading.read_rollout
    with contextlib.closing(sqlite3.connect(home.save() / "state_5.sqlite")) as database:
        database.executescript("UPDATE thread_spawn_edges SET status = 'closed'")
        assert rows(home.folder)[1]["edge"] == "closed"
    monkeypatch.setattr(reading, "read_rollout", lambda file: child.begin() and read(file))
    assert verdict("check", home.folder, code=3)["verdict"] == "incomplete"


def test_a_compressed_rollout_is_read(home, root):
    zstd, child = importlib.import_module(ZSTD), converse(root)
    packed = child.file.with_suffix(".jsonl.zst")
    packed.write_bytes(zstd.compress(child.file.read_bytes()))
    assert findings(home.save()) == []
    child.file.unlink()
    assert (findings(home.folder), rows(home.folder)[1]["text"]) == ([], "done")
    packed.write_bytes(packed.read_bytes()[:-9])
    assert findings(home.folder, 1) == [("unreadable-rollout", child.id)]


def test_text_stays_text(home, root):
    child = root.spawn(HOSTILE).finish(HOSTILE)
    root.send(child, HOSTILE)
    home.threads["\x1b[2J"] = "\x1b[2J"
    output = store("show", home.save()) + store("check", home.folder, code=1)
    assert output.replace("\n", "").isprintable()
    assert output.count(r"\x1b[2J") >= 4


def places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(inner, dict | list):
            yield from places(inner)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.data(), st.sampled_from(RELEASES), st.sampled_from(["v1", "v2"]))
def test_any_value_in_any_field_gets_a_verdict(tmp_path_factory, data, release, version):
    home = Home(tmp_path_factory.mktemp("home"), release)
    root = home.root(version)
    thread = data.draw(st.sampled_from([root, converse(root), root.spawn("b", fork=True)]))
    records = [json.loads(line) for line in thread.file.read_text().splitlines()]
    holder, key = data.draw(st.sampled_from(list(places(records))))
    holder[key] = data.draw(st.sampled_from([None, 1, "", "\ud800", [], [[]], {}, {"type": []}]))
    edit(thread, lambda _: [json.dumps(record).encode() + b"\n" for record in records])
    assert root.id in store("show", home.save())
    result = CliRunner().invoke(app, ["check", str(home.folder)], catch_exceptions=False)
    assert result.output.splitlines()[-1].startswith(("passed", "failed"))


def test_whatever_writes_refuses_a_codex_home(home, root, tmp_path):
    async def open_it():
        async with open_runtime(home.folder, echo):
            pass

    converse(root)
    trio.run(build, ours := tmp_path / "ours")
    folder = home.save()
    before = contents(tmp_path)
    for arguments in [
        ("reindex", folder),
        ("recreate", folder),
        ("adopt", folder, "t1-1"),
        ("backup", folder, tmp_path / "new"),
        ("backup", ours, folder),
        ("restore", folder, ours),
        ("restore", ours, folder),
    ]:
        assert f"{folder} is a Codex home" in store(*arguments, code=2)
    with pytest.raises(StoreError, match="is a Codex home"):
        trio.run(open_it)
    assert contents(tmp_path) == before


def test_a_runtimes_tree_in_a_codex_home_is_pointed_out(home):
    trio.run(build, home.folder)
    home.root()
    assert "a Codex home too" in store("show", home.save())
    assert "a Codex home too" in store("check", home.folder, code=3)
    store("reindex", home.folder)
