"""What the runtime relies on, checked on the real disk and in memory alike."""

import pytest

from hocket_actors import (
    Agent,
    EdgeCycle,
    Mail,
    MailKind,
    MemoryDisk,
    MissingRollout,
    State,
    Status,
    StoreError,
    Version,
)
from hocket_actors.stores.disk import open_disk_storage
from hocket_actors.stores.graph_store import AgentGraphStore
from hocket_actors.stores.rollout import TurnEnd, TurnStart
from hocket_actors.stores.storage import EdgeStatus
from hocket_actors.stores.thread_store import RolloutWriter, ThreadStore

AGENT = Agent("t1-1", "/root/a", "t0-0", 1, "default", Version.V2)
DONE = Status(State.COMPLETED, "done")
OPEN, CLOSED = EdgeStatus


@pytest.fixture(params=["disk", "memory"])
async def storage(request, tmp_path):
    if request.param == "memory":
        yield MemoryDisk().open()
    else:
        async with open_disk_storage(tmp_path) as opened:
            yield opened


def children(edges):
    return [edge.child for edge in edges]


def mail(mail_id, recipient="t1-1", text="hi"):
    return Mail(mail_id, "/root", recipient, MailKind.MESSAGE, text)


async def written(storage):
    store = ThreadStore(storage)
    writer = RolloutWriter(store, await store.create(AGENT))
    await writer.append([TurnStart(1), mail("m"), TurnEnd(1, DONE)], sync=True)
    return store, writer


async def test_a_rollout_reads_back(storage):
    store, _ = await written(storage)
    history = await store.read("t1-1")
    assert (history.agent, history.turns, history.status) == (AGENT, 1, DONE)
    assert history.mail == [mail("m")]
    assert await store.threads() == ["t1-1"]


async def test_a_rollout_is_neither_overwritten_nor_made_up(storage):
    store, _ = await written(storage)
    with pytest.raises(StoreError, match="already has a rollout"):
        await store.create(AGENT)
    with pytest.raises(MissingRollout):
        await store.read("t1-2")
    with pytest.raises(MissingRollout):
        storage.rollouts.append("t1-2", b"{}\n", True)
    assert (await store.read("t1-1")).turns == 1


@pytest.mark.parametrize("lost, turn_ended", [(1, True), (9, False)])
async def test_the_tail_is_mended_before_the_next_append(storage, lost, turn_ended):
    store, writer = await written(storage)
    storage.rollouts.truncate("t1-1", writer.size - lost)
    history = await store.read("t1-1")
    assert history.status.state is (State.COMPLETED if turn_ended else State.INTERRUPTED)
    await RolloutWriter(store, history).append([TurnStart(2)], sync=False)
    mended = await store.read("t1-1")
    assert mended.records == (*history.records, TurnStart(2))
    assert mended.ordinals == tuple(range(len(mended.records)))


async def test_a_lagging_index_never_overrules_the_rollout(storage):
    store, writer = await written(storage)
    await writer.save()
    indexed = storage.index.get("t1-1")
    assert await store.is_current("t1-1", indexed[0])
    await writer.append([TurnStart(2)], sync=True)
    assert storage.index.get("t1-1") == indexed
    assert (await store.summary("t1-1")).turns == 2
    assert await store.rebuild_index() == {}
    assert await store.is_current("t1-1", storage.index.get("t1-1")[0])


async def test_descendants_go_by_depth_then_id_and_filter_every_edge(storage):
    graph = AgentGraphStore(storage)
    for parent, child, status in [
        ("20", "22", OPEN),
        ("20", "21", OPEN),
        ("21", "24", OPEN),
        ("22", "23", CLOSED),
        ("20", "25", CLOSED),
        ("25", "26", OPEN),
    ]:
        await graph.upsert(parent, child, status)
    assert children(await graph.children("20")) == ["21", "22", "25"]
    assert children(await graph.descendants("20")) == ["21", "22", "25", "23", "24", "26"]
    assert children(await graph.descendants("20", OPEN)) == ["21", "22", "24"]
    assert children(await graph.descendants("20", CLOSED)) == ["25"]


async def test_a_child_has_one_edge_and_no_edge_closes_a_cycle(storage):
    graph = AgentGraphStore(storage)
    await graph.upsert("a", "c")
    await graph.upsert("b", "c")
    await graph.upsert("c", "d")
    await graph.set_status("missing", CLOSED)
    for parent, child in [("d", "b"), ("b", "b")]:
        with pytest.raises(EdgeCycle):
            await graph.upsert(parent, child)
    assert await graph.children("a") == []
    assert [(edge.parent, edge.child) for edge in storage.edges.all()] == [("b", "c"), ("c", "d")]


async def test_mail_keeps_its_order_and_only_a_request_id_stays_known(storage):
    odd = mail("1", text="'); DROP TABLE mail; -- \x00 \ud800 \u2028")
    asked, table = mail("user:2"), storage.mail
    put = [asked, odd, mail("user:2", "t1-2"), odd, mail("m1-1")]
    assert table.put_all(put) == [True, True, True, False, True]
    table.discard([asked, mail("m1-1"), mail("never stored")])
    assert not table.put(asked)
    assert table.unread() == [odd, mail("user:2", "t1-2")]
    assert (table.recipients("user:2"), table.recipients("m1-1")) == (["t1-1", "t1-2"], [])
