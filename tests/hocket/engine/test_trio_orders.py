"""Orders that plain `trio.run` takes, and that are easy to leave out of a model of it."""

from functools import partial

import pytest
import trio
import trio.testing
from trio.lowlevel import checkpoint

import hocket

explore = partial(hocket.explore, seed=1, runs=100, out=None)
prove = partial(hocket.prove, seed=1, out=None)


async def stops_a_consumer(pauses):
    send, receive = trio.open_memory_channel(1)
    scope, stopped, late = trio.CancelScope(), False, False

    async def consumer():
        with scope:
            await receive.receive()
            assert not late

    async def stop():
        nonlocal stopped
        hocket.writes("stopped")
        scope.deadline, stopped = trio.current_time(), True
        if pauses:
            await checkpoint()
            await producer()

    async def producer():
        nonlocal late
        hocket.writes("stopped")
        late = stopped
        send.send_nowait(1)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(consumer)
        await trio.testing.wait_all_tasks_blocked()
        nursery.start_soon(stop)
        if not pauses:
            nursery.start_soon(producer)


@pytest.mark.parametrize("isolated", [False, True])
def test_a_deadline_moved_into_the_past_expires_after_this_batch_and_before_the_next(isolated):
    failure = prove(partial(stops_a_consumer, False), isolated=isolated).failure
    assert failure.details.trio_failures
    assert prove(partial(stops_a_consumer, True), isolated=isolated).verdict == "proved"


@pytest.mark.parametrize("isolated", [False, True])
def test_a_system_task_runs_on_after_the_main_task(isolated):
    async def program():
        ended = []

        async def background():
            await checkpoint()
            assert not ended

        trio.lowlevel.spawn_system_task(background)
        await checkpoint()
        ended.append(1)

    assert prove(program, isolated=isolated).failure.details.trio_failures


@pytest.mark.parametrize("how", ["event", "cancel"])
def test_trios_batches_wake_a_set_of_waiters_in_any_order(how):
    async def program():
        go, order = trio.Event(), []

        async def waiter(name):
            try:
                await go.wait()
            finally:
                order.append(name)

        async with trio.open_nursery() as nursery:
            for name in "abc":
                nursery.start_soon(waiter, name)
            await trio.testing.wait_all_tasks_blocked()
            go.set() if how == "event" else nursery.cancel_scope.cancel()
        return order

    assert len(explore(program, strategy="trio").outcomes) == 6


def test_a_tie_that_trio_cannot_break_is_reported_as_such():
    async def program():
        when, event = trio.current_time() + 0.002, trio.Event()

        async def setter():
            await trio.sleep_until(when)
            event.set()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(setter)
            with trio.move_on_at(when) as scope:
                await event.wait()
            assert scope.cancelled_caught

    assert prove(program).to_json()["failure"]["reached_by_trio"] is False


def test_a_safe_channel_is_isolated():
    async def program():
        began = trio.Event()

        @trio.as_safe_channel
        async def numbers():
            began.set()
            await trio.sleep_forever()
            yield 1

        async with numbers() as channel:
            await trio.testing.wait_all_tasks_blocked()
            with trio.move_on_after(0):
                await channel.receive()
            await channel.aclose()
            await trio.testing.wait_all_tasks_blocked()
        return began.is_set()

    reduced = prove(program, isolated=True)
    assert (reduced.verdict, reduced.outcomes.keys()) == ("proved", prove(program).outcomes.keys())


def test_a_programs_own_keyboard_interrupt_is_not_ctrl_c():
    async def interrupted():
        raise KeyboardInterrupt

    async def program():
        with pytest.raises(BaseExceptionGroup):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(interrupted)

    assert prove(program).verdict == "proved"
    assert explore(interrupted).failure.name == "KeyboardInterrupt"


def test_a_run_ends_with_an_orphan():
    async def program():
        keep = []

        async def forgetful():
            keep.append(trio.open_nursery())
            (await keep[0].__aenter__()).start_soon(trio.sleep_forever)

        with pytest.raises(ExceptionGroup):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(forgetful)

    assert prove(program).verdict == "proved"
