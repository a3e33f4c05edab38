"""The behaviour of Codex's own tests, case by case."""

import inspect

import attrs
import pytest
import trio

from hocket_actors import (
    AlreadyRegistered,
    DepthLimit,
    InvalidRequest,
    MemoryDisk,
    MissingRollout,
    RegisteredLimit,
    Role,
    Settings,
    State,
    StoreError,
    UnknownAgent,
    events,
)
from hocket_actors.identity import join_path, resolve_path
from hocket_actors.registry import Release
from hocket_actors.status import INTERRUPTED, NOT_FOUND, PENDING_INIT, SHUTDOWN
from hocket_actors.stores.graph_store import AgentGraphStore
from hocket_actors.stores.rollout import Meta, encode
from hocket_actors.stores.storage import EdgeStatus, Operation

OPEN, CLOSED = EdgeStatus
STRANGER = "t9-9"

# The name of each case in Codex.
CASES = {
    1: "root_has_expected_name",
    2: "join_builds_child_paths",
    3: "resolve_supports_relative_and_absolute_references",
    4: "invalid_names_and_paths_are_rejected",
    5: "thread_spawn_depth_increments_and_enforces_limit",
    6: "non_thread_spawn_subagents_default_to_depth_zero",
    7: "reservation_drop_releases_slot",
    8: "commit_holds_slot_until_release",
    9: "release_ignores_unknown_thread_id",
    10: "release_is_idempotent_for_registered_threads",
    11: "failed_spawn_keeps_nickname_marked_used",
    12: "agent_nickname_resets_used_pool_when_exhausted",
    13: "released_nickname_stays_used_until_pool_reset",
    14: "register_root_thread_indexes_root_path",
    15: "reserved_agent_path_is_released_when_spawn_fails",
    16: "committed_agent_path_is_indexed_until_release",
    17: "residency_slot_reservation_unloads_oldest_idle_v2_agent",
    18: "interrupted_v2_agent_is_lost_after_residency_eviction",
    19: "local_store_upserts_and_lists_direct_children_with_status_filters",
    20: "local_store_updates_edge_status",
    21: "local_store_lists_descendants_breadth_first_with_status_filters",
    22: "send_input_errors_when_thread_missing",
    23: "get_status_returns_not_found_for_missing_thread",
    24: "get_status_returns_pending_init_for_new_thread",
    25: "subscribe_status_updates_on_shutdown",
    26: "send_inter_agent_communication_without_turn_queues_message_without_triggering_turn",
    27: "ensure_v2_agent_loaded_reloads_registered_unloaded_agent",
    28: "ephemeral_spawn_does_not_persist_agent_graph_edge",
    29: "spawn_agent_respects_legacy_max_threads_alias",
    30: "spawn_agent_releases_slot_after_shutdown",
    31: "spawn_agent_limit_shared_across_clones",
    32: "resume_agent_respects_max_threads_limit",
    33: "resume_agent_releases_slot_after_resume_failure",
    34: "spawn_child_completion_notifies_parent_history",
    35: "completion_watcher_notifies_parent_when_child_is_missing",
    36: "multi_agent_v2_completion_queues_message_for_direct_parent",
    37: "multi_agent_v2_completion_ignores_dead_direct_parent",
    38: "resume_thread_subagent_restores_stored_metadata",
    39: "list_agent_subtree_thread_ids_finds_live_descendants_of_unloaded_root",
    40: "shutdown_agent_tree_closes_live_descendants",
    41: "shutdown_agent_tree_closes_descendants_when_started_at_child",
    42: "resume_closed_child_reopens_open_descendants",
    43: "resume_agent_from_rollout_reads_archived_rollout_path",
    44: "resume_agent_from_rollout_does_not_reopen_v2_descendants",
    45: "resume_agent_from_rollout_does_not_reopen_closed_descendants",
    46: "resume_agent_from_rollout_reopens_open_descendants_after_manager_shutdown",
    47: "resume_agent_from_rollout_uses_edge_data_when_descendant_metadata_source_is_stale",
    48: "resume_agent_from_rollout_skips_descendants_when_parent_resume_fails",
    49: "resume_agent_rejects_when_depth_limit_exceeded",
    50: "wait_agent_returns_not_found_for_missing_agents",
    51: "wait_agent_times_out_when_status_is_not_final",
    52: "wait_agent_clamps_short_timeouts_to_minimum",
}

# Where Hocket differs.
DIFFERENCES = {
    6: "Only the root is at depth 0: there are no review agents",
    11: "No test: there are no nicknames",
    12: "No test: there are no nicknames",
    13: "No test: there are no nicknames",
    18: "The agent comes back (R1, R8)",
    28: "No test: there are no ephemeral threads",
    29: "The limit has one name",
    34: "A result for each turn, and no notice of a shutdown (M1)",
    35: "No test: there is no watcher, as the child posts its own results (M1)",
    36: "The agent that asked gets it too (M1)",
    37: "The result waits for the cold parent (M2)",
    38: "No nickname",
    43: "No test: there are no archives",
}


def test_every_case_is_a_test_or_a_documented_difference():
    assert list(CASES) == list(range(1, 53))
    tests = filter(inspect.isfunction, globals().values())
    marks = [mark for test in tests for mark in getattr(test, "pytestmark", [])]
    tested = {mark.kwargs["case"] for mark in marks if mark.name == "upstream"}
    assert CASES.keys() - tested - DIFFERENCES.keys() == set()


# Paths


@pytest.mark.upstream(case=1)
async def test_the_root_is_named_root(bench):
    async with bench.open() as root:
        assert root.agent.path == "/root"


@pytest.mark.upstream(case=2)
def test_a_name_joins_one_level_down():
    assert join_path("/root/a", "b_2") == "/root/a/b_2"


@pytest.mark.upstream(case=3)
def test_a_relative_reference_nests_and_an_absolute_one_is_kept():
    assert resolve_path("/root/a", "b/c") == "/root/a/b/c"
    assert resolve_path("/root/a", "/root/b") == "/root/b"


@pytest.mark.parametrize("bad", ["Big", "/other/a", "..", ".", "", "a/", "a//b", "root", "a\n"])
@pytest.mark.upstream(case=4)
def test_bad_names_and_paths_are_refused(bad):
    with pytest.raises(InvalidRequest):
        resolve_path("/root", bad)
    with pytest.raises(InvalidRequest):
        join_path("/root", bad)


# The Registry


@pytest.mark.upstream(case=5)
async def test_depth_grows_by_one_up_to_the_limit(bench):
    async with bench.v1(max_depth=1):
        child = await bench.spawn("a")
        assert child.depth == 1
        with pytest.raises(DepthLimit):
            await bench.spawn("b", under=child)


@pytest.mark.upstream(case=6)
async def test_an_agent_that_nobody_spawned_is_at_depth_zero(bench):
    async with bench.v1(max_depth=1) as root:
        assert (root.agent.depth, (await bench.spawn("a")).depth) == (0, 1)


@pytest.mark.upstream(case=7)
async def test_a_dropped_reservation_frees_its_count(bench):
    async with bench.v1(max_registered=1):
        bench.fail(Operation.ROLLOUT_CREATE)
        with pytest.raises(StoreError):
            await bench.spawn("a")
        await bench.spawn("b")
        assert await bench.paths() == ["b"]


@pytest.mark.upstream(case=8)
async def test_a_commit_holds_its_count_until_the_release(bench):
    async with bench.v1(max_registered=1) as root:
        await bench.spawn("a")
        with pytest.raises(RegisteredLimit):
            await bench.spawn("b")
        await root.close("a")
        await bench.spawn("b")


@pytest.mark.upstream(case=9)
async def test_releasing_a_stranger_frees_nothing(bench):
    async with bench.v1(max_registered=1) as root:
        child = await bench.spawn("a")
        await root.tree.registry.ask(Release(attrs.evolve(child, thread=STRANGER)))
        with pytest.raises(RegisteredLimit):
            await bench.spawn("b")


@pytest.mark.upstream(case=10)
async def test_a_second_release_frees_nothing(bench):
    async with bench.v1(max_registered=1) as root:
        await root.close(first := await bench.spawn("a"))
        await bench.spawn("a")
        await root.tree.registry.ask(Release(first))
        assert await bench.paths() == ["a"]
        with pytest.raises(RegisteredLimit):
            await bench.spawn("b")


@pytest.mark.upstream(case=14)
async def test_the_root_is_registered_under_its_path(bench):
    async with bench.open() as root:
        assert (await root.history("/root")).agent == root.agent


@pytest.mark.upstream(case=15)
async def test_a_failed_spawn_frees_its_path(bench):
    async with bench.open() as root:
        bench.fail(Operation.ROLLOUT_CREATE)
        with pytest.raises(StoreError):
            await bench.spawn("a")
        assert await root.status("a") == NOT_FOUND
        assert (await bench.spawn("a")).path == "/root/a"


@pytest.mark.upstream(case=16)
async def test_a_path_resolves_until_its_release(bench):
    async with bench.open() as root:
        child = await bench.spawn("a")
        assert (await root.history("a")).agent == child
        with pytest.raises(AlreadyRegistered):
            await bench.spawn("a")
        await root.close(child)
        with pytest.raises(UnknownAgent):
            await root.history("a")


# Residency


@pytest.mark.upstream(case=17)
async def test_a_reservation_unloads_the_oldest_idle_agent(bench):
    async with bench.open(capacity=2) as root:
        for name in "abc":
            await bench.spawn(name)
        listed = [(one.agent.path, one.loaded) for one in await root.list_agents(cold=True)]
        assert listed == [("/root", True), ("/root/a", False), ("/root/b", True), ("/root/c", True)]


@pytest.mark.upstream(case=18)
async def test_an_interrupted_agent_comes_back_after_its_eviction(bench):
    async with bench.open(capacity=1) as root:
        await root.interrupt(await bench.spawn("a", "block"))
        await bench.rest()
        await bench.spawn("b")
        await root.load("a")
        assert (await bench.paths(), await root.status("a")) == (["a"], INTERRUPTED)


# The graph


async def graph_of(*edges):
    graph = AgentGraphStore(MemoryDisk().open())
    for parent, child, status in edges:
        await graph.upsert(str(parent), str(child), status)
    return graph


async def by_filter(listing, top):
    return [
        [int(edge.child) for edge in await listing(str(top), status)]
        for status in (None, OPEN, CLOSED)
    ]


@pytest.mark.upstream(case=19)
async def test_children_are_listed_by_id_and_status():
    graph = await graph_of((1, 3, CLOSED), (1, 2, OPEN))
    assert await by_filter(graph.children, 1) == [[2, 3], [2], [3]]


@pytest.mark.upstream(case=20)
async def test_an_edge_can_be_closed():
    graph = await graph_of((1, 2, OPEN))
    await graph.set_status("2", CLOSED)
    assert await by_filter(graph.children, 1) == [[2], [], [2]]


@pytest.mark.upstream(case=21)
async def test_descendants_are_listed_by_depth_and_status():
    graph = await graph_of(
        *[(20, 22, OPEN), (20, 21, OPEN), (21, 24, OPEN)],
        *[(22, 23, CLOSED), (20, 25, CLOSED), (25, 26, CLOSED)],
    )
    everyone = [21, 22, 25, 23, 24, 26]
    assert await by_filter(graph.descendants, 20) == [everyone, [21, 22, 24], [25, 26]]


# Control


@pytest.mark.upstream(case=22)
async def test_mail_to_an_unknown_thread_is_refused(bench):
    async with bench.v1() as root:
        with pytest.raises(UnknownAgent):
            await root.follow_up(STRANGER, "hello")


@pytest.mark.upstream(case=23)
async def test_an_unknown_thread_is_not_found(bench):
    async with bench.open() as root:
        assert await root.status(STRANGER) == NOT_FOUND


@pytest.mark.upstream(case=24)
async def test_a_new_thread_is_pending(bench):
    async with bench.open() as root:
        assert await root.status("/root") == PENDING_INIT


@pytest.mark.upstream(case=25)
async def test_a_watcher_sees_the_shutdown(bench):
    async def watch():
        assert await root.wait("a") == {"a": SHUTDOWN}

    async with bench.v1() as root, trio.open_nursery() as nursery:
        await root.interrupt(await bench.spawn("a", "block"))
        nursery.start_soon(watch)
        await bench.rest()
        await root.close("a")


@pytest.mark.upstream(case=26)
async def test_queue_only_mail_starts_no_turn(bench):
    async with bench.open() as root:
        await root.send(await bench.spawn("a"), "note")
        await bench.rest()
        history = await root.history("a")
        assert (history.turns, [mail.text for mail in history.mail]) == (1, ["hello"])
        assert [mail.text for mail in await root.unread("a")] == ["note"]


@pytest.mark.upstream(case=27)
async def test_a_cold_agent_is_loaded_again_and_takes_mail(bench):
    async with bench.open() as root:
        child = await bench.spawn("a")
        await root.unload(child)
        assert await bench.paths() == []
        await root.load(child)
        assert (await root.list_agents("a"))[0].agent == child
        await root.follow_up(child, "again")
        assert (await root.wait(child))[child].text == "AGAIN"


@pytest.mark.upstream(case=29)
async def test_the_root_is_not_counted(bench):
    async with bench.v1(max_registered=1):
        await bench.spawn("a")
        with pytest.raises(RegisteredLimit, match="max_registered is 1"):
            await bench.spawn("b")


@pytest.mark.upstream(case=30)
async def test_a_shutdown_makes_room(bench):
    async with bench.v1(max_registered=1) as root:
        await root.close(await bench.spawn("a", "block"))
        await bench.spawn("b")
        assert await bench.paths() == ["b"]


@pytest.mark.upstream(case=31)
async def test_all_handles_share_one_limit(bench):
    async with bench.v1(max_registered=1) as root:
        await root.spawn("a", "hello")
        with pytest.raises(RegisteredLimit):
            await bench.acting_as(root.agent).spawn("b", "hello")


@pytest.mark.upstream(case=32)
async def test_a_resume_respects_the_limit(bench):
    async with bench.v1(max_registered=1) as root:
        await root.close(closed := await bench.spawn("a"))
        await bench.spawn("b")
        with pytest.raises(RegisteredLimit):
            await root.resume(closed)
        assert bench.edge(closed) is CLOSED


@pytest.mark.upstream(case=33)
async def test_a_failed_resume_takes_no_room(bench):
    async with bench.v1(max_registered=1) as root:
        with pytest.raises(MissingRollout):
            await root.resume(STRANGER)
        assert await root.status(STRANGER) == NOT_FOUND
        await bench.spawn("a")


@pytest.mark.upstream(case=34)
async def test_a_v1_parent_gets_each_result_and_no_notice_of_a_shutdown(bench):
    async with bench.v1() as root:
        await root.follow_up(await bench.spawn("a"), "again")
        await bench.rest()
        await root.close("a")
        await root.read_mail()
        assert [mail.text for mail in (await root.history("/root")).mail] == ["HELLO", "AGAIN"]


@pytest.mark.upstream(case=36)
async def test_a_result_goes_to_the_direct_parent_and_starts_no_turn(bench):
    async with bench.open() as root:
        child, grandchild = await bench.chain("c", "g")
        await root.follow_up(grandchild, "for root")
        await bench.rest()
        assert [mail.text for mail in await root.unread(child)] == ["HELLO", "FOR ROOT"]
        assert [mail.sender for mail in await root.unread("/root")] == ["/root/c", "/root/c/g"]
        assert (await root.history(child)).turns == 1


@pytest.mark.upstream(case=37)
async def test_a_cold_parent_keeps_its_result_and_nobody_else_is_told(bench):
    async with bench.open() as root:
        child, grandchild = await bench.chain("c", "g")
        await bench.acting_as(child).read_mail()
        assert await root.unload(child) is None
        await bench.acting_as(child).follow_up(grandchild, "late")
        await bench.rest()
        assert await bench.paths() == ["c/g"]
        assert [mail.text for mail in await root.unread(child)] == ["LATE"]
        assert [mail.sender for mail in await root.unread("/root")] == ["/root/c"]


@pytest.mark.upstream(case=38)
async def test_a_resume_restores_the_path_and_the_role(bench):
    async with bench.v1(settings=Settings({"critic": Role("Find fault.")})) as root:
        await root.close(child := await bench.spawn("a", role="critic"))
        (back,) = (await root.resume(child.thread)).agents
        assert (back, back.path, back.role) == (child, "/root/a", "critic")


@pytest.mark.upstream(case=39)
async def test_the_loaded_descendants_of_a_cold_agent_are_found_without_the_graph(bench):
    async with bench.open(idle_mail="parks") as root:
        parent, _, _ = await bench.chain("p", "c", "g")
        assert await root.unload(parent) is None
        bench.fail(Operation.GRAPH_LIST)
        assert [one.loaded for one in await root.list_agents("p", cold=True)] == [False, True, True]
        await root.close(parent)
        assert await bench.paths(cold=True) == []


@pytest.mark.upstream(case=40)
async def test_a_close_takes_the_descendants_and_only_its_own_edge(bench):
    async with bench.v1() as root:
        agents = await bench.chain("p", "c", "g")
        await root.close("p")
        assert [await root.status(agent) for agent in agents] == [NOT_FOUND] * 3
        assert [bench.edge(agent) for agent in agents] == [CLOSED, OPEN, OPEN]


@pytest.mark.upstream(case=41)
async def test_each_agent_is_shut_down_once(bench):
    async with bench.v1() as root:
        parent, child, grandchild = await bench.chain("p", "c", "g")
        await root.close(child)
        await root.close(parent)
        stopped = [event.agent for event in bench.seen(events.SessionStopped)]
        assert stopped == [child, grandchild, parent]


@pytest.mark.upstream(case=42)
async def test_a_closed_child_comes_back_with_its_open_descendants(bench):
    async with bench.v1() as root:
        _, child, _ = await bench.chain("p", "c", "g")
        await root.close(child)
        await root.resume(child)
        assert await bench.paths() == ["p", "p/c", "p/c/g"]
        assert bench.edge(child) is OPEN


@pytest.mark.upstream(case=44)
async def test_a_resume_loads_no_v2_descendant(bench):
    async with bench.open() as root:
        parent, _, _ = await bench.chain("p", "c", "g")
        await root.close(parent)
        await root.resume(parent)
        assert await bench.paths() == ["p"]
        assert await bench.paths(cold=True) == ["p", "p/c", "p/c/g"]


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.upstream(case=45)
async def test_a_resume_leaves_closed_descendants_closed(bench, version):
    async with bench.v1(version=version) as root:
        parent, child, _ = await bench.chain("p", "c", "g")
        await root.close(child)
        await root.close(parent)
        await root.resume(parent)
        assert (await bench.paths(cold=True), bench.edge(child)) == (["p"], CLOSED)


@pytest.mark.upstream(case=46)
async def test_a_restart_brings_back_the_open_descendants(bench):
    async with bench.v1():
        await bench.chain("p", "c", "g")
    async with bench.v1():
        assert await bench.paths() == ["p", "p/c", "p/c/g"]


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.upstream(case=47)
async def test_an_edge_overrules_the_parent_and_depth_in_a_rollout(bench, version):
    async with bench.v1(version=version):
        child, grandchild = await bench.chain("c", "g")
    stale = attrs.evolve(grandchild, parent=STRANGER, depth=99)
    bench.disk.rollouts.files[grandchild.thread].data = encode([Meta(stale)], 0)
    async with bench.v1() as root:
        assert (root.resumed.agents[-1].parent, root.resumed.agents[-1].depth) == (child.thread, 2)


@pytest.mark.upstream(case=48)
async def test_a_child_that_fails_is_skipped_with_its_subtree(bench):
    async with bench.v1() as root:
        parent, child, _ = await bench.chain("p", "c", "g")
        await root.close(parent)
        del bench.disk.rollouts.files[child.thread]
        resumed = await root.resume(parent)
        assert [skip.thread for skip in resumed.skipped] == [child.thread]
        assert await bench.paths() == ["p"]


# The tools


@pytest.mark.upstream(case=49)
async def test_a_caller_at_the_depth_limit_cannot_resume_and_nothing_is_read(bench):
    async with bench.v1(max_depth=1):
        child = await bench.spawn("a")
        bench.fail(Operation.ROLLOUT_READ)
        with pytest.raises(DepthLimit):
            await bench.acting_as(child).resume(STRANGER)
        assert bench.faults[Operation.ROLLOUT_READ]


@pytest.mark.upstream(case=50)
async def test_a_wait_for_unknown_agents_ends_at_once(bench, autojump_clock):
    async with bench.v1() as root:
        assert await root.wait(STRANGER, "t9-8") == {STRANGER: NOT_FOUND, "t9-8": NOT_FOUND}
        assert trio.current_time() == 0


@pytest.mark.upstream(case=51)
async def test_a_wait_times_out_while_the_status_is_not_final(bench, autojump_clock):
    async with bench.v1() as root:
        await root.interrupt(await bench.spawn("a", "block"))
        assert await root.wait("/root", "a") == {}
        assert (trio.current_time(), (await root.status("a")).state) == (30, State.INTERRUPTED)


@pytest.mark.parametrize("asked, waited", [(0.01, 10), (1e9, 3600)])
@pytest.mark.upstream(case=52)
async def test_a_timeout_is_clamped(bench, autojump_clock, asked, waited):
    async with bench.v1() as root:
        assert await root.wait("/root", timeout=asked) == {}
        assert trio.current_time() == waited
