"""The rules of docs/rules.md that need a fault, a stall or a restart to be seen."""

import contextlib
import re
import sys
from pathlib import Path

import attrs
import pytest
import trio

from hocket_actors import (
    Agent,
    AlreadyRegistered,
    Mail,
    MailKind,
    MissingRollout,
    NoSlot,
    OutcomeUnknown,
    Role,
    Settings,
    State,
    StoreError,
    UnknownAgent,
    events,
)
from hocket_actors.mailbox import Post
from hocket_actors.registry import ReserveChild
from hocket_actors.status import INTERRUPTED, NOT_FOUND
from hocket_actors.stores.memory import STALL_SECONDS, Fault
from hocket_actors.stores.rollout import Meta, encode
from hocket_actors.stores.storage import Edge, EdgeStatus, Operation

OPEN, CLOSED = EdgeStatus

# What checks each rule, besides the invariants that are named here:
#   model      the state machine, which compares the actors with the sequential model
#   marked     pytest tests/actors -m 'rule(id="XN")', for the rule XN
#   a number   pytest tests/actors -m 'upstream(case=N)'
#   test_...   pytest tests/actors -k test_...
HELD_BY = {
    "G1": "19 20 21",
    "G2": "sound-graph test_a_child_has_one_edge",
    "G3": "sound-rollouts test_a_child_has_one_edge",
    "G4": "19 21",
    "G5": "actors-agree test_descendants_go_by_depth",
    "G6": "sound-rollouts marked",
    "G7": "marked",
    "R1": "no-leak marked 27",
    "R2": "model marked",
    "R3": "safe-eviction no-aborted-turn marked",
    "R4": "safe-eviction marked",
    "R5": "current-settings test_a_reload_takes",
    "R6": "one-session marked",
    "R7": "no-false-refusal v1-needs-resume test_a_refusal_names",
    "R8": "capacity status-kept marked",
    "R9": "no-needless-sparing test_parked_mail",
    "M1": "model no-lost-mail test_a_job_that_waited test_a_result_goes_once marked 26 36",
    "M2": (
        "no-lost-mail durable no-doubled-mail mail-in-order no-stranded-mail marked "
        "test_no_acknowledged_mail"
    ),
    "M3": "no-missed-wake-up no-empty-turn no-stranded-mail marked",
    "M4": "no-stale-step turn-ends-once test_a_refresh_affects",
    "M5": "depth-limit registered-limit running-limit marked test_each_limit",
    "M6": "one-identity fresh-ids test_a_delivered_request test_a_second_close marked",
    "M7": "bounded-wait no-late-write marked test_a_stuck_disk",
    "V1": "depth-limit 49",
    "V2": "marked",
    "V3": "marked 33",
    "V4": "actors-agree 42 45",
    "V5": "model marked",
    "T1": "quiet-restart test_a_lost_graph",
    "T2": "marked 46 47",
    "T3": "follows-edges marked 48",
    "T4": "quiet-restart marked 44",
    "T5": "follows-edges marked",
    "F1": "marked test_bad_requests",
    "F2": "sound-rollouts actors-agree marked",
    "F3": "marked test_a_second_process test_a_rollout_that_names_no_version",
    "F4": "status-kept index-kept-up test_an_old_index test_reindex",
}


def texts(mail):
    return [one.text for one in mail]


def test_every_rule_names_tests_that_exist():
    here = Path(__file__).parent
    source = "".join(path.read_text() for path in here.glob("test_*.py"))
    page = (here.parents[1] / "docs" / "rules.md").read_text()
    assert re.findall(r"^- \*\*([A-Z]\d)", page, re.MULTILINE) == list(HELD_BY)
    assert len(HELD_BY) == 37
    for rule, checks in HELD_BY.items():
        names = checks.split()
        wanted = [f"def {name}" for name in names if name.startswith("test_")]
        wanted += [f"upstream(case={name})" for name in names if name.isdigit()]
        if "marked" in names:
            wanted.append(f'rule(id="{rule}")')
        assert wanted and all(text in source for text in wanted), rule


@pytest.mark.rule(id="G6")
async def test_closing_keeps_the_history_and_finishing_keeps_the_edge(bench):
    async with bench.open() as root:
        child = await bench.spawn("a", "fail")
        assert bench.edge(child) is OPEN
        before = await root.history(child)
        await root.close(child)
        assert (bench.edge(child), await root.history(child)) == (CLOSED, before)


@pytest.mark.rule(id="G7")
async def test_the_graph_holds_no_content_and_a_rollout_no_edge_status(bench):
    async with bench.open() as root:
        child = await bench.spawn("a")
        (edge,) = await root.tree.graph.children(root.agent.thread)
        assert attrs.astuple(edge) == (root.agent.thread, child.thread, OPEN)
        summary = await root.tree.store.summary(child.thread)
        await root.close(child)
        assert await root.tree.store.summary(child.thread) == summary


@pytest.mark.rule(id="R1")
async def test_a_failed_load_returns_its_slot(bench):
    async with bench.open(capacity=1) as root:
        await root.unload(await bench.spawn("a"))
        bench.fail(Operation.ROLLOUT_READ)
        with pytest.raises(StoreError):
            await root.send("a", "refused")
        assert (await bench.paths(), await root.unread("a")) == ([], ())
        await root.load("a")
        assert await bench.paths() == ["a"]


@pytest.mark.parametrize("idle_mail, send", [("blocks", "follow_up"), ("parks", "send")])
@pytest.mark.rule(id="R2")
async def test_a_send_touches_and_an_eviction_changes_nothing_stored(bench, idle_mail, send):
    async with bench.open(capacity=2, idle_mail=idle_mail) as root:
        await bench.spawn("a")
        victim = await bench.spawn("b")
        before = await root.history("b")
        await getattr(root, send)("a", "again")
        await bench.rest()
        await bench.spawn("c")
        assert await bench.paths() == ["a", "c"]
        assert (await root.history("b"), bench.edge(victim)) == (before, OPEN)


@pytest.mark.rule(id="R3")
async def test_a_sender_waits_for_an_eviction_and_loads_again(bench, autojump_clock):
    async with bench.open(patience=10 * STALL_SECONDS) as root:
        await bench.spawn("a")
        bench.fail(Operation.ROLLOUT_SYNC, Fault.STALL)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(root.unload, "a")
            await bench.rest()
            await root.follow_up("a", "late")
        assert (await root.wait("a"))["a"].text == "LATE"
        assert [event.behind for event in bench.seen(events.CallerWaited)] == ["eviction"]


@pytest.mark.rule(id="R4")
async def test_an_agent_that_cannot_be_saved_stays(bench):
    async with bench.open(capacity=1):
        await bench.spawn("a")
        bench.fail(Operation.ROLLOUT_SYNC)
        with pytest.raises(NoSlot, match="/root/a could not be saved"):
            await bench.spawn("b")
        assert await bench.paths(cold=True) == await bench.paths() == ["a"]


@pytest.mark.rule(id="R6")
async def test_two_loads_share_one_slot_and_outlive_the_first_caller(bench, autojump_clock):
    async def impatient():
        with trio.move_on_after(1):
            await root.load("a")

    async with bench.open(capacity=1, patience=10 * STALL_SECONDS) as root:
        await root.unload(await bench.spawn("a"))
        bench.events.clear()
        bench.fail(Operation.ROLLOUT_READ, Fault.STALL)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(impatient)
            await bench.rest()
            await root.load("a")
        assert len(bench.seen(events.SessionStarted)) == len(bench.seen(events.SlotReserved)) == 1
        assert await root.unload("a") is None


@pytest.mark.rule(id="R8")
async def test_the_last_status_survives_eviction_and_restart(bench):
    async with bench.open(capacity=1) as root:
        await bench.spawn("a", "fail")
        await bench.spawn("b", "block")
        assert (await root.status("a")).state is State.ERRORED
    async with bench.open() as root:
        assert (await root.status("a")).state is State.ERRORED
        assert await root.status("b") == INTERRUPTED


@pytest.mark.rule(id="M1")
async def test_mail_that_a_limit_refuses_is_not_stored(bench):
    async with bench.open(capacity=1) as root:
        await bench.spawn("a")
        await bench.spawn("b", "block")
        for send in (root.send, root.follow_up):
            with pytest.raises(NoSlot):
                await send("a", "refused")
        assert await root.unread("a") == ()


@pytest.mark.parametrize("fault", [Fault.FAIL, Fault.TEAR, Fault.UNSYNCED, Fault.ZEROS])
@pytest.mark.parametrize("append", [0, 1], ids=["turn start", "turn end"])
@pytest.mark.rule(id="M2")
async def test_a_failed_append_is_made_again_once(bench, autojump_clock, fault, append):
    async with bench.open() as root:
        await bench.spawn("a")
        bench.fail(Operation.ROLLOUT_APPEND, fault, after=append)
        await root.follow_up("a", "again")
        await root.wait("a")
        history = await root.history("a")
        assert (texts(history.mail), history.ordinals) == (["hello", "again"], tuple(range(7)))
        told = [*await root.unread("/root"), *(await root.history("/root")).mail]
        assert texts(told) == ["HELLO", "AGAIN"]


@pytest.mark.rule(id="M2")
async def test_a_reload_skips_mail_that_is_in_the_history(bench):
    async with bench.open():
        bench.fail(Operation.MAIL_DISCARD)
        await bench.spawn("a")
    assert "hello" in texts(bench.disk.mail.unread())
    async with bench.open() as root:
        await root.load("a")
        await bench.rest()
        assert ((await root.history("a")).turns, await root.unread("a")) == (1, ())


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.rule(id="M2")
async def test_a_result_is_sent_again_after_a_crash_and_only_once(bench, autojump_clock, version):
    with trio.CancelScope() as process:
        async with bench.open(version=version):
            bench.fail(Operation.MAIL_PUT, Fault.STALL, after=1)
            await bench.spawn("a")
            process.cancel()
    assert bench.disk.mail.unread() == []
    for expected in (["HELLO"], []):
        async with bench.open() as root:
            assert texts(await root.read_mail()) == expected


@pytest.mark.rule(id="M2")
async def test_the_resume_lists_who_has_trigger_mail_and_a_load_runs_it(bench):
    async with bench.open() as root:
        await bench.spawn("idle")
        await root.follow_up(child := await bench.spawn("a", "block"), "later")
    async with bench.open() as root:
        assert root.resumed.waiting == (child,)
        await root.load(child)
        assert (await root.wait(child))[child].text == "LATER"


@pytest.mark.rule(id="M3")
async def test_a_wait_outlasts_the_eviction_of_its_target(bench):
    async def wait():
        assert (await root.wait("a"))["a"].text == "AGAIN"

    async with bench.open() as root, trio.open_nursery() as nursery:
        await root.interrupt(await bench.spawn("a", "block"))
        nursery.start_soon(wait)
        await bench.rest()
        assert await root.unload("a") is None
        await bench.rest()
        await root.follow_up("a", "again")


@pytest.mark.rule(id="M5")
async def test_the_v2_wait_reads_nothing_and_a_list_matches_whole_names(bench, autojump_clock):
    async with bench.open() as root:
        assert not await root.wait_for_mail()
        await bench.chain("a", "b")
        await bench.spawn("a_b")
        assert await root.wait_for_mail()
        assert len(await root.unread("/root")) == 2
        assert [one.agent.path for one in await root.list_agents("a")] == ["/root/a", "/root/a/b"]


@pytest.mark.rule(id="M6")
async def test_a_path_is_reserved_once_and_a_retry_survives_a_restart(bench, autojump_clock):
    async with bench.open() as root:
        bench.fail(Operation.ROLLOUT_CREATE, Fault.STALL)
        with pytest.raises(OutcomeUnknown):
            await root.spawn("a", "hello", request_id="once")
        with pytest.raises(AlreadyRegistered):
            await root.spawn("a", "hello")
        await trio.sleep(STALL_SECONDS)
    async with bench.open() as root:
        assert await root.spawn("a", "hello", request_id="once") == root.resumed.agents[1]
        assert len(bench.disk.rollouts.files) == 2


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.rule(id="M6")
async def test_an_agent_that_a_resume_left_out_keeps_its_path(bench, version):
    async with bench.open(version=version) as root:
        closed = await bench.spawn("a")
        await root.close(closed)
        owner = await bench.spawn("a")
    bench.fail(Operation.GRAPH_LIST)
    async with bench.open() as root:
        assert await bench.paths(cold=True) == []
        with pytest.raises(AlreadyRegistered, match=f"taken by {owner.thread}"):
            await root.spawn("a", "hello")
        with pytest.raises(AlreadyRegistered, match=f"taken by {owner.thread}"):
            await root.resume(closed)
        await bench.spawn("b")
        await root.resume(owner)
        await root.close(owner)
        heir = await bench.spawn("a")
        await root.send(heir, "kept")
    async with bench.open() as root:
        assert heir in root.resumed.agents
        assert not root.resumed.skipped
        assert texts(await root.unread("a")) == ["kept"]


@pytest.mark.rule(id="M6")
async def test_a_path_is_not_given_away_while_its_owner_is_being_resumed(bench, autojump_clock):
    async with bench.open() as root:
        parent, child = await bench.chain("a", "x")
        await root.close(parent)
        bench.fail(Operation.GRAPH_LIST, Fault.STALL, after=3)
        with trio.move_on_after(1):
            await root.resume(parent)
        with pytest.raises(AlreadyRegistered, match=f"taken by {child.thread}"):
            await bench.spawn("x", under=parent)
        await trio.sleep(STALL_SECONDS)
        assert await bench.paths(cold=True) == ["a", "a/x"]


@pytest.mark.parametrize("graph_fails", [False, True])
@pytest.mark.rule(id="M6")
async def test_a_slow_resume_yields_to_a_namesake_that_came_meanwhile(
    bench, autojump_clock, graph_fails
):
    async with bench.open() as root:
        parent, closed = await bench.chain("a", "x")
        await root.close(closed)
        bench.fail(Operation.ROLLOUT_READ, Fault.STALL, after=2)
        with trio.move_on_after(1) as waiting:
            await root.resume(closed)
        assert waiting.cancelled_caught
        heir = await bench.spawn("x", under=parent)
        await root.close(parent)
        if graph_fails:
            bench.fail(Operation.GRAPH_LIST)
        await trio.sleep(STALL_SECONDS)
        assert (bench.edge(closed), bench.edge(heir)) == (CLOSED, OPEN)
        assert await bench.paths(cold=True) == ["a/x"] * graph_fails


@pytest.mark.rule(id="M6")
async def test_a_resume_that_may_yet_fail_gives_its_agent_no_children(bench, autojump_clock):
    async with bench.open() as root:
        parent = await bench.spawn("a")
        await root.close(parent)
        bench.fail(Operation.GRAPH_LIST, Fault.STALL, after=1)
        with trio.move_on_after(1) as waiting:
            await root.resume(parent)
        assert waiting.cancelled_caught
        with pytest.raises(UnknownAgent):
            await bench.spawn("x", under=parent)


@pytest.mark.rule(id="M6")
async def test_no_edge_is_opened_while_the_owner_of_its_path_is_unknown(bench):
    async with bench.open() as root:
        closed = await bench.spawn("a")
        await root.close(closed)
        bench.fail(Operation.GRAPH_LIST)
        (skip,) = (await root.resume(closed)).skipped
        assert "its edge is unchanged" in skip.reason
        assert bench.edge(closed) is CLOSED
        bench.fail(Operation.GRAPH_LIST)
        with pytest.raises(StoreError):
            await root.spawn("b", "hello")
        assert await bench.paths(cold=True) == ["a"]


@pytest.mark.rule(id="M6")
async def test_an_agent_whose_history_is_lost_keeps_no_path(bench):
    async with bench.open():
        lost = await bench.spawn("a")
    del bench.disk.rollouts.files[lost.thread]
    async with bench.open():
        assert (await bench.spawn("a")).thread != lost.thread


@pytest.mark.rule(id="M7")
async def test_a_stuck_send_can_be_retried_by_request_id(bench, autojump_clock):
    async with bench.open(patience=5) as root:
        await bench.spawn("a")
        bench.fail(Operation.MAIL_PUT, Fault.STALL)
        with pytest.raises(OutcomeUnknown):
            await root.send("a", "note", request_id="1")
        assert trio.current_time() == 5
        await trio.sleep(STALL_SECONDS)
        await root.send("a", "note", request_id="1")
        assert texts(await root.unread("a")) == ["note"]


@pytest.mark.rule(id="M7")
async def test_a_stuck_session_stays_counted_and_is_not_loaded_twice(bench, autojump_clock):
    async with bench.open(capacity=1) as root:
        child = await bench.spawn("a")
        bench.fail(Operation.ROLLOUT_SYNC, Fault.STALL)
        for error, call in [
            (OutcomeUnknown, root.close(child)),
            (NoSlot, root.spawn("b", "hello")),
            (OutcomeUnknown, root.resume(child)),
        ]:
            with pytest.raises(error):
                await call
        assert [event.agent for event in bench.seen(events.SessionStarted)].count(child) == 1


@pytest.mark.parametrize(
    "stuck", [Operation.MAIL_LIST, Operation.ROLLOUT_READ, Operation.GRAPH_LIST]
)
@pytest.mark.rule(id="M7")
async def test_opening_gives_up_on_a_stuck_store(bench, autojump_clock, stuck):
    async with bench.open():
        await bench.spawn("a")
    bench.fail(stuck, Fault.STALL)
    with pytest.raises(OutcomeUnknown, match="no progress for 30 s"):
        async with bench.open():
            pass
    assert trio.current_time() == 30
    async with bench.open():
        assert await bench.paths(cold=True) == ["a"]


@pytest.mark.rule(id="M7")
async def test_a_slow_resume_that_makes_progress_is_not_cut_off(bench, autojump_clock):
    async with bench.v1():
        await bench.chain(*"abcde")
    bench.faults[Operation.GRAPH_LIST] = [Fault.STALL] * 10
    async with bench.v1(patience=3 * STALL_SECONDS) as root:
        assert trio.current_time() > 3 * STALL_SECONDS
        await trio.sleep(10 * STALL_SECONDS)
        assert len(await root.list_agents()) == 6


@pytest.mark.rule(id="V2")
async def test_resuming_a_loaded_agent_only_returns_its_status(bench):
    async with bench.v1() as root:
        child = await bench.spawn("a")
        bench.fail(Operation.ROLLOUT_READ)
        resumed = await root.resume(child)
        assert (resumed.status.text, resumed.agents) == ("HELLO", ())


@pytest.mark.rule(id="V3")
async def test_a_missing_rollout_leaves_the_agent_closed(bench):
    async with bench.v1() as root:
        await root.close(child := await bench.spawn("a"))
        del bench.disk.rollouts.files[child.thread]
        with pytest.raises(MissingRollout):
            await root.resume(child)
        assert (await root.status(child), bench.edge(child)) == (NOT_FOUND, CLOSED)


@pytest.mark.rule(id="V5")
async def test_an_agent_is_resumed_under_its_stored_parent(bench):
    async with bench.v1() as root:
        parent, child = await bench.chain("p", "c")
        await root.close(child)
        await root.resume(child)
        assert await root.tree.graph.children(parent.thread, OPEN) != []
        assert await bench.paths() == ["p", "p/c"]


@pytest.mark.rule(id="T2")
async def test_the_walk_is_breadth_first_and_passes_through_a_loaded_child(bench):
    async with bench.v1() as root:
        top, a, deep = await bench.chain("top", "a", "deep")
        b = await bench.spawn("b", under=top)
        await root.close(top)
        await root.resume(a)
        assert (await root.resume(top)).agents == (top, a, b, deep)


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.rule(id="T2")
async def test_a_chain_deeper_than_the_recursion_limit_resumes(bench, version):
    depth = sys.getrecursionlimit() + 1
    async with bench.open(version=version) as root:
        parent = root.agent
    for number in range(1, depth + 1):
        child = Agent(f"t1-{number}", f"/root/a{number}", parent.thread, version=parent.version)
        bench.disk.rollouts.create(child.thread, encode([Meta(child)], 0))
        bench.disk.edges.put(Edge(parent.thread, child.thread, OPEN))
        parent = child
    async with bench.open(max_depth=depth, max_registered=depth) as root:
        assert root.resumed.agents[-1].depth == depth


@pytest.mark.rule(id="T3")
async def test_a_failed_listing_skips_only_those_children(bench):
    async with bench.v1():
        a, _ = await bench.chain("a", "x")
        await bench.chain("b", "y")
    bench.fail(Operation.GRAPH_LIST, after=3)
    async with bench.v1() as root:
        assert await bench.paths() == ["a", "b", "b/y"]
        assert [skip.thread for skip in root.resumed.skipped] == [a.thread]


@pytest.mark.rule(id="T3")
async def test_a_child_past_the_depth_limit_is_skipped_with_its_reason(bench):
    async with bench.v1():
        _, b, _ = await bench.chain("a", "b", "c")
    async with bench.v1(max_depth=1) as root:
        (skip,) = root.resumed.skipped
        assert (skip.thread, "max_depth" in skip.reason) == (b.thread, True)
        assert (await bench.paths(), bench.edge(b)) == (["a"], OPEN)


@pytest.mark.rule(id="T4")
async def test_a_v2_tree_comes_back_cold_with_its_roles(bench):
    settings = Settings({"critic": Role("Find fault.")})
    async with bench.open(settings=settings):
        child = await bench.spawn("b", under=await bench.spawn("a"), role="critic")
    async with bench.open(settings=settings) as root:
        assert (await bench.paths(), root.resumed.agents[-1]) == ([], child)


@pytest.mark.parametrize("failing", [Operation.MAIL_PUT, Operation.GRAPH_PUT])
@pytest.mark.rule(id="T5")
async def test_a_spawn_that_fails_half_way_is_never_discovered(bench, failing):
    async with bench.open() as root:
        bench.fail(failing)
        with pytest.raises(StoreError):
            await bench.spawn("a")
        with pytest.raises(UnknownAgent):
            await root.send("a", "hello")
    async with bench.open():
        assert (await bench.paths(cold=True), len(bench.disk.rollouts.files)) == ([], 2)


@pytest.mark.rule(id="F1")
async def test_a_spawn_that_is_refused_evicts_nobody(bench):
    async with bench.open(capacity=1):
        await bench.spawn("a")
        await bench.spawn("b")
        with pytest.raises(AlreadyRegistered):
            await bench.spawn("a")
        assert await bench.paths() == ["b"]


@pytest.mark.rule(id="F2")
async def test_a_close_that_cannot_write_its_edge_changes_nothing(bench):
    async with bench.open() as root:
        child = await bench.spawn("a", "block")
        bench.fail(Operation.GRAPH_PUT)
        with pytest.raises(StoreError):
            await root.close(child)
        assert ((await root.status(child)).state, bench.edge(child)) == (State.RUNNING, OPEN)


@pytest.mark.rule(id="F3")
async def test_a_power_cut_at_any_byte_of_an_unsynced_write_loses_no_mail(bench):
    async def chatter(turn):
        await turn.record(turn.step, "unsynced")
        await trio.sleep_forever()

    with trio.CancelScope() as process:
        async with bench.open(chatter) as root:
            await root.send(child := await bench.spawn("a"), "note")
            process.cancel()
    file = bench.disk.rollouts.files[child.thread]
    assert len(file.data) > file.synced
    for size in range(file.synced, len(file.data) + 1):
        bench.disk.rollouts.files[child.thread] = attrs.evolve(
            file, data=file.data[:size], changes=size
        )
        async with bench.open() as root:
            await root.load(child)
            assert await root.status(child) == INTERRUPTED
            assert texts([*(await root.history(child)).mail, *await root.unread(child)]) == [
                "hello",
                "note",
            ]


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.rule(id="M2")
async def test_a_turn_that_a_resume_starts_finds_the_whole_tree(bench, version):
    async def look(turn):
        return (await turn.status("/root/c")).text

    async with bench.open(version=version) as root:
        for name in "abc":
            await bench.spawn(name)
        await root.prompt("block")
        await bench.rest()
        await root.prompt("look")
    async with bench.open(look) as root:
        assert (await root.wait("/root"))["/root"].text == "HELLO"


@pytest.mark.rule(id="M7")
async def test_senders_cannot_starve_a_close(bench):
    async def chat(times):
        with contextlib.suppress(UnknownAgent):
            for _ in range(times):
                await root.send(child, "hello")
            pytest.fail("the close never got its turn")

    async with bench.open() as root:
        child = await bench.spawn("a")
        async with trio.open_nursery() as nursery:
            for _ in range(6):
                nursery.start_soon(chat, 30)
                for _ in range(3):
                    await trio.lowlevel.checkpoint()
            await root.close(child)
        assert "close" in {event.behind for event in bench.seen(events.CallerWaited)}


@pytest.mark.rule(id="M6")
async def test_spawns_read_no_siblings_once_a_resume_is_over(bench):
    async with bench.open() as root:
        child = await bench.spawn("a")
        await root.close(child)
        await root.resume(child)
        entry = await root.tree.registry.ask(ReserveChild("/root/b", root.agent, "default", None))
        assert not entry.unchecked


@pytest.mark.rule(id="R7")
async def test_a_refusal_names_the_victim_order(bench):
    async with bench.open(capacity=1, victim_order=lambda residents: []):
        await bench.spawn("a")
        with pytest.raises(NoSlot, match="/root/a is kept by victim_order"):
            await bench.spawn("b")


@pytest.mark.rule(id="R3")
async def test_a_claim_names_its_heir(bench):
    async with bench.open(capacity=1) as root:
        first, second = await bench.spawn("a"), await bench.spawn("b")
        await root.unload(second)
        await root.load(first)
        await root.close(first)
    claims = [events.VictimClaimed(first, second), events.VictimClaimed(second, None)]
    assert bench.seen(events.VictimClaimed) == claims


@pytest.mark.rule(id="M6")
async def test_each_sender_has_its_own_request_ids(bench):
    async with bench.open() as root:
        for name in "aba":
            child = await root.spawn(name, "block", request_id=name)
            await bench.acting_as(child).send("/root", f"from {name}", request_id="same")
        assert texts(await root.read_mail()) == ["from a", "from b"]


@pytest.mark.rule(id="M5")
async def test_v2_agents_are_not_counted_and_a_prefix_is_a_whole_name(bench):
    async with bench.open(max_registered=0):
        await bench.spawn("a")
        await bench.spawn("a0")
        assert [one.agent.path for one in await bench.root.list_agents("a")] == ["/root/a"]


@pytest.mark.rule(id="M2")
async def test_each_acknowledgement_is_published(bench):
    """`no-lost-mail` knows of mail only by these events."""
    async with bench.open() as root:
        await root.send(await bench.spawn("a", "first"), "second")
    assert texts(event.mail for event in bench.seen(events.MailAcknowledged)) == ["first", "second"]


@pytest.mark.rule(id="R9")
async def test_trigger_mail_holds_its_agent_even_when_mail_parks(bench):
    async with bench.open(idle_mail="parks") as root:
        child = await bench.spawn("a")
        await root.tree.mailbox.ask(Post(Mail("task", "user", child.thread, MailKind.TASK, "go")))
        assert await root.unload(child) == "has unread mail"


@pytest.mark.rule(id="R2")
async def test_a_policy_is_told_who_wants_the_slot_and_is_offered_no_victim(bench, autojump_clock):
    offers = []

    def policy(residents):
        offers.append((residents.heir.path, [agent.path for agent in residents]))
        return residents

    async with bench.open(capacity=2, victim_order=policy) as root:
        await bench.spawn("a"), await bench.spawn("b")
        bench.fail(Operation.ROLLOUT_SYNC, Fault.STALL)
        await root.spawn("c", "hello")
    assert offers == [("/root/c", ["/root/a", "/root/b"]), ("/root/c", ["/root/b"])]
