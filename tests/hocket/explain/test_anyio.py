"""AnyIO's primitives are told as Trio's are."""

import math
from functools import partial

import anyio
import pytest

import hocket

explore = partial(hocket.explore, seed=1, out=None)


def told(program):
    return explore(program).report(every_step=True)


async def through_an_actor():
    requests, inbox = anyio.create_memory_object_stream(math.inf)

    async def bank():
        balance = 0
        async for value, reply in inbox:
            balance = balance if value is None else value
            await reply.send(balance)

    async def call(value=None):
        reply, answer = anyio.create_memory_object_stream(1)
        with reply, answer:
            await requests.send((value, reply))
            return await answer.receive()

    async def deposit():
        seen = await call()
        await call(seen + 1)

    async with inbox, anyio.create_task_group() as group, requests:
        group.start_soon(bank)
        async with anyio.create_task_group() as clients:
            clients.start_soon(deposit, name="alice")
            clients.start_soon(deposit, name="bob")
        assert await call() == 2


async def kept_in_a_stream():
    put, take = anyio.create_memory_object_stream(1)

    async def deposit():
        seen = take.receive_nowait()
        put.send_nowait(seen)
        await anyio.sleep(0)
        take.receive_nowait()
        put.send_nowait(seen + 1)

    with put, take:
        put.send_nowait(0)
        async with anyio.create_task_group() as group:
            group.start_soon(deposit, name="alice")
            group.start_soon(deposit, name="bob")
        assert take.receive_nowait() == 2


@pytest.mark.parametrize(
    ("program", "shown"),
    [
        (through_an_actor, ["seen = await call()", "await call(seen + 1)", "balance: 0 → 1"]),
        (kept_in_a_stream, ["seen = take.receive_nowait()", "put.send_nowait(seen + 1)"]),
    ],
)
def test_a_race_on_a_stream_shows_both_lines_and_their_values(program, shown):
    report = explore(program).report()
    assert [text for text in shown if text not in report] == []
    assert "0 instead of 1" in " ".join(report.split())
    assert len(report.splitlines()) <= 24


@pytest.mark.parametrize("size", [0, 1, math.inf])
def test_each_item_is_followed_from_its_sender_to_its_receiver(size):
    async def program():
        sender, receiver = anyio.create_memory_object_stream(size)

        async def produce():
            for item in "aba":
                await sender.send(item)

        with sender, receiver:
            async with anyio.create_task_group() as group:
                group.start_soon(produce)
                for _ in range(3):
                    await receiver.receive()
            receiver.close()
            await sender.send("late")

    story = explore(program).failure.details.story
    events = [event for step in story.steps for event in step.events]
    sent, received = (
        [(it.message, it.text) for it in events if it.kind == kind] for kind in ("send", "receive")
    )
    assert sent == received == [(1, "'a'"), (2, "'b'"), (3, "'a'")]
    assert [it.text for it in events if it.kind in ("bounce", "set")] == ["'late'"]
    assert {place.file.rpartition("/")[2] for place in story.places} == {"test_anyio.py"}


@pytest.mark.parametrize("fast", [False, True])
def test_a_deadlock_names_the_locks_their_holders_and_the_users_tasks(fast):
    async def program():
        left, right, go = anyio.Lock(fast_acquire=fast), anyio.Semaphore(1), anyio.Event()

        async def forwards(*, task_status):
            async with left:
                task_status.started()
                await go.wait()
                await right.acquire()

        async def backwards():
            async with right:
                go.set()
                await left.acquire()

        async with anyio.create_task_group() as group:
            await group.start(forwards)
            group.start_soon(backwards)

    report = told(program)
    assert "forwards waits for semaphore `right`, held by backwards, at test_anyio.py" in report
    assert "backwards waits for lock `left`, held by forwards, at test_anyio.py" in report
    assert "sets event `go`" in report
    steps = explore(program).failure.details.story.steps
    assert "event `go`" in [step.waits_for for step in steps]
    assert "cycle: " in report


def test_a_fast_lock_that_was_waited_for_is_told_as_taken():
    async def program():
        lock = anyio.Lock(fast_acquire=True)

        async def use():
            async with lock:
                await anyio.sleep(1)

        async with anyio.create_task_group() as group:
            group.start_soon(use)
            group.start_soon(use)
            await anyio.sleep(3)
            group.cancel_scope.cancel()
        raise OSError

    report = told(program)
    assert report.count("takes lock `lock`") == report.count("releases lock `lock`") == 2
    assert "cancels scope `group.cancel_scope`" in report
    assert "event" not in report.partition("steps")[2]
