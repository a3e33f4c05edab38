"""A short run of the kill experiment, and proof that its audit notices faults."""

import contextlib
import sqlite3

import pytest

from hocket_actors import open_runtime
from tools.benchmarks import runtime_kills
from tools.benchmarks.runtime_kills import Ack, audit, behave, config_for


def test_no_acknowledged_mail_is_lost_or_doubled(tmp_path, monkeypatch):
    monkeypatch.setattr(runtime_kills, "KILLS_PER_FOLDER", 2)
    tally, faults = runtime_kills.run(tmp_path, kills=6, seed=1)
    assert (faults, tally["kills"]) == ([], 6)
    assert tally["acknowledged"] > 0


@pytest.mark.parametrize(
    "database, statement, fault",
    [
        ("mail", "DELETE FROM mail WHERE body LIKE '%0.0.2%'", "lost"),
        ("mail", "UPDATE mail SET body = replace(body, '0.0.2', '0.0.1')", "doubled"),
        ("mail", "UPDATE mail SET position = -position", "out of order"),
        ("mail", "UPDATE mail SET body = replace(body, 'turn 1', 'turn 2')", "results of"),
        ("graph", "DELETE FROM edges", "neither resumed nor closed"),
    ],
)
async def test_the_audit_notices(tmp_path, database, statement, fault):
    async with open_runtime(tmp_path, behave, config_for(0)) as root:
        child = await root.spawn("a", "0.0.0")
        await root.wait_for_mail()
        await root.send(child, "0.0.1")
        await root.send(child, "0.0.2")
    acks = [Ack(child.thread, f"0.0.{count}") for count in range(3)]
    assert await audit(tmp_path, 0, acks) == []
    with contextlib.closing(sqlite3.connect(tmp_path / f"{database}.sqlite")) as opened, opened:
        opened.execute(statement)
    assert any(found.startswith(fault) for found in await audit(tmp_path, 0, acks))
