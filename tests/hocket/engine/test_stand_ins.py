"""A program cannot tell that a search stands in for Trio's clock and runner."""

import contextvars
import inspect
import math
import random
import textwrap
from contextlib import suppress
from functools import partial
from typing import Annotated, get_args
from unittest import mock

import pytest
import trio
import trio.testing
from trio.lowlevel import checkpoint, current_task
from trio.testing import wait_all_tasks_blocked

import hocket
from hocket._data.text import render
from hocket._engine import RoundRobin
from hocket._execute.harness import open_harness
from hocket._execute.settings import Settings
from hocket._execute.targets import resolve

colour = contextvars.ContextVar("colour")


async def subscripts():
    send, receive = trio.open_memory_channel[int](0)
    aliases = trio.MemorySendChannel[int], trio.MemoryReceiveChannel[Annotated[int, []]]
    return type(send), type(receive), aliases, [get_args(alias) for alias in aliases]


async def private_constructor():
    with pytest.raises(TypeError) as raised:
        trio.MemorySendChannel(None)
    return str(raised.value)


async def mistaken_spawns():
    async def generator():
        yield

    errors = []
    async with trio.open_nursery() as nursery:
        for mistake in [(lambda: None,), (generator,), (subscripts(),), (subscripts, "extra")]:
            with pytest.raises(TypeError) as raised:
                nursery.start_soon(*mistake)
            errors.append(str(raised.value)[:45])
    return errors


async def mistaken_sizes():
    sizes = [-1, 1.5, "1", None, True, float("inf"), -math.inf, 10**30]
    return [
        outcome_of(lambda size=size: trio.open_memory_channel(size)[0].statistics())
        for size in sizes
    ]


async def names_of_methods():
    send, receive = trio.open_memory_channel(max_buffer_size=1)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(partial(send.send, value=1))
        nursery.start_soon(receive.receive)
        names = sorted(task.name for task in nursery.child_tasks)
    methods = send.send, send.send_nowait, receive.receive, trio.CancelScope.__enter__
    return names, [(it.__name__, it.__qualname__, it.__doc__) for it in methods], list(vars(send))


async def mocked_methods():
    send, receive = trio.open_memory_channel(0)
    with mock.patch.object(send, "send_nowait") as spy:
        await send.send(1)
    with mock.patch.object(receive, "receive_nowait", return_value=2):
        first = await receive.receive()
    with mock.patch.object(receive, "receive", side_effect=[4, trio.EndOfChannel]):
        looped = [value async for value in receive]
    with mock.patch.object(trio.MemoryReceiveChannel, "receive_nowait", lambda _: 3):
        return spy.call_args, first, looped, await receive.receive()


async def calls_from_a_thread():
    send, receive = trio.open_memory_channel(0)
    calls = [lambda: send.send(1).send(None), lambda: receive.receive().send(None)]
    calls += [trio.CancelScope().__enter__]
    return [await trio.to_thread.run_sync(outcome_of, call) for call in calls]


async def misnested_scopes():
    outer, inner = trio.CancelScope(), trio.move_on_after(1)
    calls = [outer.__enter__, inner.__enter__, inner.__enter__]
    calls += [partial(scope.__exit__, None, None, None) for scope in (outer, inner, inner)]
    return [outcome_of(call)[:70] for call in calls]


async def tasks_that_leave_things_open():
    lock, outcomes = trio.Lock(), []

    async def opens_a_nursery():
        await trio.open_nursery().__aenter__()

    async def opens_a_scope():
        trio.CancelScope().__enter__()

    async def keeps_a_lock():
        await lock.acquire()

    for child in (keeps_a_lock, opens_a_nursery, opens_a_scope):
        try:
            with trio.CancelScope():
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(child)
        except Exception as error:
            outcomes.append(render(error)[:90])
    with pytest.raises(trio.BrokenResourceError):
        await lock.acquire()
    return outcomes, outcome_of(partial(nursery.start_soon, checkpoint))


async def what_a_child_inherits():
    async def child(seen):
        task = current_task()
        seen += [colour.get(), task.name, task.parent_nursery is nursery, task.child_nurseries]
        seen += [trio.lowlevel.currently_ki_protected(), trio.current_effective_deadline()]
        colour.set("blue")

    seen = []
    colour.set("red")
    async with trio.open_nursery() as nursery:
        nursery.cancel_scope.cancel()
        nursery.start_soon(child, seen)
        colour.set("green")
    return seen, colour.get(), nursery.child_tasks


def outcome_of(call):
    try:
        return render(call())
    except Exception as error:
        return render(error)


@pytest.mark.parametrize(
    "program",
    [
        subscripts, private_constructor, mistaken_spawns, mistaken_sizes, names_of_methods,
        mocked_methods, calls_from_a_thread, misnested_scopes, tasks_that_leave_things_open,
        what_a_child_inherits,
    ],
)  # fmt: skip
def test_the_same_as_in_trio(program):
    assert unobserved(program) == trio.run(program)


def unobserved(program):
    """In such a run, Trio's methods are not wrapped."""
    with open_harness(resolve(program), Settings(out=None)) as harness:
        scheduler = RoundRobin()
        with harness.begin(scheduler, 0) as run:
            harness.drive(run, scheduler, 100_000)
    assert run.ending.kind == "returned", run.ending
    return run.loop._runner.main_task_outcome.value


async def channel_calls(rng, log):
    """Starts calls on one channel one at a time, and cancels some before or after they block."""

    async def call(number, scope, method, *arguments):
        result = "cancelled"
        with scope:
            try:
                called = method(*arguments)
                result = await called if hasattr(called, "__await__") else called
            except Exception as error:
                result = type(error), type(error.__context__)
        task = current_task()
        points = task._cancel_points, task._schedule_points
        ended.append((number, result, scope.cancelled_caught, points))

    senders, receivers = (
        [end] for end in trio.open_memory_channel(rng.choice([0, 1, 2, math.inf]))
    )
    scopes, ended = [trio.CancelScope()], []
    async with trio.open_nursery() as nursery:
        for number in range(25):
            send, receive = rng.choice(senders), rng.choice(receivers)
            calls = [(send.send, number), (receive.receive,)] * 6
            calls += [(send.send_nowait, number), (receive.receive_nowait,), (receive.__anext__,)]
            calls += [(rng.choice(scopes).cancel,), (rng.choice([send, receive]).close,)]
            with suppress(trio.ClosedResourceError):
                ends = rng.choice([senders, receivers, [], [], [], []])
                ends += [end.clone() for end in ends[:1]]
            scopes.append(trio.CancelScope())
            if rng.random() < 0.1:
                scopes[-1].cancel()
            nursery.start_soon(call, number, scopes[-1], *rng.choice(calls))
            await wait_all_tasks_blocked()
            log.append((sorted(ended), send.statistics(), len(nursery.child_tasks)))
            ended.clear()
        nursery.cancel_scope.cancel()


async def nested_scopes(rng, log):
    """One task goes in and out of scopes, and changes them. No two deadlines are alike."""
    began, scopes, seconds = trio.current_time(), [], partial(rng.randrange, 1, 2**24)

    async def act(depth):
        for _ in range(rng.randrange(1, 5)):
            draw = rng.random()
            if draw < 0.4 and depth < 4:
                await enter(depth + 1)
            elif draw < 0.65:
                await trio.sleep(rng.choice([0, seconds()]))
            elif draw < 0.75:
                rng.choice(scopes).cancel()
            elif draw < 0.85:
                rng.choice(scopes).relative_deadline = rng.choice([math.inf, seconds()])
            elif draw < 0.95:
                rng.choice(scopes).shield ^= True
            else:
                raise KeyError
            timer = trio.lowlevel.current_statistics().seconds_to_next_deadline
            log.append(
                (trio.current_time() - began, trio.current_effective_deadline() - began, timer)
            )

    async def enter(depth):
        now = trio.current_time()
        limits = [{}, {"relative_deadline": seconds()}, {"deadline": now - 2**22 + seconds()}]
        scopes.append(scope := trio.CancelScope(shield=rng.random() < 0.2, **rng.choice(limits)))
        if rng.random() < 0.1:
            scope.cancel()
        try:
            with scope:
                if rng.random() < 0.25:
                    async with trio.open_nursery():
                        await act(depth)
                else:
                    await act(depth)
        except Exception as error:
            log.append(type(error))
        finally:
            log.append((scope.cancelled_caught, scope.deadline - began, render(scope)))

    await enter(0)


def differs_from_trio(generated, seeds):
    async def program():
        logs = [[] for _ in seeds]
        for seed, log in zip(seeds, logs, strict=True):
            await generated(random.Random(seed), log)
        return logs

    expected = trio.run(program, clock=trio.testing.MockClock(autojump_threshold=0))
    found = unobserved(program)
    return [seed for seed, one, other in zip(seeds, found, expected, strict=True) if one != other]


@pytest.mark.parametrize("generated", [channel_calls, nested_scopes])
def test_generated_programs_do_the_same_as_in_trio(generated):
    assert differs_from_trio(generated, range(500)) == []


def test_the_comparison_notices_a_wrong_clock(monkeypatch):
    monkeypatch.setattr("hocket._loops.trio.clock.Clock.remove", lambda *_: None)
    assert differs_from_trio(nested_scopes, range(10))


@pytest.mark.parametrize("search", [hocket.explore, hocket.prove])
def test_a_fault_in_trio_itself_is_found(monkeypatch, search):
    async def program():
        send, receive = trio.open_memory_channel(2)
        await send.send(1)
        await send.send(2)
        assert await receive.receive() == 1

    function, names = trio.MemorySendChannel.send_nowait, {}
    source = textwrap.dedent(inspect.getsource(function)).replace(".append(", ".appendleft(")
    exec(f"from __future__ import annotations\n{source}", dict(function.__globals__), names)
    monkeypatch.setattr(function, "__code__", names["send_nowait"].__code__)
    with pytest.raises(AssertionError):
        trio.run(program)
    assert search(program, out=None).verdict == "failed"


def test_a_method_that_was_replaced_before_the_search_stays_in_force(monkeypatch):
    async def program():
        return await trio.open_memory_channel(0)[1].receive()

    monkeypatch.setattr(trio.MemoryReceiveChannel, "receive", mock.AsyncMock(return_value=7))
    assert unobserved(program) == 7


@pytest.mark.parametrize("generated", [channel_calls, nested_scopes])
def test_a_real_trio_run_during_a_search_is_not_disturbed(generated):
    def real():
        log, clock = [], trio.testing.MockClock(autojump_threshold=0)
        for seed in range(10):
            trio.run(generated, random.Random(seed), log, clock=clock)
        return log

    expected = real()
    with open_harness(resolve(subscripts), Settings(out=None)):
        assert real() == expected


def test_trio_is_left_as_it_was():
    owners = trio.MemorySendChannel, type(trio.MemorySendChannel), trio._core._run, trio.CancelScope
    before = [dict(vars(owner)) for owner in owners]
    hocket.explore(subscripts, runs=1, out=None)
    assert [dict(vars(owner)) for owner in owners] == before
