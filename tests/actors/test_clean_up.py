"""What a protocol leaves behind when it fails, stalls or is refused."""

import pytest
import trio

from hocket_actors import (
    InvalidRequest,
    Mail,
    MailKind,
    NoSlot,
    OutcomeUnknown,
    State,
    StoreError,
    UnknownAgent,
    events,
)
from hocket_actors.mailbox import Post
from hocket_actors.registry import ListEntries, ListRunning, ReserveStored
from hocket_actors.residency import GetOccupancy
from hocket_actors.stores.memory import STALL_SECONDS, Fault
from hocket_actors.stores.rollout import encode
from hocket_actors.stores.storage import Operation


async def occupancy(root):
    return await root.tree.residency.ask(GetOccupancy())


async def test_a_failed_spawn_leaves_no_permit_and_no_task(bench):
    async with bench.open(max_running=1) as root:
        bench.fail(Operation.GRAPH_PUT)
        with pytest.raises(StoreError):
            await root.spawn("a", "go")
        await bench.rest()
        assert await root.tree.registry.ask(ListRunning()) == ()
        assert bench.disk.mail.unread() == []


async def test_a_resume_with_no_slot_leaves_no_reservation(bench):
    async with bench.open(capacity=1) as root:
        child = await bench.spawn("a")
        await root.close(child)
        await bench.spawn("b", "block")
        with pytest.raises(NoSlot):
            await root.resume(child)
        assert await root.tree.registry.ask(ListEntries(child.path)) == ()


async def test_nothing_is_reserved_under_a_closed_agent(bench):
    async with bench.v1() as root:
        parent, child = await bench.chain("a", "b")
        await root.close(parent)
        with pytest.raises(UnknownAgent):
            await root.tree.registry.ask(ReserveStored(child, parent))


async def test_a_load_that_gave_up_evicts_nobody_and_inherits_no_slot(bench, autojump_clock):
    async with bench.open(capacity=1) as root:
        victim = await bench.spawn("a")
        bench.fail(Operation.ROLLOUT_SYNC, Fault.STALL)
        with pytest.raises(NoSlot):
            await root.spawn("b", "go")
        await trio.sleep(2 * STALL_SECONDS)
        after = await occupancy(root)
        assert (after.residents, after.pending) == ((victim,), ())
        await root.spawn("b", "go")


async def test_a_stuck_descendant_does_not_hold_its_parents_slot(bench, autojump_clock):
    async with bench.open(capacity=2) as root:
        parent, child = await bench.chain("a", "b")
        bench.fail(Operation.ROLLOUT_SYNC, Fault.STALL, after=1)
        with pytest.raises(OutcomeUnknown):
            await root.close(parent)
        assert (await occupancy(root)).residents == (child,)


async def test_a_close_goes_on_once_the_last_pin_is_dropped(bench, autojump_clock):
    async with bench.open(patience=2 * STALL_SECONDS) as root:
        child = await bench.spawn("a")
        bench.fail(Operation.MAIL_PUT, Fault.STALL)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(root.send, child, "hello")
            await bench.rest()
            await root.close(child)
        assert (await root.status(child)).state is State.NOT_FOUND


async def test_a_caller_learns_that_the_runtime_closed_under_it(bench):
    async def send():
        with pytest.raises(OutcomeUnknown, match="the runtime was closed"):
            await root.send(child, "hello")

    async with trio.open_nursery() as outside, bench.open() as root:
        child = await bench.spawn("a")
        bench.fail(Operation.MAIL_PUT, Fault.STALL)
        outside.start_soon(send)
        await bench.rest()


async def test_a_cancelled_caller_begins_nothing(bench):
    async with bench.open() as root:
        with trio.CancelScope() as scope:
            scope.cancel()
            await root.spawn("a", "go")
        await bench.rest()
        assert await bench.paths() == []


async def test_mail_found_in_a_history_is_synced_before_it_is_dropped(bench):
    async with bench.open() as root:
        child = await bench.spawn("a")
        ordinal = len((await root.history(child)).ordinals)
    mail = Mail("half read", "user", child.thread, MailKind.MESSAGE, "hello")
    bench.disk.mail.put(mail)
    bench.disk.rollouts.append(child.thread, encode([mail], ordinal), False)
    async with bench.open() as root:
        await root.load(child)
        await bench.rest()
        bench.disk.lose_power()
        assert mail not in bench.disk.mail.unread()
        assert mail in (await root.history(child)).mail


async def test_a_failed_write_is_tried_again_after_a_pause(bench, autojump_clock):
    async with bench.open() as root:
        bench.fail(Operation.ROLLOUT_APPEND)
        child = await root.spawn("a", "go")
        assert (await root.wait(child))[child].text == "GO"
        assert trio.current_time() == 1


async def test_a_wait_ends_with_the_first_target(bench, autojump_clock):
    async with bench.open() as root:
        busy, done = await bench.spawn("a", "block"), await bench.spawn("b")
        assert list(await root.wait(busy, done)) == [done]
        assert trio.current_time() == 0


async def test_reading_between_turns_leaves_trigger_mail(bench):
    task = Mail("task", "user", "t0-0", MailKind.TASK, "go")
    async with bench.open() as root:
        await root.tree.mailbox.ask(Post(task))
        assert await root.read_mail() == ()
        assert await root.unread("/root") == (task,)
        assert bench.seen(events.MailRead) == []


async def test_the_root_and_oneself_are_no_targets(bench):
    async with bench.open() as root:
        child = bench.acting_as(await bench.spawn("a"))
        for call, target in (root.unload, root), (child.interrupt, root), (child.interrupt, child):
            with pytest.raises(InvalidRequest):
                await call(target.agent)
