"""Small ways in which real Python differs from a simple model of it. No plain run is asked here."""

import contextvars
import decimal
import logging
import math
import os
import queue
import select
import selectors
import socket
import ssl
import tempfile
import threading
import time
import weakref
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path, PurePosixPath

import numpy
import pytest
import trio
import trio.testing
from trio.lowlevel import checkpoint

import hocket
from tools.benchmarks.programs.races import together

prove = partial(hocket.prove, seed=1, out=None, plain=False)
INBOX, COLOUR = queue.SimpleQueue(), contextvars.ContextVar("colour")
GET = INBOX.get


def pair():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        return socket.create_connection(listener.getsockname()), listener.accept()[0]


async def a_loop_polls_its_scope():
    with trio.move_on_after(2) as scope:
        while not scope.cancel_called:
            pass


async def a_method_was_looked_up_on_import():
    threading.Timer(1, INBOX.put, [1]).start()
    await trio.to_thread.run_sync(GET, True, 5)


async def callbacks_share_a_task_and_a_context():
    lock, token, seen = trio.Lock(), trio.lowlevel.current_trio_token(), []
    for call in (lock.acquire_nowait, partial(COLOUR.set, "red"), lock.release):
        token.run_sync_soon(call)
        await trio.testing.wait_all_tasks_blocked()
    token.run_sync_soon(lambda: seen.append(COLOUR.get()))
    await trio.testing.wait_all_tasks_blocked()
    assert seen == ["red"]


async def no_wait_seems_short():
    began = trio.current_time(), time.monotonic()
    await trio.testing.wait_all_tasks_blocked(0.05)
    assert trio.current_time() - began[0] >= 0.05
    select.select([], [], [], 30)
    assert time.monotonic() - began[1] >= 30.05


async def an_instrument_hears_of_the_wait():
    heard = []

    class Idle(trio.abc.Instrument):
        def after_io_wait(self, timeout):
            heard.append((round(timeout), round(trio.current_time() - began)))

    began = trio.current_time()
    trio.lowlevel.add_instrument(Idle())
    await trio.sleep(7)
    assert (7, 7) in heard


async def an_idle_worker_retires():
    local = threading.local()
    await trio.to_thread.run_sync(setattr, local, "value", 1)
    for seconds, is_kept in ((9, True), (11, False)):
        await trio.sleep(seconds)
        assert await trio.to_thread.run_sync(hasattr, local, "value") == is_kept


async def no_timeout_is_infinite():
    with socket.socket() as sock:
        for wait in (time.sleep, sock.settimeout, partial(queue.SimpleQueue().get, True)):
            with pytest.raises(OverflowError):
                wait(math.inf)


async def a_files_times_follow_the_clock():
    with tempfile.TemporaryDirectory() as folder:
        old, new = Path(folder, "old"), Path(folder, "new")
        await trio.sleep(100)
        old.write_text("")
        await trio.sleep(60)
        new.write_text("")
        ages = [time.time() - it.stat().st_mtime for it in (old, new)]
        assert [round(it, 3) for it in ages] == [60, 0]
        assert round(time.time() - os.path.getctime(old), 3) == 60
        os.utime(new, (5, 5))
        old.write_text("again")
        times = {it.name: it.stat().st_mtime for it in os.scandir(folder)}
        assert times == {"new": 5, "old": pytest.approx(time.time(), abs=1e-3)}


async def a_descriptor_is_used_again():
    with socket.socket() as first:
        number = first.fileno()
    with socket.socket() as second, socket.socket() as third:
        assert second.fileno() == number != third.fileno()


async def an_orphan_gives_up_its_port():
    client, server = pair()
    address = server.getsockname()
    server.close()
    with client, socket.socket() as again:
        await trio.sleep(59)
        with pytest.raises(OSError):
            again.bind(address)
        await trio.sleep(2)
        again.bind(address)


async def a_timeout_is_for_all_of_sendall():
    near, far = socket.socketpair()

    def read_slowly():
        while far.recv(1 << 20):
            time.sleep(2)

    threading.Thread(target=read_slowly).start()
    with near, pytest.raises(TimeoutError):
        near.settimeout(3)
        near.sendall(bytes(800_000))


async def a_selector_sees_what_is_registered_as_it_waits():
    near, far = pair()
    with near, far, selectors.DefaultSelector() as selector:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(trio.to_thread.run_sync, lambda: 1 / len(selector.select(5)))
            await trio.sleep(1)
            selector.register(near, selectors.EVENT_READ)
            far.send(b"x")


async def one_set_keeps_its_order():
    names, same, orders = set("abcdef"), set("abcdef"), []

    async def look():
        orders.append(list(names))
        assert orders[-1] == list(set("abcdef"))

    assert list(names) == list(same)
    await together(look, look)
    names.remove(orders[0][2])
    assert orders[0] == orders[1] and list(names) == orders[0][:2] + orders[0][3:]


@pytest.mark.parametrize(
    "program",
    [
        a_loop_polls_its_scope, a_method_was_looked_up_on_import, an_idle_worker_retires,
        callbacks_share_a_task_and_a_context, no_wait_seems_short, an_instrument_hears_of_the_wait,
        no_timeout_is_infinite, a_files_times_follow_the_clock, a_descriptor_is_used_again,
        an_orphan_gives_up_its_port, a_timeout_is_for_all_of_sendall, one_set_keeps_its_order,
        a_selector_sees_what_is_registered_as_it_waits,
    ],
)  # fmt: skip
def test_it_is_as_in_python(program, monkeypatch):
    monkeypatch.setattr("hocket._search.proof.proving._SAMPLED_RUNS", 30)
    result = prove(program)
    assert result.verdict == "proved", result.report()


async def two_sets_differ_in_order():
    locks = {name: trio.Lock() for name in "abcdef"}

    async def transfer(accounts):
        async with AsyncExitStack() as stack:
            for name in accounts:
                await stack.enter_async_context(locks[name])

    await together(partial(transfer, {"a", "b"}), partial(transfer, set("abc")))


async def a_cycle_is_collected():
    class Session:
        def __init__(self):
            self.itself = self

    sessions = weakref.WeakValueDictionary(a=Session())
    await checkpoint()
    sessions["a"]


async def a_large_send_is_short():
    near, far = pair()
    with far, trio.socket.from_stdlib_socket(near) as sock:
        assert await sock.send(bytes(130_000)) == 130_000


@pytest.mark.parametrize(
    "program", [two_sets_differ_in_order, a_cycle_is_collected, a_large_send_is_short]
)
def test_what_may_happen_is_found_and_replays(program, tmp_path):
    trace = prove(program, out=tmp_path).failure.trace
    assert hocket.replay(trace).verdict == "failed"


@pytest.mark.parametrize(
    "draw",
    [
        lambda: numpy.random.random(),
        lambda: numpy.random.default_rng().random(),
        lambda: ssl.RAND_bytes(4),
    ],
)
def test_a_generator_of_a_librarys_is_noticed(draw):
    async def program():
        draw()

    result = prove(program)
    assert result.verdict == "incomplete" and "chance" in result.message


class Marked(PurePosixPath):
    pass


def attribute(holder, name):
    return partial(getattr, holder, name), partial(setattr, holder, name)


def item(array):
    return lambda: int(array["Open"][0]), lambda value: array["Open"].fill(value)


def of_a_handler():
    def handler():
        return logging.getLogger("test_like_python").handlers[0]

    logging.getLogger("test_like_python").handlers[:] = [logging.NullHandler()]
    return lambda: handler().level, lambda value: handler().setLevel(value)


@pytest.mark.parametrize(
    "place",
    [
        lambda: item(numpy.zeros(1, [("Open", "i8")])),
        lambda: attribute(decimal.Context(), "prec"),
        lambda: attribute(OSError(0, "x"), "errno"),
        lambda: attribute(StopIteration(), "value"),
        lambda: attribute(Marked("path"), "mark"),
        of_a_handler,
    ],
)
def test_a_state_is_merged_only_if_all_of_it_was_read(place):
    get, put = place()

    async def work(name):
        for _ in range(3):
            put(get() + 1 if get() < 10 and "cbaabccba"[get() - 1] == name else 99)
            await checkpoint()

    async def program():
        put(1)
        await together(*[partial(work, name) for name in "abc"])
        assert get() != 10

    assert prove(program, shrink=False).verdict == "failed"
